import { withChangedLineage } from "../outputs/lineage.js";
import { LINEAGE_KEY } from "../schema/stored/lineage.js";
import type { Erasures } from "../steps/erased/erasures.js";
import { blanked } from "./numbered-lines.js";

const SOURCE_IN_LINEAGE = new RegExp(String.raw`(?<="${LINEAGE_KEY}":\{"source":)"(?:[^"\\]|\\.)*"`, "g");

/** Masks the erased values in the `source` of each record's lineage. Gives `lines` itself if there are none. */
export function withMaskedSources(lines: Buffer, erasures: Erasures): Buffer {
  if (!lines.includes(`"${LINEAGE_KEY}":`)) return lines;
  const masks = new Map<string, string>();
  for (const json of new Set(lines.toString().match(SOURCE_IN_LINEAGE))) {
    const source = JSON.parse(json) as string;
    const masked = erasures.maskName(source);
    if (masked !== source) masks.set(source, masked);
  }
  if (masks.size === 0) return lines;
  return withChangedLineage(lines, (lineage) =>
    masks.has(lineage.source) ? { ...lineage, source: masks.get(lineage.source)! } : lineage,
  );
}

/** Stored lines with an empty one for each erased record, and no erased value in the others' lineage. */
export function withoutErased(lines: Buffer, erasures: Erasures): Buffer {
  return withMaskedSources(blanked(lines, erasures.find(lines)), erasures);
}
