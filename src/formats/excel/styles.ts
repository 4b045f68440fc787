import { getFormatDateInfo, isDateFormat } from "numfmt";
import type { ArchiveEntry } from "../zip/archive.js";
import { parseSmallPart } from "./part-parser.js";

export type TimeStyle = "date" | "datetime" | "time" | "duration";
/** What a cell's format makes of a number. `padded` shows it with leading zeros, as `00000` does. */
export type NumberStyle = TimeStyle | "padded" | "plain";

/** The ids that stand for a format without spelling it out. Those from 27 on are East Asian, and from 71 on Thai. */
const BUILT_IN: [TimeStyle, number[]][] = [
  ["date", [14, 15, 16, 17, 27, 28, 29, 30, 31, 34, 35, 36, 50, 51, 52, 53, 54, 55, 56, 57, 58, 71, 72, 73, 74, 81]],
  ["datetime", [22, 77]],
  ["time", [18, 19, 20, 21, 32, 33, 45, 47, 75, 76, 78, 80]],
  ["duration", [46, 79]],
];

/** The style of each cell format, by the index that cells give. */
export async function readStyles(part: ArchiveEntry | undefined): Promise<NumberStyle[]> {
  if (!part) return [];
  const styles = new Map<number, NumberStyle>(
    BUILT_IN.flatMap(([style, ids]) => ids.map((id) => [id, style] as const)),
  );
  const formatIds: number[] = [];
  // Both elements also occur in other lists, which cells do not refer to.
  let list: string | undefined;
  await parseSmallPart(
    part,
    (name, { numFmtId = "0", formatCode = "" }) => {
      if (name === "numFmts" || name === "cellXfs") list = name;
      if (list === "numFmts" && name === "numFmt") styles.set(Number(numFmtId), styleOf(formatCode));
      if (list === "cellXfs" && name === "xf") formatIds.push(Number(numFmtId));
    },
    (name) => {
      if (name === list) list = undefined;
    },
  );
  return formatIds.map((id) => styles.get(id) ?? "plain");
}

function styleOf(code: string): NumberStyle {
  const withoutLiterals = code.replace(/"[^"]*"|\\./g, "");
  if (/\[(?:h+|m+|s+)\]/i.test(withoutLiterals)) return "duration";
  const type = isDateFormat(code) ? getFormatDateInfo(code).type : "none";
  if (type !== "none") return type;
  return /^0[- ]*0[-0 ]*$/.test(withoutLiterals) ? "padded" : "plain";
}
