import * as ascii from "../ascii.js";
import { textOf } from "./tree.js";

const { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE } = ascii;
const LOWER_N = 0x6e;

/** Moves through compact JSON that has been checked. It builds no values, so its memory does not grow with the JSON. */
export class JsonCursor {
  /** `at` is where the current value starts. */
  constructor(
    readonly json: Buffer,
    public at = 0,
  ) {}

  get isArray(): boolean {
    return this.json[this.at] === OPEN_BRACKET;
  }

  get isObject(): boolean {
    return this.json[this.at] === OPEN_BRACE;
  }

  get isLeaf(): boolean {
    return !this.isArray && !this.isObject;
  }

  get isNull(): boolean {
    return this.json[this.at] === LOWER_N;
  }

  /** Moves past the current value, and returns how many arrays and objects it is made of. */
  skip(): number {
    const { json } = this;
    if (this.isLeaf) {
      this.at = endOfLeaf(json, this.at);
      return 0;
    }
    let { at } = this;
    let opened = 0;
    let closed = 0;
    do {
      const byte = json[at];
      at = byte === QUOTE ? endOfLeaf(json, at) : at + 1;
      if (byte === OPEN_BRACE || byte === OPEN_BRACKET) opened++;
      else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) closed++;
    } while (closed < opened);
    this.at = at;
    return opened;
  }

  /** Moves past the current value, and returns its bytes. */
  take(): Buffer {
    const start = this.at;
    this.skip();
    return this.json.subarray(start, this.at);
  }

  /** Moves past the current array, and calls `visit` at each item. `visit` moves past the item, or does not move. */
  eachItem(visit: (index: number) => void): void {
    if (this.opensEmpty()) return;
    let index = 0;
    do {
      const start = this.at;
      visit(index++);
      if (this.at === start) this.skip();
    } while (this.json[this.at++] === COMMA);
  }

  /** Like `eachItem`, for the values of the current object. */
  eachMember(visit: (key: string) => void): void {
    if (this.opensEmpty()) return;
    do {
      const keyEnd = endOfLeaf(this.json, this.at);
      const key = textOf(this.json.toString("utf8", this.at, keyEnd));
      this.at = keyEnd + 1;
      visit(key);
      if (this.at === keyEnd + 1) this.skip();
    } while (this.json[this.at++] === COMMA);
  }

  /** Steps into the current array or object, or past it if it is empty. */
  private opensEmpty(): boolean {
    const next = this.json[++this.at];
    const isEmpty = next === CLOSE_BRACE || next === CLOSE_BRACKET;
    if (isEmpty) this.at++;
    return isEmpty;
  }
}

/** Where the string, number, boolean or null at `start` ends. */
export function endOfLeaf(json: Buffer, start: number): number {
  let at = start + 1;
  if (json[start] === QUOTE) {
    while (json[at] !== QUOTE) at += json[at] === BACKSLASH ? 2 : 1;
    return at + 1;
  }
  while (at < json.length && json[at] !== COMMA && json[at] !== CLOSE_BRACE && json[at] !== CLOSE_BRACKET) at++;
  return at;
}

/** The first keys of a record. None if it is not an object. */
export function firstKeysOf(json: Buffer, most: number): string[] {
  const cursor = new JsonCursor(json);
  const keys: string[] = [];
  if (!cursor.isObject) return keys;
  cursor.eachMember((key) => {
    if (keys.length < most) keys.push(key);
  });
  return keys;
}
