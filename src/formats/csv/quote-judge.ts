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

  return {
    isWholeRow: (line) => line !== "" && (delimiter === "" || isWide(cellsOf(line))),
    joinsRows(text, cellCount) {
      const lines = text.split(/\r\n?|\n/).filter((line) => line !== "");
      if (width < 2 || lines.length < 2 || !lines.every((line) => isWide(cellsOf(line)))) return "no";
      if (!isWide(cellCount)) return "surely";
      // The row is valid CSV, and is read as such.
      return lines.every((line) => fits(cellsOf(line))) ? "perhaps" : "no";
    },
  };
}
