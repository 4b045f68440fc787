import * as layout from "../../formats/json/index-layout.js";
import type { JsonNode, LazyRecord } from "../../formats/json/lazy-record.js";
import { DEFER } from "./compiled-step.js";

const { CONSTANTS, CONSTANTS_END, OUTPUT, OUTPUT_END } = layout;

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

  /** Writes text that is JSON already. */
  json(text: string): void {
    const { bytes, at } = this;
    if (at + 3 * text.length > OUTPUT_END) throw DEFER;
    // For short ASCII text, this loop is quicker than a call of `write`.
    let length = 0;
    if (text.length <= 48) {
      for (let code; length < text.length && (code = text.charCodeAt(length)) < 0x80; length++)
        bytes[at + length] = code;
    }
    this.at = at + (length === text.length ? length : bytes.write(text, at));
  }
}
