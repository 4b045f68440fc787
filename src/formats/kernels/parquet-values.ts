// Turns plain values into JSON. A value that is rare for its type goes to the host, which has the reference writers.
import {
  BOOLEAN,
  CELL_BYTES,
  DATE,
  DOUBLE,
  DURATION,
  FLOAT,
  INT96,
  IRREGULAR,
  SCALED,
  SCALED_BYTES,
  TEXT,
  TIME,
  TIMESTAMP,
  UNSIGNED,
  VARIABLE_WIDTH,
} from "../parquet/kernel-layout";
import { writeValue } from "./parquet-host";
import { writeDouble, writeFloat, writeScaled, writeScaledBytes, writeTrimmed, writeUnsigned } from "./number-text";
import { writeDate, writeInt96, writeTime, writeTimestamp } from "./parquet-times";

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
/** `\u00`, in the order of memory. */
const UNICODE_ESCAPE: u32 = 0x3030755c;
/** `true` and `fals`, in the order of memory. */
const TRUE: u32 = 0x65757274;
const FALS: u32 = 0x736c6166;

/**
 * Writes `count` values, which `skipValues` has found to lie inside their page, and a cell for each. Returns where the
 * JSON ends, or `IRREGULAR`. Text is not checked to be UTF-8.
 */
export function writeValues(
  form: i32,
  width: i32,
  digits: i32,
  zone: i32,
  start: i32,
  count: i32,
  out: i32,
  cells: i32,
): i32 {
  let at = start;
  for (let i = 0; i < count; i++) {
    const body = width == VARIABLE_WIDTH ? at + 4 : at;
    const length = width == VARIABLE_WIDTH ? load<i32>(at) : width;
    let end = inline.always(writeCommon(form, body, length, digits, zone, out));
    if (end == IRREGULAR) end = writeValue(at, body + length, out);
    if (end == IRREGULAR) return IRREGULAR;
    store<i32>(cells, out);
    store<i32>(cells, end - out, 4);
    cells += CELL_BYTES;
    at = body + length;
    out = end;
  }
  return out;
}

function writeCommon(form: i32, start: i32, length: i32, digits: i32, zone: i32, out: i32): i32 {
  const integer = length == 4 ? i64(load<i32>(start)) : load<i64>(start);
  switch (form) {
    case TEXT:
      return writeText(start, start + length, out);
    case SCALED:
      return writeScaled(integer, digits, out);
    case UNSIGNED:
      return writeUnsigned(length == 4 ? integer & 0xffffffff : integer, out);
    case SCALED_BYTES:
      return writeScaledBytes(start, length, digits, out);
    case DURATION:
      // The lowest value stands for NumPy's "not a time".
      return integer == i64.MIN_VALUE ? IRREGULAR : writeTrimmed(integer, digits, out);
    case DOUBLE:
      return writeDouble(load<f64>(start), out);
    case FLOAT:
      return writeFloat(load<f32>(start), out);
    case DATE:
      return writeDate(integer, out);
    case TIME:
      return writeTime(integer, digits, out);
    case TIMESTAMP:
      return writeTimestamp(integer, digits, zone, out);
    case INT96:
      return writeInt96(start, zone, out);
    case BOOLEAN:
      return writeBoolean(load<u8>(start) != 0, out);
    default:
      return IRREGULAR;
  }
}

function writeBoolean(value: bool, out: i32): i32 {
  store<u32>(out, value ? TRUE : FALS);
  store<u8>(out, 0x65, 4); // e
  return out + (value ? 4 : 5);
}

/** Copies sixteen bytes at a time, up to the first that needs an escape. */
function writeText(start: i32, end: i32, out: i32): i32 {
  let at = start;
  store<u8>(out++, QUOTE);
  while (at < end) {
    const bytes = v128.load(at);
    v128.store(out, bytes);
    const marks = v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH)));
    const special = i8x16.bitmask(v128.or(marks, i8x16.lt_u(bytes, i8x16.splat(0x20))));
    const available = min(16, end - at);
    const plain = min(ctz(special), available);
    at += plain;
    out += plain;
    if (plain < available) out = writeEscape(load<u8>(at++), out);
  }
  store<u8>(out, QUOTE);
  return out + 1;
}

/** As `JSON.stringify` does. */
function writeEscape(byte: i32, out: i32): i32 {
  const letter = escapeLetter(byte);
  if (letter != 0) {
    store<u16>(out, BACKSLASH | (letter << 8));
    return out + 2;
  }
  const low = byte & 15;
  store<u32>(out, UNICODE_ESCAPE);
  store<u8>(out, 0x30 + (byte >> 4), 4);
  store<u8>(out, low < 10 ? 0x30 + low : 0x57 + low, 5);
  return out + 6;
}

/** The character after the backslash, or 0 for a byte with no short escape. */
function escapeLetter(byte: i32): i32 {
  if (byte == QUOTE || byte == BACKSLASH) return byte;
  if (byte == 0x08) return 0x62; // b
  if (byte == 0x09) return 0x74; // t
  if (byte == 0x0a) return 0x6e; // n
  if (byte == 0x0c) return 0x66; // f
  return byte == 0x0d ? 0x72 : 0; // r
}
