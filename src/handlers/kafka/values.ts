import { isUtf8 } from "node:buffer";
import { LF } from "../../formats/ascii.js";
import { RecordSink } from "../../formats/json/record-sink.js";
import { copyCompact, INCOMPLETE, JsonScanner, skipSpace, TOO_DEEP } from "../../formats/json/scanner.js";
import { JsonWalker } from "../../formats/json/walker.js";
import { Output } from "../../formats/parallel/output.js";
import { type Reading, Unfit } from "../../formats/reading.js";
import { LIMITS, MIB } from "../../schema/limits.js";
import { parsePath } from "../../schema/path.js";
import { quote } from "../../schema/words.js";

/** A message's records as compact JSON, good until the next message is read. */
export type Values = Buffer[] | Unfit;

/** Turns messages into records. Each is shown to `survey`, if there is one, before any is read. */
export interface ValueReader {
  survey?(value: Buffer): Promise<Unfit | undefined>;
  read(value: Buffer): Values | Promise<Values>;
}

const BOM = Buffer.from("\ufeff");

export async function valueReader(reading: Reading): Promise<ValueReader> {
  return reading.options.format === "xml" ? (await import("./xml-values.js")).xmlValues(reading) : jsonValues(reading);
}

function jsonValues({ options: { records_path } }: Reading): ValueReader {
  const path = records_path === undefined ? undefined : parsePath(records_path);
  const scanner = new JsonScanner();
  const out = new Output(new ArrayBuffer(0));
  return {
    read(value) {
      if (value.length > LIMITS.recordBytes)
        return new Unfit(`it is larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
      const start = skipSpace(value, value[0] === BOM[0] && value.subarray(0, 3).equals(BOM) ? 3 : 0);
      const end = scanner.scan(value, start, value.length);
      if (!isUtf8(value)) return new Unfit("it is not UTF-8 text");
      if (end < 0 || skipSpace(value, end) < value.length) return notJson(value, end, end < 0 ? scanner.errorAt : end);
      if (!path && !scanner.spaced) return [end - start === value.length ? value : value.subarray(start, end)];
      out.length = 0;
      out.reserve(value.length);
      if (!path) return [out.bytes.subarray(0, copyCompact(value, start, end, out.bytes, 0))];

      const sink = new RecordSink(out, false);
      const walker = new JsonWalker(path, sink);
      walker.feed([value.subarray(start, end)], true);
      const missing = (walker.search(0).next().value as string | undefined) ?? sink.rejects[0]?.reason;
      sink.take();
      return missing === undefined ? splitLines(out.bytes.subarray(0, out.length)) : new Unfit(missing);
    },
  };
}

function notJson(value: Buffer, code: number, at: number): Unfit {
  if (code === TOO_DEEP) return new Unfit(`it is nested deeper than the limit of ${LIMITS.nesting} levels`);
  if (code === INCOMPLETE)
    return new Unfit(value.length === 0 ? "it is empty" : "it is not JSON: it ends inside a value");
  // Confluent's serializers put a zero and a schema's id before the value.
  if (value[0] === 0) return new Unfit("it is not JSON, and starts as messages of a schema registry do");
  return new Unfit(`it is not JSON, at ${quote(value.toString("utf8", at, at + 160), 40)}`);
}

export function splitLines(lines: Buffer): Buffer[] {
  const values: Buffer[] = [];
  for (let at = 0, end; at < lines.length; at = end + 1) values.push(lines.subarray(at, (end = lines.indexOf(LF, at))));
  return values;
}
