import { isUtf8 } from "node:buffer";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import * as ascii from "../ascii.js";
import type { TimeZone } from "./time-zone.js";

// Writes the commonest values straight into bytes. Each function gives what `leafOf` would, or returns false.

const { BACKSLASH, COLON, QUOTE } = ascii;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const UPPER_T = 0x54;
const UPPER_Z = 0x5a;
const POWERS = Float64Array.from({ length: 17 }, (_, exponent) => 10 ** exponent);
const FIRST_DAY = -719_468;
const LAST_DAY = 2_932_896;

/** A safe integer, with a point before its last `scale` digits. */
export function writeScaled(out: OutputBuffer, value: number, scale: number): boolean {
  const { bytes } = out;
  let rest = Math.abs(value);
  if (!(rest < 2 ** 53) || scale > 15) return false;
  if (value < 0) bytes[out.length++] = MINUS;
  let digits = scale + 1;
  while (rest >= POWERS[digits]!) digits++;
  let at = (out.length += digits + (scale > 0 ? 1 : 0));
  for (let digit = 0; digit < digits; digit++) {
    if (digit === scale && scale > 0) bytes[--at] = DOT;
    const next = rest < 2 ** 31 ? ((rest | 0) / 10) | 0 : Math.floor(rest / 10);
    bytes[--at] = ZERO + (rest - 10 * next);
    rest = next;
  }
  return true;
}

/**
 * Fast path for doubles with at most six decimals, which most are. Up to 15 digits, this is also the shortest text that
 * round-trips.
 */
export function writeDouble(out: OutputBuffer, value: number): boolean {
  const millionths = Math.round(value * 1e6);
  if (millionths / 1e6 !== value || !(Math.abs(millionths) < 1e15) || Object.is(value, -0)) return false;
  return writeTrimmed(out, millionths, 6);
}

/** As `writeScaled`, with no zeros at the end of the decimals. */
export function writeTrimmed(out: OutputBuffer, value: number, scale: number): boolean {
  if (!writeScaled(out, value, scale)) return false;
  if (scale === 0) return true;
  const { bytes } = out;
  while (bytes[out.length - 1] === ZERO) out.length--;
  if (bytes[out.length - 1] === DOT) out.length--;
  return true;
}

export function writeText(out: OutputBuffer, text: Uint8Array): boolean {
  const { bytes } = out;
  let at = out.length;
  let all = 0;
  bytes[at++] = QUOTE;
  for (let i = 0; i < text.length; i++) {
    const byte = text[i]!;
    if (byte < 0x20) return false;
    if (byte === QUOTE || byte === BACKSLASH) bytes[at++] = BACKSLASH;
    bytes[at++] = byte;
    all |= byte;
  }
  if (all >= 0x80 && !isUtf8(text)) return false;
  bytes[at] = QUOTE;
  out.length = at + 1;
  return true;
}

export function writeDate(out: OutputBuffer, days: number): boolean {
  if (days < FIRST_DAY || days > LAST_DAY) return false;
  writeDay(out, days);
  out.bytes[out.length++] = QUOTE;
  return true;
}

/** `ticks` has `digits` decimals of a second. */
export function writeTimestamp(out: OutputBuffer, ticks: number, digits: number, utc: boolean): boolean {
  if (!(Math.abs(ticks) < 2 ** 53)) return false;
  const perSecond = POWERS[digits]!;
  let seconds = Math.floor(ticks / perSecond);
  // The division may have rounded up to the next second.
  if (seconds * perSecond > ticks) seconds--;
  const days = Math.floor(seconds / 86_400);
  if (days < FIRST_DAY || days > LAST_DAY) return false;
  const inDay = (seconds - 86_400 * days) | 0;
  writeDay(out, days | 0);
  writePart(out, UPPER_T, (inDay / 3600) | 0, 2);
  writePart(out, COLON, ((inDay / 60) | 0) % 60, 2);
  writePart(out, COLON, inDay % 60, 2);
  writePart(out, DOT, (ticks - seconds * perSecond) | 0, digits);
  if (utc) out.bytes[out.length++] = UPPER_Z;
  out.bytes[out.length++] = QUOTE;
  return true;
}

/** The local time in a zone, and its offset. */
export function writeZoned(out: OutputBuffer, ticks: number, digits: number, zone: TimeZone): boolean {
  if (!(Math.abs(ticks) < 2 ** 52)) return false;
  const perSecond = POWERS[digits]!;
  const { seconds, text } = zone(Math.floor(ticks / perSecond));
  if (!writeTimestamp(out, ticks + seconds * perSecond, digits, false)) return false;
  // The offset goes before the closing quote.
  out.length--;
  for (let i = 0; i < text.length; i++) out.bytes[out.length++] = text.charCodeAt(i);
  out.bytes[out.length++] = QUOTE;
  return true;
}

/** Counts years from 1 March of the year 0, which puts each leap day at a year's end. */
function writeDay(out: OutputBuffer, days: number): void {
  const quarters = 4 * (days - FIRST_DAY) + 3;
  const century = (quarters / 146_097) | 0;
  const inCentury = (quarters % 146_097) | 3;
  const dayOfYear = (inCentury % 1461) >> 2;
  const month = ((5 * dayOfYear + 2) / 153) | 0;
  writePart(out, QUOTE, 100 * century + ((inCentury / 1461) | 0) + (month > 9 ? 1 : 0), 4);
  writePart(out, MINUS, month > 9 ? month - 9 : month + 3, 2);
  writePart(out, MINUS, dayOfYear - (((153 * month + 2) / 5) | 0) + 1, 2);
}

function writePart(out: OutputBuffer, lead: number, value: number, digits: number): void {
  const { bytes, length } = out;
  bytes[length] = lead;
  for (let at = length + digits, rest = value; at > length; at--) {
    const next = (rest / 10) | 0;
    bytes[at] = ZERO + rest - 10 * next;
    rest = next;
  }
  out.length = length + 1 + digits;
}
