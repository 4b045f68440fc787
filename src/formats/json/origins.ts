import type { Origin } from "../../schema/stored/reject.js";
import { lineFinder } from "../ascii.js";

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
  const lineAt = lineFinder(lines);
  return (index) => {
    const place = placeOf(jumps, index);
    return {
      position: firstLine === undefined ? { record: place } : { line: place + firstLine },
      raw: lineAt(index),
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
