import { MAX_COLUMNS } from "./kernel-layout.js";

export interface Range {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

/** Reads `B2:C4`. Undefined for a single cell, and for anything else. */
export function rangeOf(reference: string): Range | undefined {
  const match = /^([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})$/.exec(reference);
  if (!match) return undefined;
  const right = Math.min(columnOf(match[3]!), MAX_COLUMNS);
  return { left: columnOf(match[1]!), top: Number(match[2]), right, bottom: Number(match[4]) };
}

/** Counts from 1, and gives 0 if the reference starts with no letter. */
export function columnOf(reference: string): number {
  let column = 0;
  for (let at = 0; at < reference.length; at++) {
    const letter = (reference.charCodeAt(at) | 0x20) - 0x60;
    if (letter < 1 || letter > 26) break;
    column = 26 * column + letter;
  }
  return column;
}

export function lettersOf(column: number): string {
  const last = String.fromCharCode(0x41 + ((column - 1) % 26));
  return column > 26 ? lettersOf(Math.floor((column - 1) / 26)) + last : last;
}
