import { columnOf, type Range, rangeOf } from "./references.js";

/** A cell's `f` element. */
export interface Formula {
  /** Empty where the cell shares an earlier cell's formula. */
  text: string;
  /** The cells that an array formula fills. Only the first of them has the formula. */
  arrayRange?: string;
}

/** What AutoSum writes, and a table's total row. */
const SUM = /^(?:SUM\(|SUBTOTAL\(\d+,)(?:\$?([A-Z]+)\$?\d+:\$?([A-Z]+)\$?(\d+)|[^[\](),]*\[[^[\]]+\])\)$/;

/** Whether the formula in this cell adds up the cells above it. */
export function sumsItsColumn({ text }: Formula, row: number, column: number): boolean {
  const match = SUM.exec(text);
  if (!match) return false;
  const [, first, last, bottom] = match;
  if (first === undefined) return text.startsWith("SUBTOTAL");
  return first === last && columnOf(first) === column && Number(bottom) < row;
}

/** The ranges of the array formulas that have no stored result, as far as they reach the current row. */
export class UncalculatedRanges {
  private ranges: Range[] = [];

  add({ arrayRange }: Formula): void {
    const range = arrayRange === undefined ? undefined : rangeOf(arrayRange);
    if (range) this.ranges.push(range);
  }

  reachBelow(row: number): boolean {
    return this.ranges.some(({ bottom }) => bottom > row);
  }

  /** Rows are asked for in order. */
  columnsIn(row: number): number[] {
    this.ranges = this.ranges.filter(({ bottom }) => bottom >= row);
    const columns = new Set<number>();
    for (const { left, right } of this.ranges) for (let column = left; column <= right; column++) columns.add(column);
    return [...columns];
  }
}
