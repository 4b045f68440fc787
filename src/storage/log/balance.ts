import { Coverage, unaccounted } from "../../schema/stored/coverage.js";
import type { StagedPart } from "../../schema/stored/log.js";
import type { Counts } from "../../schema/stored/receipt.js";

/** Throws unless every record that was read is written, rejected or skipped, and the parts cover their source. */
export function checkBalance({ counts, files }: { counts: Counts; files: StagedPart[] }): void {
  const { read, written, rejected, skipped } = counts;
  if (read !== written + rejected + skipped)
    throw unaccounted(`${read} were read, but ${written} written, ${rejected} rejected and ${skipped} skipped`);

  const ranges = files.flatMap(({ covers }) => covers ?? []);
  if (ranges.length === 0) return;
  const coverage = new Coverage("record");
  for (const range of ranges) coverage.add(range);
  coverage.expect(read);
}
