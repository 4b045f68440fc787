import * as layout from "../../formats/json/index-layout.js";
import type { JsonNode, LazyRecord } from "../../formats/json/lazy-record.js";
import { DEFER } from "./compiled-step.js";

const { CONSTANTS, CONSTANTS_END, OUTPUT, OUTPUT_END } = layout;
const QUOTE = 0x22;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const BACKSLASH = 0x5c;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** Up to this length, a loop writes ASCII text sooner than a call of `Buffer.write` does. */
const SHORT_TEXT = 48;
const POWERS_OF_TEN = Float64Array.from({ length: 17 }, (_, power) => Number(`1e${power}`));

/** What the steps of one program share. */
export interface Workspace {
  record: LazyRecord;
  out: StepOutput;
}

/** Text that was put into the memory once, to be copied from there. */
export interface Constant {
  readonly start: number;
  readonly end: number;
}

/** Where compiled steps write records, in the memory of their `LazyRecord`. A record that does not fit is deferred. */
export class StepOutput {
  /** The position of the next byte. Setting it back takes back what was written. */
  at = OUTPUT;
  private readonly bytes: Buffer;
  private readonly copyBytes: LazyRecord["copy"];
  private constantsEnd = CONSTANTS;

  constructor(private readonly record: LazyRecord) {
    this.bytes = record.bytes;
    this.copyBytes = record.copy;
  }

  /** Call it while compiling. Throws `DEFER` when there is no room. */
  constant(text: string): Constant {
    const start = this.constantsEnd;
    if (start + Buffer.byteLength(text) > CONSTANTS_END) throw DEFER;
    this.constantsEnd += this.bytes.write(text, start);
    return { start, end: this.constantsEnd };
  }

  byte(byte: number): void {
    if (this.at >= OUTPUT_END) throw DEFER;
    this.bytes[this.at++] = byte;
  }

  copy(start: number, end: number): void {
    const { at } = this;
    if (at + end - start > OUTPUT_END) throw DEFER;
    this.copyBytes(at, start, end - start);
    this.at = at + end - start;
  }

  copyConstant({ start, end }: Constant): void {
    this.copy(start, end);
  }

  /** Copies a value of the current record as it is spelt there. */
  copyValue(node: JsonNode): void {
    this.copy(this.record.startOf(node), this.record.endOf(node));
  }

  /** Ends an object whose members have been written from `start` on, each with a comma before it. */
  closeObject(start: number): void {
    if (this.at === start) this.byte(OPEN_BRACE);
    this.bytes[start] = OPEN_BRACE;
    this.byte(CLOSE_BRACE);
  }

  /** Writes text as `JSON.stringify` does. */
  string(text: string): void {
    const { bytes, at } = this;
    const { length } = text;
    if (length > SHORT_TEXT || at + length + 2 > OUTPUT_END) return this.json(JSON.stringify(text));
    for (let i = 0; i < length; i++) {
      const code = text.charCodeAt(i);
      if (code < 0x20 || code > 0x7e || code === QUOTE || code === BACKSLASH) return this.json(JSON.stringify(text));
      bytes[at + 1 + i] = code;
    }
    bytes[at] = QUOTE;
    bytes[at + 1 + length] = QUOTE;
    this.at = at + length + 2;
  }

  /** Writes a whole number of up to 15 digits with its last `places` digits after the point, less trailing zeros. */
  decimal(whole: number, places: number): void {
    const { bytes } = this;
    if (this.at + 20 > OUTPUT_END) throw DEFER;
    if (whole < 0) bytes[this.at++] = MINUS;
    const size = Math.abs(whole);
    let digits = places + 1;
    while (POWERS_OF_TEN[digits]! <= size) digits++;
    const start = this.at;
    const point = start + digits - places;
    // In two halves, since 32-bit integers are divided far sooner than doubles.
    const high = Math.floor(size / 1e8) | 0;
    let rest = (size - 1e8 * high) | 0;
    for (let i = 0; i < digits; i++) {
      if (i === 8) rest = high;
      const next = (rest / 10) | 0;
      bytes[start + digits - i - (i < places ? 0 : 1)] = (ZERO + rest - Math.imul(10, next)) | 0;
      rest = next;
    }
    bytes[point] = DOT;
    let end = point + 1 + places;
    while (bytes[end - 1] === ZERO) end--;
    this.at = end === point + 1 ? point : end;
  }

  /** Writes text that is JSON already. */
  json(text: string): void {
    const { bytes, at } = this;
    if (at + 3 * text.length > OUTPUT_END) throw DEFER;
    let length = 0;
    if (text.length <= SHORT_TEXT) {
      for (let code; length < text.length && (code = text.charCodeAt(length)) < 0x80; length++)
        bytes[at + length] = code;
    }
    this.at = at + (length === text.length ? length : bytes.write(text, at));
  }
}
