import { quote } from "../lib/words.js";
import type { Origin } from "../schema/stored/reject.js";
import { OPEN_BRACE, splitLines } from "./ascii.js";
import { JsonCursor } from "./json/cursor.js";
import { type Block, RecordError } from "./read-context.js";

const BACKSLASH = "\\".charCodeAt(0);

/**
 * Adds an item of `for_each` to each record, under the key `into`. Its origins and rejects get the item too, so that a
 * retry can add it again. The result shares no memory with the block.
 */
export function withItem(block: Block, into: string, json: string): Block {
  const key = JSON.stringify(into);
  const item = `{${key}:${json}}`;
  const onlyMember = Buffer.from(`${item.slice(1)}\n`);
  const lastMember = Buffer.from(`,${item.slice(1)}\n`);
  const originOf = (index: number): Origin => ({ ...block.origin(index), item });
  const mayHaveKey = block.lines.includes(`${key}:`) || block.lines.includes(BACKSLASH);
  const rejects = block.rejects.map((reject) => ({ ...reject, item }));
  const pieces: Buffer[] = [];
  const kept: number[] = [];
  for (const [index, line] of splitLines(block.lines).entries()) {
    const reason = obstacleIn(line, into, mayHaveKey);
    if (reason === undefined) {
      kept.push(index);
      pieces.push(line.subarray(0, -1), line.length > "{}".length ? lastMember : onlyMember);
    } else {
      rejects.push({ ...originOf(index), item, reason, retryable: true });
    }
  }
  if (kept.length < block.count) rejects.sort((a, b) => placeOf(a) - placeOf(b));
  return { ...block, lines: Buffer.concat(pieces), count: kept.length, rejects, origin: (i) => originOf(kept[i]!) };
}

/** Like `withItem`, for one record. */
export function recordWithItem(record: string, into: string, json: string): string | RecordError {
  const reason = obstacleIn(Buffer.from(record), into, true);
  if (reason !== undefined) return new RecordError(reason);
  return `${record.slice(0, -1)}${record.length > "{}".length ? "," : ""}${JSON.stringify(into)}:${json}}`;
}

/** The item's JSON, from an origin's `item`. */
export function itemIn(item: string): string {
  return item.replace(/^\{"(?:[^"\\]|\\.)*":/, "").slice(0, -1);
}

function obstacleIn(record: Buffer, into: string, mayHaveKey: boolean): string | undefined {
  if (record[0] !== OPEN_BRACE) return `it is not an object, so ${quote(into)} cannot be added`;
  if (!mayHaveKey) return undefined;
  let hasKey = false;
  new JsonCursor(record).eachMember((key) => void (hasKey ||= key === into));
  return hasKey ? `it has ${quote(into)} already; choose another for_each.into` : undefined;
}

function placeOf({ position }: Origin): number {
  return position.record ?? position.line ?? 0;
}
