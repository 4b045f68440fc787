import { plural, quote } from "../../lib/words.js";
import type { Notify } from "../read-context.js";
import { rawOf, type Row } from "./rows.js";

type Oddity = "blank" | "short" | "surplus" | NonNullable<Row["doubt"]>;

interface Note {
  /** An oddity, or the quoted text of a line that was passed over. */
  key: string;
  count: number;
  line: number;
  text: string;
}

/** The lines that were skipped, repaired or found suspicious, collected for the notices. */
export type RowNotes = Note[];

const MAX_QUOTED_LINES = 1000;
const LINES_A_NOTICE = 20;
const UNQUOTED = "other lines";
const ODDITIES: Record<Oddity, [code: string, noun: string, what: string]> = {
  blank: ["CSV_BLANK_ROWS", "blank row", "passed over"],
  short: ["CSV_SHORT_ROWS", "short row", "padded with nulls"],
  surplus: [
    "CSV_SURPLUS_CELLS",
    "row",
    "had surplus empty cells at the end, which shifts values if a stray separator is the cause",
  ],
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
  header: [
    "CSV_SECOND_TABLE",
    "row",
    "after a blank row may be a second table's header, but is read as a record, as are those below",
  ],
  total: [
    "CSV_TOTAL_KEPT",
    "row",
    "labelled as a total does not add up, and is kept as a record; csv.skip_footer drops it",
  ],
};

function add(notes: RowNotes, note: Note): void {
  const key =
    notes.length >= MAX_QUOTED_LINES && note.key.startsWith('"') && !notes.some((each) => each.key === note.key)
      ? UNQUOTED
      : note.key;
  const at = notes.findIndex((each) => each.key === key);
  const earlier = notes[at];
  if (earlier) notes[at] = { ...(earlier.line <= note.line ? earlier : note), key, count: earlier.count + note.count };
  else notes.push({ ...note, key });
}

export function notePassedOver(notes: RowNotes, line: number, text: string): void {
  const quoted = quote(text, 500);
  add(notes, { key: quoted, count: 1, line, text: quoted });
}

export function noteOddity(notes: RowNotes, oddity: Oddity, row: Row): void {
  if (oddity === "blank") noteBlankRows(notes, row.line, row.times ?? 1);
  else noteRows(notes, oddity, { line: row.line, raw: rawOf(row) }, 1);
}

export function noteRows(notes: RowNotes, oddity: Oddity, first: { line: number; raw: string }, count: number): void {
  add(notes, { key: oddity, count, line: first.line, text: quote(first.raw) });
}

export function noteBlankRows(notes: RowNotes, line: number, count: number): void {
  add(notes, { key: "blank", count, line, text: "" });
}

/** Merges two lists of notes. Line numbers in `later` are relative to `firstLine`. */
export function mergeNotes(earlier: RowNotes, later: RowNotes, firstLine: number): RowNotes {
  if (later.length === 0) return earlier;
  const merged = [...earlier];
  for (const note of later) add(merged, { ...note, line: note.line + firstLine });
  return merged;
}

export function reportNotes(notes: RowNotes, notify: Notify): void {
  const lines = notes
    .filter(({ key }) => !(key in ODDITIES))
    .map(({ key, count, line }) => `line ${line}${count > 1 ? ` (${count} times)` : ""}: ${key}`);
  for (let at = 0; at < lines.length; at += LINES_A_NOTICE) {
    const advice = "csv.skip_rows, header_rows, skip_footer and comment decide this.";
    notify(
      "CSV_LINES_PASSED_OVER",
      `Passed over as no record: ${lines.slice(at, at + LINES_A_NOTICE).join("; ")}. ${advice}`,
    );
  }
  for (const { key, count, line, text } of notes
    .filter((note) => note.key in ODDITIES)
    .sort((a, b) => a.line - b.line)) {
    const [code, noun, what] = ODDITIES[key as Oddity];
    notify(code, `${plural(count, noun)} ${what}. The first is line ${line}${text && `: ${text}`}.`);
  }
}
