import { plural, quote } from "../../schema/words.js";
import type { Notify } from "../reading.js";
import { rawOf, type Row } from "./rows.js";

type Oddity = "blank" | "short" | "surplus" | "joined" | "stray";

const MAX_QUOTED_LINES = 1000;
const LINES_A_NOTICE = 20;
const ODDITIES: Record<Oddity, [code: string, noun: string, what: string]> = {
  blank: ["CSV_BLANK_ROWS", "blank row", "passed over"],
  joined: [
    "CSV_ROWS_IN_CELL",
    "row",
    "had a quoted cell whose lines look like rows; if its quotes are stray, those rows are inside it",
  ],
  stray: [
    "CSV_STRAY_QUOTES",
    "row",
    "had a cell that starts with a quote and goes on after the next one; it is kept as typed",
  ],
  short: ["CSV_SHORT_ROWS", "short row", "padded with nulls"],
  surplus: [
    "CSV_SURPLUS_CELLS",
    "row",
    "had surplus empty cells at the end, which shifts values if a stray separator is the cause",
  ],
};

/** Keeps account of the lines that were passed over or mended, for the notices. */
export class RowNotes {
  private readonly passed = new Map<string, { line: number; times: number }>();
  private unquoted = 0;
  private readonly oddities = new Map<Oddity, { count: number; line: number; text: string }>();

  passOver = (line: number, text: string): void => {
    const quoted = quote(text, 500);
    const seen = this.passed.get(quoted);
    if (seen) seen.times++;
    else if (this.passed.size < MAX_QUOTED_LINES) this.passed.set(quoted, { line, times: 1 });
    else this.unquoted++;
  };

  count(oddity: Oddity, row: Row): void {
    const seen = this.oddities.get(oddity) ?? { count: 0, line: Infinity, text: "" };
    if (row.line < seen.line) Object.assign(seen, { line: row.line, text: quote(rawOf(row)) });
    seen.count++;
    this.oddities.set(oddity, seen);
  }

  report(notify: Notify): void {
    const lines = [...this.passed].map(
      ([text, { line, times }]) => `line ${line}${times > 1 ? ` (${times} times)` : ""}: ${text}`,
    );
    if (this.unquoted > 0) lines.push(`and ${plural(this.unquoted, "more line")}`);
    for (let at = 0; at < lines.length; at += LINES_A_NOTICE) {
      const advice = "csv.skip_rows, header_rows, skip_footer and comment decide this.";
      notify(
        "CSV_LINES_PASSED_OVER",
        `Passed over as no record: ${lines.slice(at, at + LINES_A_NOTICE).join("; ")}. ${advice}`,
      );
    }
    for (const [oddity, { count, line, text }] of this.oddities) {
      const [code, noun, what] = ODDITIES[oddity];
      notify(code, `${plural(count, noun)} ${what}. The first is line ${line}: ${text}.`);
    }
  }
}
