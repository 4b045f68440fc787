import { LIMITS } from "../../lib/limits.js";
import * as ascii from "../ascii.js";

const { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COLON, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE } = ascii;

export const INCOMPLETE = -1;
export const INVALID = -2;
export const TOO_DEEP = -3;

const table = (characters: string): Uint8Array => {
  const flags = new Uint8Array(256);
  for (const character of characters) flags[character.charCodeAt(0)] = 1;
  return flags;
};
const IS_SPACE = table(" \t\r\n");
const IS_DIGIT = table("0123456789");
const IS_HEX = table("0123456789abcdefABCDEF");
const IS_ESCAPE = table('"\\/bfnrt');
const ENDS_TEXT = table('"\\').fill(1, 0, 0x20);
const WORDS = [Buffer.from("true"), Buffer.from("false"), Buffer.from("null")];
const MINUS = 0x2d;
const PLUS = 0x2b;
const DOT = 0x2e;
const ZERO = 0x30;
const LOWER_E = 0x65;
const LOWER_U = 0x75;

/** Validates JSON bytes without building values, so that numbers keep their digits and keys their order. */
export class JsonScanner {
  /** After `scan`: whether the value holds white space outside its strings. */
  spaced = false;
  /** After a failed `scan`: the byte at fault. */
  errorAt = 0;
  private readonly closers = new Uint8Array(LIMITS.nesting);

  /** Returns the end of the value at `start`, or a negative code. A number that reaches `end` counts as whole. */
  scan(bytes: Buffer, start: number, end: number): number {
    const closers = this.closers;
    let at = start;
    let depth = 0;
    let wantsKey = false;
    this.spaced = false;
    for (;;) {
      if (bytes[at]! <= 0x20) at = this.skipSpace(bytes, at, end);
      if (at >= end) return INCOMPLETE;
      const byte = bytes[at]!;
      if (byte === QUOTE) {
        for (at++; at < end && ENDS_TEXT[bytes[at]!] === 0;) at++;
        at = at < end && bytes[at] === QUOTE ? at + 1 : this.restOfString(bytes, at, end);
        if (at < 0) return at;
        if (wantsKey) {
          if (bytes[at]! <= 0x20) at = this.skipSpace(bytes, at, end);
          if (at >= end || bytes[at] !== COLON) return this.fail(at, end);
          at++;
          wantsKey = false;
          continue;
        }
      } else if (wantsKey) {
        return this.fail(at, end);
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        if (depth === LIMITS.nesting) return TOO_DEEP;
        const closer = byte === OPEN_BRACE ? CLOSE_BRACE : CLOSE_BRACKET;
        if (bytes[++at]! <= 0x20) at = this.skipSpace(bytes, at, end);
        if (at >= end || bytes[at] !== closer) {
          closers[depth++] = closer;
          wantsKey = byte === OPEN_BRACE;
          continue;
        }
        at++;
      } else {
        at = byte === MINUS || IS_DIGIT[byte] === 1 ? this.number(bytes, at, end) : this.word(bytes, at, end);
        if (at < 0) return at;
      }

      for (; ; at++, depth--) {
        if (depth === 0) return at;
        if (bytes[at]! <= 0x20) at = this.skipSpace(bytes, at, end);
        if (at >= end) return INCOMPLETE;
        if (bytes[at] === COMMA) break;
        if (bytes[at] !== closers[depth - 1]) return this.fail(at, end);
      }
      at++;
      wantsKey = closers[depth - 1] === CLOSE_BRACE;
    }
  }

  private skipSpace(bytes: Buffer, from: number, end: number): number {
    const at = skipSpace(bytes, from, end);
    if (at > from) this.spaced = true;
    return at;
  }

  private restOfString(bytes: Buffer, from: number, end: number): number {
    for (let at = from; at < end; at++) {
      const byte = bytes[at]!;
      if (ENDS_TEXT[byte] === 0) continue;
      if (byte === QUOTE) return at + 1;
      if (byte !== BACKSLASH) return this.fail(at, end);
      if (++at < end && bytes[at] === LOWER_U) {
        for (let digits = 0; digits < 4; digits++) if (++at >= end || !IS_HEX[bytes[at]!]) return this.fail(at, end);
      } else if (at >= end || !IS_ESCAPE[bytes[at]!]) {
        return this.fail(at, end);
      }
    }
    return INCOMPLETE;
  }

  private number(bytes: Buffer, from: number, end: number): number {
    let at = bytes[from] === MINUS ? from + 1 : from;
    at = at < end && bytes[at] === ZERO ? at + 1 : this.digits(bytes, at, end);
    if (at >= 0 && at < end && bytes[at] === DOT) at = this.digits(bytes, at + 1, end);
    if (at < 0 || at >= end || (bytes[at]! | 0x20) !== LOWER_E) return at;
    return this.digits(bytes, bytes[at + 1] === PLUS || bytes[at + 1] === MINUS ? at + 2 : at + 1, end);
  }

  private digits(bytes: Buffer, from: number, end: number): number {
    let at = from;
    while (at < end && IS_DIGIT[bytes[at]!] === 1) at++;
    return at > from ? at : this.fail(at, end);
  }

  private word(bytes: Buffer, from: number, end: number): number {
    const word = WORDS[bytes[from] === 0x74 ? 0 : bytes[from] === 0x66 ? 1 : 2]!;
    for (let i = 0; i < word.length; i++)
      if (from + i >= end || bytes[from + i] !== word[i]) return this.fail(from + i, end);
    return from + word.length;
  }

  private fail(at: number, end: number): number {
    this.errorAt = at;
    return at >= end ? INCOMPLETE : INVALID;
  }
}

export function skipSpace(bytes: Buffer, from: number, end = bytes.length): number {
  let at = from;
  while (at < end && IS_SPACE[bytes[at]!] === 1) at++;
  return at;
}

/** Copies checked JSON without its white space, and returns where the copy ends. */
export function copyCompact(bytes: Buffer, start: number, end: number, target: Buffer, targetStart: number): number {
  let out = targetStart;
  for (let at = start; at < end;) {
    let byte = bytes[at++]!;
    if (byte <= 0x20) continue;
    target[out++] = byte;
    if (byte !== QUOTE) continue;
    do {
      target[out++] = byte = bytes[at++]!;
      if (byte === BACKSLASH) target[out++] = bytes[at++]!;
    } while (byte !== QUOTE);
  }
  return out;
}
