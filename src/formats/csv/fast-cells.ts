import type { CsvDialect } from "../../schema/learned.js";
import * as ascii from "../ascii.js";
import { daysIn } from "../values/dates.js";

const { BACKSLASH, COLON, COMMA, CR, LF, QUOTE, SPACE, TAB } = ascii;
const [PLUS, MINUS, DOT, SLASH, ZERO, UPPER_T, UPPER_Z] = [0x2b, 0x2d, 0x2e, 0x2f, 0x30, 0x54, 0x5a];
const [TRUE, FALS, LOWER_E] = [0x65757274, 0x736c6166, 0x65];
const HIGH_BITS = 0x80808080 | 0;
const ESCAPES = Array.from({ length: 0x5d }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);

/** The cell is not of the plain form that the copier knows. */
export const NOT_PLAIN = -1;
/** How many shapes a value can have. All values of one shape in a column have the same traits. */
export const SHAPES = 8;

export const NO_ORDER = 0;
export const DAY_FIRST = 1;
export const MONTH_FIRST = 2;

/**
 * Copies single values from CSV bytes into JSON bytes. Each method takes the value's first byte, and returns the
 * byte after its last or NOT_PLAIN. The input ends in a line feed, so no loop needs to check for its end.
 */
export class CellCopier {
  bytes: Buffer = Buffer.alloc(0);
  words: DataView = new DataView(new ArrayBuffer(0));
  end = 0;
  out: Buffer = Buffer.alloc(0);
  outWords: DataView = new DataView(new ArrayBuffer(0));
  /** Where the next output byte goes. */
  at = 0;
  /** Of the last number, boolean or date. */
  shape = 0;
  /** Line breaks inside quoted cells, since this was last reset. */
  breaks = 0;
  /** Whether a byte ends an unquoted cell. */
  readonly ends = new Uint8Array(256);
  readonly delimiter: number;
  readonly quote: number;
  private readonly backslashEscapes: boolean;

  constructor({ delimiter, quote, escape }: CsvDialect) {
    this.delimiter = delimiter === "" ? -1 : delimiter.charCodeAt(0);
    this.quote = quote === "" ? -1 : quote.charCodeAt(0);
    this.backslashEscapes = escape === "backslash";
    for (const byte of [LF, CR, this.delimiter]) if (byte >= 0) this.ends[byte] = 1;
  }

  /** Finds the end of any regular cell, which starts at `from` with its quote if it has one. */
  skip(from: number): number {
    const { bytes, ends, quote } = this;
    let at = from;
    if (bytes[at] !== quote) {
      while ((bytes[at] === SPACE || bytes[at] === TAB) && bytes[at] !== this.delimiter) at++;
      if (bytes[at] === quote) return NOT_PLAIN;
      while (ends[bytes[at]!] === 0) at++;
      return at;
    }
    for (at++; ; at++) {
      const byte = bytes[at]!;
      if (byte === quote && bytes[++at] !== quote) return ends[bytes[at]!] === 1 ? at : NOT_PLAIN;
      if ((byte === LF || byte === CR) && !this.countBreak(at)) return NOT_PLAIN;
      if (byte === BACKSLASH && this.backslashEscapes) return NOT_PLAIN;
    }
  }

  /** Copies four bytes at a time, up to the first that needs a look. */
  text(from: number, quoted: boolean): number {
    const { bytes, words, out, outWords, quote } = this;
    const stops = Math.imul(quoted ? quote : Math.max(0, this.delimiter), 0x01010101);
    let at = from;
    let to = this.at;
    out[to++] = QUOTE;
    for (;;) {
      const word = words.getInt32(at, true);
      outWords.setInt32(to, word, true);
      const special =
        ((word - 0x20202020) |
          ((word ^ 0x22222222) - 0x01010101) |
          ((word ^ 0x5c5c5c5c) - 0x01010101) |
          ((word ^ stops) - 0x01010101)) &
        ~word &
        HIGH_BITS;
      if (special === 0) {
        at += 4;
        to += 4;
        continue;
      }
      const plain = (31 - Math.clz32(special & -special)) >> 3;
      at += plain;
      to += plain;
      const byte = bytes[at]!;
      if (!quoted) {
        if (this.ends[byte] === 1) break;
      } else if (byte === quote) {
        if (bytes[at + 1] !== quote) break;
        at++;
      } else if (byte === LF || byte === CR ? !this.countBreak(at) : byte === BACKSLASH && this.backslashEscapes) {
        return NOT_PLAIN;
      }
      to = this.escape(byte, to);
      at++;
    }
    out[to] = QUOTE;
    this.at = to + 1;
    return at;
  }

  /** `-1234`, `12.50` or `1,234.50`. A mark of -1 is not allowed. */
  number(from: number, mark: number, thousands: number): number {
    const { bytes, out } = this;
    let first = from;
    if (bytes[first] === MINUS) {
      out[this.at++] = MINUS;
      first++;
    }
    let at = this.digits(first);
    const lead = at - first;
    if (lead === 0 || lead > 15 || (lead > 1 && bytes[first] === ZERO)) return NOT_PLAIN;
    const mayGroup = lead <= 3 && bytes[first] !== ZERO;
    let groups = 0;
    for (; bytes[at] === thousands; groups++) {
      const group = at + 1;
      at = this.digits(group);
      if (!mayGroup || groups === 2 || at - group !== 3) return NOT_PLAIN;
    }
    this.shape = groups === 0 ? 0 : 2 + groups;
    if (bytes[at] !== mark) return at;
    out[this.at++] = DOT;
    const fraction = at + 1;
    at = this.digits(fraction);
    this.shape = groups > 0 ? 5 : mayGroup && at - fraction === 3 ? 2 : 1;
    return at > fraction ? at : NOT_PLAIN;
  }

