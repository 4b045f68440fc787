// Checks JSON, and copies its records as compact lines. It takes only what is plainly right, and stops before anything
// else. There, scanner.ts and walker.ts in formats/json/ have the last word.
import { EACH_STEP, JUMPS, OUTPUT, PATH, STEP_BYTES } from "../json/copier-layout";
import {
  allowLineBreaks,
  BACKSLASH,
  byteAt,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COLON,
  COMMA,
  copyValue,
  endOfCopy,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
  skipSpace,
  skipString,
  skipValue,
  wasSpaced,
} from "./json-value";

const SPACED = 1;
const NOT_ASCII = 2;
const DOUBTFUL = -1;
const LF = 0x0a;
const CR = 0x0d;

// What the last call of `copyLines`, `copyElements` or `copyDocuments` has made.
export let recordCount = 0;
export let outputEnd = 0;
export let jumpsEnd = 0;
export let lineCount = 0;

// The same, with the records of the line, element or document in hand, which may yet prove doubtful.
let records = 0;
let out = 0;
let jumps = 0;

let pathLength = 0;
let readsLines = false;
/** The line on which the next record needs no jump. */
let expectedLine = 0;

/** Says whether a text is one JSON value. Returns flags, or `DOUBTFUL`. It may look at 32 bytes past the end. */
export function check(start: i32, end: i32): i32 {
  const after = load<u8>(end);
  store<u8>(end, 0);
  const valueStart = startOfValue(start);
  const valueEnd = skipValue(valueStart);
  const isWhole = valueEnd !== 0 && skipSpace(valueEnd) === end;
  store<u8>(end, after);
  if (!isWhole) return DOUBTFUL;
  const isSpaced = valueStart > start || valueEnd < end || wasSpaced(valueStart);
  return (isSpaced ? SPACED : 0) | (isAscii(start, end) ? 0 : NOT_ASCII);
}

/** Returns 0 if in doubt. Here and below, a zero must follow the text. */
export function endOfValue(start: i32): i32 {
  return skipValue(startOfValue(start));
}

function startOfValue(from: i32): i32 {
  allowLineBreaks(true);
  return skipSpace(from);
}

function isAscii(start: i32, end: i32): bool {
  for (let at = start; at < end; at += 16) {
    const high = i8x16.bitmask(v128.load(at));
    if (high !== 0) return at + ctz(high) >= end;
  }
  return true;
}

/** A CR counts unless an LF follows it, which may be the byte at `end`. */
export function countLineBreaks(start: i32, end: i32): i32 {
  let count = 0;
  for (let at = start; at < end; at += 16) {
    const bytes = v128.load(at);
    const isLoneCr = v128.andnot(equals(bytes, CR), equals(v128.load(at, 1), LF));
    const breaks = i8x16.bitmask(v128.or(equals(bytes, LF), isLoneCr));
    count += popcnt(end - at < 16 ? breaks & ((1 << (end - at)) - 1) : breaks);
  }
  return count;
}

function equals(bytes: v128, byte: i32): v128 {
  return i8x16.eq(bytes, i8x16.splat(<i8>byte));
}

export function setPathLength(steps: i32): void {
  pathLength = steps;
}

// Each of the next three functions takes what starts before `limit`, and returns where it stopped.

/** JSON Lines. It leaves the line that reaches `end`, whose line break may be half of a CRLF. */
export function copyLines(start: i32, limit: i32, end: i32): i32 {
  begin(true);
  let at = start;
  while (at < limit) {
    let next = skipSpace(at);
    if (!isLineBreak(next)) {
      next = readElement(next, 0);
      if (next === 0) break;
      next = skipSpace(next);
      if (!isLineBreak(next)) break;
    }
    next += byteAt(next) === CR && byteAt(next + 1) === LF ? 2 : 1;
    if (next >= end) break;
    commit();
    lineCount++;
    at = next;
  }
  return at;
}

