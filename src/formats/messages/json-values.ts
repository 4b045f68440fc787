import { isUtf8 } from "node:buffer";
import { LIMITS, MIB } from "../../lib/limits.js";
import { parsePath } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import { METADATA_KEY } from "../../schema/sources/message.js";
import type { Converter } from "../../workers/converter.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { splitLines } from "../ascii.js";
import { DOUBTFUL, NOT_ASCII, QuickCheck, SPACED } from "../json/quick-check.js";
import { RecordSink } from "../json/record-sink.js";
import { copyCompact, INCOMPLETE, JsonScanner, skipSpace, TOO_DEEP } from "../json/scanner.js";
import { JsonWalker } from "../json/walker.js";
import { RecordError } from "../read-context.js";
import { MessageCursor } from "./cursor.js";
import { RecordWriter, type Values, type WriterOptions, type Written } from "./record-writer.js";
import { sizeOfSlice, slicesIn } from "./slices.js";

/** The slices from `start` to `end` of the input. */
export interface MessagesJob {
  start: number;
  end: number;
}

export interface MessagesResult extends Written {
  /** Where the converter stopped. That is before the job's end if there were many rejects. */
  end: number;
}

export interface MessagesSetup extends WriterOptions {
  kind: "messages";
  path?: string;
}

const BOM = Buffer.from("\ufeff");

/** Makes the converter for JSON messages. */
export function messageConverter({ path, ...options }: MessagesSetup): Converter<MessagesJob, MessagesResult> {
  const scanned = jsonValues(path);
  const quick = new QuickCheck();
  // Small copies to and from shared memory go byte by byte, so records are assembled in thread-local buffers.
  const lines = new OutputBuffer();
  const compact = new OutputBuffer();
  function valuesOf(value: Buffer): Values {
    const flags = path === undefined && value.length <= LIMITS.recordBytes ? quick.flagsOf(value) : DOUBTFUL;
    if (flags === DOUBTFUL || (flags & NOT_ASCII && !isUtf8(value))) return scanned(value);
    if (!(flags & SPACED)) return [value];
    compact.reserve(value.length);
    return [compact.bytes.subarray(0, copyCompact(value, 0, value.length, compact.bytes, 0))];
  }
  return ({ start, end }, input, out) => {
    lines.length = 0;
    const writer = new RecordWriter(lines, options);
    let at = start;
    for (const slice of slicesIn(quick.load(input.subarray(start, end)))) {
      if (writer.isFull) break;
      at += sizeOfSlice(slice);
      if (slice.damage) writer.rejectBatch(slice);
      const mayClash = slice.records.includes(METADATA_KEY);
      for (const message = new MessageCursor(slice.records); !slice.damage && message.next();) {
        const value = message.value();
        writer.add(slice, message, value && valuesOf(value), mayClash);
      }
    }
    out.append(lines.bytes, 0, lines.length);
    return { ...writer.written, end: at };
  };
}

export function jsonValues(recordsPath: string | undefined): (value: Buffer) => Values {
  const path = recordsPath === undefined ? undefined : parsePath(recordsPath);
  const scanner = new JsonScanner();
  const out = new OutputBuffer();
  return (value) => {
    if (value.length > LIMITS.recordBytes)
      return new RecordError(`it is larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
    const start = skipSpace(value, value[0] === BOM[0] && value.subarray(0, 3).equals(BOM) ? 3 : 0);
    const end = scanner.scan(value, start, value.length);
    if (value[0] !== 0 && !isUtf8(value)) return new RecordError("it is not UTF-8 text");
    if (end < 0 || skipSpace(value, end) < value.length) return notJson(value, end, end < 0 ? scanner.errorAt : end);
    out.length = 0;
    out.reserve(value.length);
    if (!path) return [out.bytes.subarray(0, copyCompact(value, start, end, out.bytes, 0))];

    const sink = new RecordSink(out, false);
    // The walk may stop at a full sink, since the first reject is enough.
    const step = JsonWalker.walkValue(value.subarray(start, end), path, sink).next();
    const missing = (step.done ? step.value : undefined) ?? sink.rejects[0]?.reason;
    sink.take();
    return missing === undefined ? splitLines(out.contents()) : new RecordError(missing);
  };
}

function notJson(value: Buffer, code: number, at: number): RecordError {
  if (code === TOO_DEEP) return new RecordError(`it is nested deeper than the limit of ${LIMITS.nesting} levels`);
  if (code === INCOMPLETE)
    return new RecordError(value.length === 0 ? "it is empty" : "it is not JSON: it ends inside a value");
  // Confluent's serializers put a zero and a schema's id before the value.
  if (value[0] === 0) return new RecordError("it is not JSON, and starts as messages of a schema registry do");
  return new RecordError(`it is not JSON, at ${quote(value.toString("utf8", at, at + 160), 40)}`);
}
