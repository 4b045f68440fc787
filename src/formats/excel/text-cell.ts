import { markText } from "../values/sheet-cells.js";

/** A stored text as a CSV cell. Workbooks spell the characters that XML cannot hold as `_x000D_`. */
export function textCell(stored: string): string {
  const text = stored.includes("_x") ? stored.replace(/_x([\da-fA-F]{4})_/g, characterOf) : stored;
  const cell = markText(text);
  return /[",]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

function characterOf(_: string, code: string): string {
  return String.fromCharCode(parseInt(code, 16));
}
