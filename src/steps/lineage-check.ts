import { LF, OPEN_BRACE, splitLines } from "../formats/ascii.js";
import { firstKeysOf } from "../formats/json/cursor.js";
import type { Block } from "../formats/read-context.js";
import { LINEAGE_KEY } from "../schema/stored/lineage.js";
import type { Reject } from "../schema/stored/reject.js";
import { inSourceOrder } from "./block-slices.js";

/** Finds the key, or an escape that could spell one of its letters. */
const MAY_HAVE_KEY = new RegExp(String.raw`"${LINEAGE_KEY}":|\\u00[5-7]`);
const LINE_END = Buffer.from([LF]);

/**
 * Rejects the records that cannot take lineage. Wrapping or renaming them instead would store a record's fields under
 * other paths than the steps and an erase know.
 */
export function withoutUnfitForLineage(block: Block): Block {
  if (!MAY_HAVE_KEY.test(block.lines.toString("latin1")) && areObjects(block.lines)) return block;
  const records = splitLines(block.lines);
  const kept: number[] = [];
  const rejects: Reject[] = [];
  for (const [index, record] of records.entries()) {
    const reason = faultOf(record);
    if (reason === undefined) kept.push(index);
    else rejects.push({ ...block.origin(index), reason, retryable: true });
  }
  if (rejects.length === 0) return block;
  const tombstones = new Set(block.tombstones);
  return {
    lines: Buffer.concat(kept.flatMap((index) => [records[index]!, LINE_END])),
    count: kept.length,
    rejects: inSourceOrder([...block.rejects, ...rejects]),
    skipped: block.skipped,
    tombstones: kept.flatMap((index, i) => (tombstones.has(index) ? i : [])),
    bookmark: block.bookmark,
    origin: (index) => block.origin(kept[index]!),
  };
}

function areObjects(lines: Buffer): boolean {
  for (let at = 0; at < lines.length; at = lines.indexOf(LF, at) + 1) if (lines[at] !== OPEN_BRACE) return false;
  return true;
}

function faultOf(record: Buffer): string | undefined {
  if (record[0] !== OPEN_BRACE)
    return 'it is not an object, which output.lineage needs: wrap it with the transform {"value": $}';
  if (firstKeysOf(record, Infinity).includes(LINEAGE_KEY))
    return `it has a field ${LINEAGE_KEY}, which output.lineage would overwrite: drop or rename it with fields or transform`;
  return undefined;
}
