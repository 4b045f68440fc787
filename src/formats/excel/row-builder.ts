import { LIMITS, MIB } from "../../lib/limits.js";
import { quote } from "../../lib/words.js";
import { NO_RESULT } from "../values/sheet-cells.js";
import { CellNotes, type Oddity } from "./cell-notes.js";
import { Calendar } from "./dates.js";
import { damaged, tooLarge } from "./errors.js";
import { type Formula, sumsItsColumn, UncalculatedRanges } from "./formulas.js";
import { MAX_COLUMNS, MAX_ROWS } from "./kernel-layout.js";
import { columnOf, lettersOf } from "./references.js";
import type { NumberStyle } from "./styles.js";
import { textCell } from "./text-cell.js";
import type { Workbook } from "./workbook.js";

/** A cell as the sheet's XML has it. */
export interface StoredCell {
  /** `B7`, or only its letters. Without it, the cell follows the one before. */
  reference?: string;
  type?: string;
  style?: string;
  formula?: Formula;
  value?: string;
}

/** A row that is not empty. */
export interface SheetRow {
  number: number;
  /** As CSV, up to the last that is not empty. */
  cells: string[];
  /** Whether a formula up to here has had a result other than 0. */
  hasResults: boolean;
  /** Whether it has only formulas, and one of them adds up its column. */
  isTotal: boolean;
}