  boolean(from: number): number {
    const word = this.words.getInt32(from, true) | 0x20202020;
    const length = word === TRUE ? 4 : word === FALS && (this.bytes[from + 4]! | 0x20) === LOWER_E ? 5 : 0;
    this.outWords.setInt32(this.at, word, true);
    this.out[this.at + 4] = LOWER_E;
    this.at += length;
    this.shape = 0;
    return length === 0 ? NOT_PLAIN : from + length;
  }

  /** `2026-06-13`, `13.06.2026` or `6/13/2026`, then a 24-hour time if `withTime` allows one. */
  date(from: number, order: number, withTime: boolean): number {
    const { bytes, words, out, outWords } = this;
    const to = this.at;
    let [at, year, month, day] = [from + 10, from, 0, 0];
    if (bytes[from + 4] === MINUS && bytes[from + 7] === MINUS) {
      month = this.pair(from + 5);
      day = this.pair(from + 8);
      this.shape = 0;
    } else {
      const firstEnd = bytes[from + 1]! < ZERO ? from + 1 : from + 2;
      const secondEnd = bytes[firstEnd + 2]! < ZERO ? firstEnd + 2 : firstEnd + 3;
      const mark = bytes[firstEnd];
      if (order === NO_ORDER || (mark !== DOT && mark !== SLASH) || bytes[secondEnd] !== mark) return NOT_PLAIN;
      const first = this.small(from, firstEnd);
      const second = this.small(firstEnd + 1, secondEnd);
      day = order === DAY_FIRST ? first : second;
      month = order === DAY_FIRST ? second : first;
      year = secondEnd + 1;
      at = year + 4;
      this.shape = (day > 12 ? 1 : day === month ? 2 : 3) + (mark === DOT ? 3 : 0);
    }
    const century = this.pair(year);
    const inCentury = this.pair(year + 2);
    if (century < 0 || inCentury < 0 || month < 1 || month > 12 || day < 1) return NOT_PLAIN;
    if (day > 28 && day > daysIn(100 * century + inCentury, month)) return NOT_PLAIN;
    out[to] = QUOTE;
    outWords.setInt32(to + 1, words.getInt32(year, true), true);
    outWords.setInt32(to + 5, MINUS | (twoDigits(month) << 8) | (MINUS << 24), true);
    outWords.setInt16(to + 9, twoDigits(day), true);
    this.at = to + 11;
    if (withTime && (bytes[at] === UPPER_T || bytes[at] === SPACE)) at = this.time(at + 1);
    out[this.at++] = QUOTE;
    return at;
  }

  private time(from: number): number {
    const { bytes, words, outWords } = this;
    if (!this.isClock(from)) return NOT_PLAIN;
    let at = from + 5;
    this.out[this.at] = UPPER_T;
    outWords.setInt32(this.at + 1, words.getInt32(from, true), true);
    outWords.setInt32(this.at + 5, words.getInt32(from + 4, true), true);
    this.at += 6;
    if (bytes[at] === COLON) {
      if (this.pair(at + 1) >>> 0 > 59) return NOT_PLAIN;
      at += 3;
      this.at += 3;
      if (bytes[at] === DOT) {
        this.out[this.at++] = DOT;
        const fraction = at + 1;
        at = this.digits(fraction);
        if (at === fraction) return NOT_PLAIN;
      }
    }
    const zone =
      bytes[at] === UPPER_Z ? 1 : (bytes[at] === PLUS || bytes[at] === MINUS) && this.isClock(at + 1) ? 6 : 0;
    for (let i = 0; i < zone; i++) this.out[this.at++] = bytes[at++]!;
    return at;
  }

  private isClock(at: number): boolean {
    return this.pair(at) >>> 0 < 24 && this.bytes[at + 2] === COLON && this.pair(at + 3) >>> 0 < 60;
  }

  /** Two digits as a number, or -1. */
  private pair(at: number): number {
    const tens = this.bytes[at]! - ZERO;
    const ones = this.bytes[at + 1]! - ZERO;
    return tens >>> 0 > 9 || ones >>> 0 > 9 ? -1 : 10 * tens + ones;
  }

  private small(from: number, to: number): number {
    if (to - from === 2) return this.pair(from);
    const digit = this.bytes[from]! - ZERO;
    return digit >>> 0 > 9 ? -1 : digit;
  }

  private digits(from: number): number {
    const { words, outWords } = this;
    for (let at = from; ; at += 4) {
      const word = words.getInt32(at, true);
      outWords.setInt32(this.at, word, true);
      const value = word ^ 0x30303030;
      const others = ((value + 0x76767676) | value) & HIGH_BITS;
      if (others === 0) {
        this.at += 4;
        continue;
      }
      const count = (31 - Math.clz32(others & -others)) >> 3;
      this.at += count;
      return at + count;
    }
  }

  private escape(byte: number, from: number): number {
    const escaped = ESCAPES[byte];
    let to = from;
    if (escaped === undefined) this.out[to++] = byte;
    else for (let i = 0; i < escaped.length; i++) this.out[to++] = escaped[i]!;
    return to;
  }

  /** False at the end of the input. */
  private countBreak(at: number): boolean {
    if (this.bytes[at] === LF || this.bytes[at + 1] !== LF) this.breaks++;
    return at < this.end;
  }
}

function twoDigits(value: number): number {
  const tens = (value * 205) >> 11;
  return (ZERO + tens) | ((ZERO + value - 10 * tens) << 8);
}

export const MARKS = { ".": DOT, ",": COMMA };