/** The elements of a list, each with the comma after it. `depth` steps of the path lead to them. */
export function copyElements(start: i32, limit: i32, depth: i32): i32 {
  begin(false);
  let at = skipSpace(start);
  while (at < limit) {
    const end = readElement(at, depth);
    if (end === 0) break;
    const comma = skipSpace(end);
    if (byteAt(comma) !== COMMA) break;
    commit();
    at = skipSpace(comma + 1);
  }
  return at;
}

/** Whole documents, one after another. */
export function copyDocuments(start: i32, limit: i32): i32 {
  begin(false);
  let at = skipSpace(start);
  while (at < limit) {
    const end = search(at, 0);
    if (end === 0) break;
    commit();
    at = skipSpace(end);
  }
  return at;
}

function begin(isLines: bool): void {
  allowLineBreaks(!isLines);
  readsLines = isLines;
  records = 0;
  out = OUTPUT;
  jumps = JUMPS;
  lineCount = 0;
  expectedLine = -1;
  commit();
}

function commit(): void {
  recordCount = records;
  outputEnd = out;
  jumpsEnd = jumps;
}

function isLineBreak(at: i32): bool {
  return byteAt(at) === LF || byteAt(at) === CR;
}

function readElement(start: i32, depth: i32): i32 {
  return depth >= pathLength ? copyRecord(start) : search(start, depth);
}

function copyRecord(start: i32): i32 {
  const end = copyValue(start, out);
  if (end === 0) return 0;
  out = endOfCopy();
  store<u8>(out++, LF);
  if (readsLines && lineCount !== expectedLine) {
    store<i32>(jumps, records);
    store<i32>(jumps, lineCount, 4);
    jumps += 8;
  }
  expectedLine = lineCount + 1;
  records++;
  return end;
}

/** Follows the path from the step `depth` on, as `JsonWalker.search` does. Returns 0 if the path is not in the value. */
function search(start: i32, depth: i32): i32 {
  const step = PATH + depth * STEP_BYTES;
  const wantsKey = depth < pathLength && byteAt(step) !== EACH_STEP;
  if (byteAt(start) === OPEN_BRACKET) return wantsKey ? 0 : searchList(start, depth);
  if (byteAt(start) !== OPEN_BRACE) return 0;
  if (wantsKey) return searchObject(start, depth, step);
  return depth === pathLength ? copyRecord(start) : 0;
}

function searchList(start: i32, depth: i32): i32 {
  let at = skipSpace(start + 1);
  if (byteAt(at) === CLOSE_BRACKET) return at + 1;
  while (true) {
    at = readElement(at, depth + 1);
    if (at === 0) return 0;
    at = skipSpace(at);
    if (byteAt(at) !== COMMA) return byteAt(at) === CLOSE_BRACKET ? at + 1 : 0;
    at = skipSpace(at + 1);
  }
}

function searchObject(start: i32, depth: i32, step: i32): i32 {
  let isFound = false;
  let at = start;
  do {
    const key = skipSpace(at + 1);
    if (byteAt(key) !== QUOTE) return 0;
    const keyEnd = skipString(key + 1);
    if (keyEnd === 0) return 0;
    const isWanted = keyEnd - key === byteAt(step) && memory.compare(key, step + 1, keyEnd - key) === 0;
    // An escape may be another spelling of the wanted key.
    if (!isWanted && hasBackslash(key, keyEnd)) return 0;
    if (isWanted) isFound = true;

    const colon = skipSpace(keyEnd);
    if (byteAt(colon) !== COLON) return 0;
    const value = skipSpace(colon + 1);
    at = isWanted ? search(value, depth + 1) : skipValue(value);
    if (at === 0) return 0;
    at = skipSpace(at);
  } while (byteAt(at) === COMMA);
  return isFound && byteAt(at) === CLOSE_BRACE ? at + 1 : 0;
}

function hasBackslash(start: i32, end: i32): bool {
  for (let at = start; at < end; at++) if (byteAt(at) === BACKSLASH) return true;
  return false;
}
