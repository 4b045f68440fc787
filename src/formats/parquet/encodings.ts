import { alpDecode } from "hyparquet/src/alp.js";
import type { ParquetType } from "hyparquet/src/types.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { Deltas } from "./deltas.js";
import { VARIABLE_WIDTH } from "./kernel-layout.js";
import { readerOf } from "./pages.js";
import { appendBytes, LENGTH_BYTES, type PlainBatch, type PlainDictionary } from "./plain-values.js";
import { bitsAt, cutShort, Runs } from "./runs.js";

/** Adds a page's next value to the batch. */
export type ValueStream = (batch: PlainBatch) => void;

/** The values of one data page. */
export interface EncodedValues {
  encoding: string;
  bytes: Uint8Array;
  type: ParquetType;
  width: number;
  count(): number;
  dictionary(): PlainDictionary;
}

/** Decodes values only as they are asked for, so that memory does not depend on how many a page holds. */
export function streamOf(values: EncodedValues): ValueStream {
  const { encoding, bytes, type, width } = values;
  const isBytes = type === "BYTE_ARRAY" || type === "FIXED_LEN_BYTE_ARRAY";
  if (encoding === "PLAIN") return type === "BOOLEAN" ? bits(bytes) : plain(bytes, width);
  if (encoding === "RLE" && type === "BOOLEAN") return booleanRuns(bytes);
  if (encoding.endsWith("_DICTIONARY") && type !== "BOOLEAN") return indexed(bytes, values.dictionary());
  if (encoding === "DELTA_BINARY_PACKED" && (type === "INT32" || type === "INT64")) return integers(bytes, width);
  if (encoding === "DELTA_LENGTH_BYTE_ARRAY" && isBytes) return lengthsFirst(bytes);
  if (encoding === "DELTA_BYTE_ARRAY" && isBytes) return prefixed(bytes);
  if (encoding === "BYTE_STREAM_SPLIT" && width !== VARIABLE_WIDTH) return split(bytes, width, values.count());
  if (encoding === "ALP") {
    const floats = alpDecode(readerOf(bytes), values.count(), type) as Float32Array | Float64Array;
    return plain(new Uint8Array(floats.buffer), width);
  }
  throw new Error(`values of the type ${type} cannot have the encoding ${encoding}`);
}

function plain(bytes: Uint8Array, width: number): ValueStream {
  const { view } = readerOf(bytes);
  let at = 0;
  return (batch) => {
    const start = width === VARIABLE_WIDTH ? at + LENGTH_BYTES : at;
    const length = width === VARIABLE_WIDTH ? view.getUint32(at, true) : width;
    batch.add(view, start, length);
    at = start + length;
  };
}

function bits(bytes: Uint8Array): ValueStream {
  let bit = 0;
  return (batch) => {
    if (bit >= 8 * bytes.length) throw cutShort();
    batch.addByte(bitsAt(bytes, bit++, 1));
  };
}

function booleanRuns(bytes: Uint8Array): ValueStream {
  const runs = new Runs(bytes.subarray(LENGTH_BYTES), 1);
  return (batch) => batch.addByte(runs.next() === 0 ? 0 : 1);
}

function indexed(bytes: Uint8Array, dictionary: PlainDictionary): ValueStream {
  const indexes = new Runs(bytes.subarray(1), bytes[0]!);
  return (batch) => dictionary.addTo(batch, indexes.next());
}

function integers(bytes: Uint8Array, width: number): ValueStream {
  const deltas = new Deltas(bytes);
  return (batch) => {
    batch.addInt32(deltas.advance());
    if (width === 8) batch.addInt32(deltas.high);
  };
}

/** All the lengths, and then all the values. */
function lengthsFirst(bytes: Uint8Array): ValueStream {
  const lengths = new Deltas(bytes);
  const { view } = readerOf(Deltas.after(bytes));
  let at = 0;
  return (batch) => {
    const length = lengths.advance();
    batch.add(view, at, length);
    at += length;
  };
}

/** Each value is a prefix of the one before it, and a suffix of its own. */
function prefixed(bytes: Uint8Array): ValueStream {
  const prefixes = new Deltas(bytes);
  const rest = Deltas.after(bytes);
  const suffixes = new Deltas(rest);
  const { view } = readerOf(Deltas.after(rest));
  const value = new OutputBuffer();
  let at = 0;
  return (batch) => {
    const prefix = prefixes.advance();
    const suffix = suffixes.advance();
    if (prefix < 0 || prefix > value.length) throw new Error("a prefix is longer than the value before it");
    if (suffix < 0 || at + suffix > view.byteLength) throw cutShort();
    value.length = prefix;
    appendBytes(value, view, at, suffix);
    at += suffix;
    batch.add(value.view, 0, value.length);
  };
}

/** Every value's first byte, then every value's second, and so on. */
function split(bytes: Uint8Array, width: number, count: number): ValueStream {
  if (width * count > bytes.length) throw cutShort();
  let index = 0;
  return (batch) => {
    for (let byte = 0; byte < width; byte++) batch.addByte(bytes[byte * count + index]!);
    index++;
  };
}
