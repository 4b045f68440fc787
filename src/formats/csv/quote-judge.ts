import { isMissing, kindOf } from "./cell-heuristics.js";
import type { QuoteJudge } from "./rows.js";
import type { Layout } from "./table-layout.js";

/**
 * Two stray quotes turn the rows between them into one valid cell. The judge detects that by comparing the cell's lines
 * with the table's width and column kinds.
 */
export function quoteJudge({ dialect: { delimiter, quote }, width, usualCells, kinds }: Layout): QuoteJudge {
  const code = (character: string): string => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
  const d = code(delimiter || "\n");
  const q = code(quote || '"');
  const quotedCell = new RegExp(`(?<=^|${d})${q}([^${q}]*(?:${q}${q}[^${q}]*)*)${q}(?=${d}|$)`, "g");
  const cellsOf = (line: string): string[] =>
    line.replace(quotedCell, (_, inner: string) => inner.replaceAll(delimiter, "")).split(delimiter);
  const isWide = (cells: string[] | number): boolean => {
    const count = typeof cells === "number" ? cells : cells.length;
    return count >= width && count <= usualCells;
  };
  const fits = (cells: string[]): boolean =>
    cells.every(
      (cell, index) => !kinds[index] || isMissing(cell) || kindOf(cell.replaceAll(quote, "")) === kinds[index],
    );
  function everyLine(text: string, holds: (cells: string[]) => boolean): boolean {
    for (const [line] of text.matchAll(/[^\r\n]+/g)) if (!holds(cellsOf(line))) return false;
    return true;
  }

  return {
    isWholeRow: (line) => line !== "" && (delimiter === "" || isWide(cellsOf(line))),
    joinsRows(text, cellCount) {
      if (width < 2 || !/[^\r\n][\r\n]+[^\r\n]/.test(text) || !everyLine(text, isWide)) return "no";
      if (!isWide(cellCount)) return "surely";
      // The row is valid CSV, and is read as such.
      return everyLine(text, fits) ? "perhaps" : "no";
    },
  };
}
