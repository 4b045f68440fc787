import { createHash } from "node:crypto";
import { leadingLines, LF, linesOf, splitLines } from "../../formats/ascii.js";
import { abridgeJson } from "../../formats/json/abridge.js";
import type { Block } from "../../formats/read-context.js";
import { LIMITS } from "../../lib/limits.js";

const RECORDS_SAMPLED = 20;

/** What one pass over a page's blocks has found. It holds nothing that grows with the page. */
export class PageSummary {
  /** The number of records, including rejects. */
  count = 0;
  /** The first records, as JSON. Very large ones are abridged. */
  sample: string[] = [];
  lastLine?: Buffer;
  private readonly hash = createHash("sha256");

  async add({ lines, count, rejects }: Block): Promise<void> {
    this.hash.update(lines).update(rejects.map(({ raw }) => raw).join("\n"));
    this.count += count + rejects.length;
    if (count === 0) return;
    if (this.sample.length === 0) this.sample = await sampleOf(lines);
    this.lastLine = Buffer.from(lines.subarray(lines.lastIndexOf(LF, -2) + 1, -1));
  }

  digest(): string {
    return this.hash.digest("base64url").slice(0, 22);
  }
}

async function sampleOf(block: Buffer): Promise<string[]> {
  const lines = block.subarray(0, leadingLines(block, (count) => count <= RECORDS_SAMPLED).end);
  if (lines.length <= LIMITS.replyInMemoryBytes) return linesOf(lines);
  const abridged = await Promise.all(splitLines(lines).map((line) => abridgeJson([line])));
  return abridged.map((record) => record!.bytes.toString());
}
