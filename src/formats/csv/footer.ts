import { numberReader } from "../values/numbers.js";
import type { Layout } from "./layout.js";
import { filledCells, isEmpty, isLabel, kindOf } from "./looks.js";
import { rawOf, type Row } from "./rows.js";

const TOTAL = /^\W*(?:(?:grand|sub)[ -]?)?(?:totals?|totaa?le?|sum|summe|somme|suma|gesamt(?:summe)?)\W*$/i;
const CLOSING_NOTE =
  /^\W*(?:end of \w|(?:report |file )?(?:generated|exported|printed|created) (?:on|at|by|from|with|\d)|(?:generated|exported|printed|sources?|notes?|rows|records|count|total[\w ]*)\s*:|page \d+ of|\d+ (?:rows?|records?)\b|total (?:rows|records)|copyright )|^\s*(?:©|\*\*\*|---|===|```|#\s)/i;

/** Whether a row at the end of the file is a total or a closing note, and no record. */
export function isFooter(row: Row, followsBlank: boolean, layout: Layout): boolean {
  if (row.flaw) return false;
  const filled = filledCells(row);
  const at = row.cells.findIndex((cell) => !isEmpty(cell));
  const label = row.cells[at]?.trim() ?? "";
  if (!isLabel(label)) return false;
  const inTypedColumn = layout.kinds[at] !== undefined;
  if (layout.width === 1) return inTypedColumn && (CLOSING_NOTE.test(label) || TOTAL.test(label));
  if (TOTAL.test(label) && filled.slice(1).every((cell) => kindOf(cell) === "number"))
    return inTypedColumn || isTotal(row, at, layout);

  const isShort = row.cells.length < layout.width;
  if (CLOSING_NOTE.test(rawOf(row))) return isShort || inTypedColumn || filled.length === 1;
  if (filled.length > 1 || at > 0) return false;
  // One word with no line end may be what is left of a cut row, and is rejected as such.
  const isPhrase = /\p{L}\s+\S/u.test(label);
  return inTypedColumn ? isPhrase || (followsBlank && isShort) : isPhrase && followsBlank;
}

/** "Total" is also a company. In a small table it is a record, unless the row is incomplete or adds up. */
function isTotal(row: Row, labelAt: number, { allRows, kinds, width }: Layout): boolean {
  if (!allRows) return true;
  const others = allRows.filter((cells) => cells[labelAt] !== row.cells[labelAt]);
  const isAlwaysFilled = (index: number): boolean => others.every((cells) => !isEmpty(cells[index]));
  for (let index = 0; index < width; index++) if (isEmpty(row.cells[index]) && isAlwaysFilled(index)) return true;

  return [numberReader("."), numberReader(",")].some((read) => {
    const valueOf = (cell = ""): number => Number(read(cell.replace(/[\s$£€]/g, ""))?.json ?? 0);
    return row.cells.some((cell, index) => {
      if (kinds[index] !== "number" || valueOf(cell) === 0) return false;
      const sum = others.reduce((total, cells) => total + valueOf(cells[index]), 0);
      return Math.abs(sum - valueOf(cell)) <= Math.abs(sum) / 1000;
    });
  });
}