/** How much text one slice of XML may give, by referring to shared strings or by leaving cells out. */
const MAX_PENDING_LENGTH = 4 * LIMITS.recordBytes;
const BOOLEANS: Record<string, string> = { 0: "FALSE", 1: "TRUE", false: "FALSE", true: "TRUE" };
const NUMBER = /^[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?$/i;
/** What libraries store for a value that Excel has no number for. */
const NOT_FINITE = /^[-+]?(?:nan|inf|infinity)$/i;
const INTEGER = /^(?:0|-?[1-9]\d*)$/;
/** A double tells apart all numbers of this many digits. */
const EXACT_DIGITS = 15;

/** Turns stored cells into rows of CSV cells. */
export class RowBuilder {
  readonly notes = new CellNotes();
  /** The number of the last row that was opened. */
  row = 0;
  private hasResults = false;
  private readonly calendar: Calendar;
  private rows: SheetRow[] = [];
  private cells: string[] = [];
  private pendingLength = 0;
  private column = 0;
  private hasSum = false;
  private hasConstant = false;
  private readonly uncalculated = new UncalculatedRanges();

  /** Without `trustsZero`, a formula's 0 counts as no result. Libraries that calculate nothing store that. */
  constructor(
    private readonly workbook: Workbook,
    private readonly trustsZero: boolean,
  ) {
    this.calendar = new Calendar(workbook.is1904);
  }

  /** Whether the next row's cells may depend on an earlier row. */
  get isInsideRange(): boolean {
    return this.uncalculated.reachBelow(this.row);
  }

  openRow(given: string | undefined): void {
    const number = given === undefined ? this.row + 1 : Number(given);
    if (!Number.isInteger(number) || number <= this.row || number > this.row + MAX_ROWS)
      throw damaged(`row ${quote(given!)} follows row ${this.row}`);
    this.row = number;
    this.column = 0;
    this.hasSum = false;
    this.hasConstant = false;
  }

  addCell(stored: StoredCell): void {
    const { cells } = this;
    const column = stored.reference === undefined ? this.column + 1 : columnOf(stored.reference);
    if (column < 1 || column > MAX_COLUMNS)
      throw damaged(`row ${this.row} has a cell outside the columns from A to ${lettersOf(MAX_COLUMNS)}`);
    this.column = column;
    const cell = this.cellOf(stored);
    if (cell === "") return;
    if (column <= cells.length && cells[column - 1] !== "") throw damaged(`it has two cells at ${this.reference()}`);
    if (stored.formula) this.hasSum ||= sumsItsColumn(stored.formula, this.row, column);
    else this.hasConstant = true;
    this.setCell(column, cell);
  }

  private setCell(column: number, cell: string): void {
    const { cells } = this;
    this.pendingLength += cell.length + 8 * Math.max(0, column - cells.length);
    if (this.pendingLength > MAX_PENDING_LENGTH)
      throw tooLarge(`the rows up to ${this.row} expand past the limit of ${MAX_PENDING_LENGTH / MIB} MiB at a time`);
    while (cells.length < column - 1) cells.push("");
    cells[column - 1] = cell;
  }

  closeRow(): void {
    if (this.cells.length === 0) return;
    for (const column of this.uncalculated.columnsIn(this.row)) this.setCell(column, NO_RESULT);
    const isTotal = this.hasSum && !this.hasConstant;
    this.rows.push({ number: this.row, cells: this.cells, hasResults: this.hasResults, isTotal });
    this.cells = [];
  }

  /** The rows that were closed since the last call. */
  take(): SheetRow[] {
    const { rows } = this;
    this.rows = [];
    if (rows.length > 0) this.pendingLength = 0;
    return rows;
  }

  /** One cell of a row that the kernel writes. */
  cellAt(row: number, column: number, stored: StoredCell): string {
    this.row = row;
    this.column = column;
    return this.cellOf(stored);
  }

  private cellOf({ type = "n", style, formula, value }: StoredCell): string {
    const isText = type === "str" || type === "inlineStr";
    const text = isText ? value : value?.trim() || undefined;
    if (formula && !this.isResult(text)) {
      this.uncalculated.add(formula);
      this.note("noResult");
      return NO_RESULT;
    }
    if (text === undefined) return "";
    if (isText) return textCell(text);
    const cell = this.valueOf(type, text, this.workbook.styles[Number(style ?? 0)] ?? "plain");
    if (cell !== undefined) return cell;
    const fault = type === "s" ? "is a text that the workbook lacks" : `is not of its type ${quote(type)}`;
    throw damaged(`the value of ${this.reference()} ${fault}`);
  }

  private isResult(text: string | undefined): boolean {
    if (text === undefined) return false;
    if (text !== "0") this.hasResults = true;
    if (text !== "0" || !this.workbook.awaitsCalculation) return true;
    if (this.trustsZero) this.note("zero");
    return this.trustsZero;
  }

  private valueOf(type: string, text: string, style: NumberStyle): string | undefined {
    switch (type) {
      case "n":
        return NOT_FINITE.test(text) ? this.valueOf("e", text, style) : this.numberOf(text, style);
      case "s":
        return this.workbook.strings.get(Number(text));
      case "b":
        return Object.hasOwn(BOOLEANS, text) ? BOOLEANS[text] : undefined;
      case "d": {
        const iso = this.calendar.fromIso(text, style === "plain" || style === "padded" ? undefined : style);
        return /^[\w:.+-]+$/.test(iso) ? iso : undefined;
      }
      case "e":
        this.note("error");
        return textCell(text);
      default:
        return undefined;
    }
  }

  private numberOf(text: string, style: NumberStyle): string | undefined {
    if (style === "padded") this.note("padded");
    if (style === "plain" || style === "padded") return shortestDigits(text);
    if (!NUMBER.test(text)) return undefined;
    const date = this.calendar.fromSerial(Number(text), style);
    if (date === undefined) this.note("noDate");
    return date ?? shortestDigits(text);
  }

  private note(oddity: Oddity): void {
    this.notes.add(oddity, () => this.reference());
  }

  private reference(): string {
    return `${lettersOf(this.column)}${this.row}`;
  }
}

/** The fewest digits that give the same double. A whole number that is stored with all its digits keeps them. */
function shortestDigits(text: string): string | undefined {
  if (INTEGER.test(text)) return text;
  const number = Number(text);
  if (!NUMBER.test(text) || !Number.isFinite(number)) return undefined;
  // Written out, so large a number would end in zeros that were never stored.
  return Math.abs(number) >= 10 ** EXACT_DIGITS ? number.toExponential() : String(number);
}
