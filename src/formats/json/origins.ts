import type { Origin } from "../../schema/stored/reject.js";
import { LF } from "../ascii.js";

/**
 * The places of a block's records, which are their lines or their numbers. A record's place is that of the one before
 * plus one, unless the record is listed here.
 */
export interface Jumps {
  indexes: number[];
  places: number[];
}

export function notePlace({ indexes, places }: Jumps, index: number, place: number): void {
  if (indexes.length > 0 && place - places.at(-1)! === index - indexes.at(-1)!) return;
  indexes.push(index);
  places.push(place);
}

/** Makes `Block.origin`, which does no work until it is called. `firstLine` is given if the places are lines. */
export function originsOf(lines: Buffer, jumps: Jumps, firstLine?: number): (index: number) => Origin {
  const starts = [0];
  return (index) => {
    while (starts.length <= index + 1) starts.push(lines.indexOf(LF, starts.at(-1)) + 1);
    const place = placeOf(jumps, index);
    return {
      position: firstLine === undefined ? { record: place } : { line: place + firstLine },
      raw: lines.toString("utf8", starts[index], starts[index + 1]! - 1),
    };
  };
}

function placeOf({ indexes, places }: Jumps, index: number): number {
  let low = 0;
  let high = indexes.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (indexes[middle]! <= index) low = middle;
    else high = middle - 1;
  }
  return places[low]! + index - indexes[low]!;
}
