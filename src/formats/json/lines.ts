import { LIMITS } from "../../lib/limits.js";
import { EACH, parsePath, type PathStep } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import type { Converter } from "../../workers/converter.js";
import { CR, LF, lineEnd, nextLine, OPEN_BRACE, OPEN_BRACKET } from "../ascii.js";
import type { TextJob, TextResult } from "../blocks/text-job.js";
import type { Head } from "../content.js";
import { recordTooLarge, truncated } from "../read-context.js";
import type { Jumps } from "./origins.js";
import { RecordCopier } from "./record-copier.js";
import { RecordSink } from "./record-sink.js";
import { INCOMPLETE, INVALID, JsonScanner, skipSpace, TOO_DEEP } from "./scanner.js";
import { JsonWalker } from "./walker.js";

const SAMPLE_LINES = 50;
/** Under a `records_path` with `[]`, a longer line could hold too many rejects for one block. */
const LONG_LINE_BYTES = 128 * 1024;
const BREAKS_OFF = "it is not JSON: the line ends inside a value";

/** Whether the text is JSON Lines, where a broken line is a reject, and not a document, where it fails the file. */
export function isJsonLines({ bytes }: Head, name: string): boolean {
  const scanner = new JsonScanner();
  const start = skipSpace(bytes, 0);
  const opensArray = bytes[start] === OPEN_BRACKET;
  if (opensArray && bytes[skipSpace(bytes, start + 1)] === OPEN_BRACE) return false;

  const firstLineEnd = lineEnd(bytes, start);
  const end = scanner.scan(bytes, start, bytes.length);
  const namedLines = /\.(jsonl|ndjson)(\.gz)?$/i.test(name);
  if (firstLineEnd === bytes.length) return namedLines && end === INCOMPLETE && !opensArray;
  if (end >= 0) return end <= firstLineEnd && skipSpace(bytes, firstLineEnd) < bytes.length;
  if (opensArray) return false;

  // The first value is broken or unfinished. It is still JSON Lines if most lines are objects of their own.
  let lines = 0;
  let objects = 0;
  for (let at = start; at < bytes.length && lines < SAMPLE_LINES; at = nextLine(bytes, lineEnd(bytes, at))) {
    const to = lineEnd(bytes, at);
    if (skipSpace(bytes, at, to) === to) continue;
    const objectEnd = bytes[at] === OPEN_BRACE ? scanner.scan(bytes, at, to) : INVALID;
    lines++;
    if (objectEnd >= 0 && skipSpace(bytes, objectEnd, to) === to) objects++;
  }
  return objects * 2 >= lines && (end !== INCOMPLETE || namedLines);
}

export interface LinesSetup {
  kind: "lines";
  path?: string;
  keepsOrigins: boolean;
  fastPath: boolean;
}

export interface LinesResult extends TextResult {
  jumps: Jumps;
  /** The block's last line, if it is checked JSON that the converter has left to its caller, for `walkLine`. */
  longLine?: { start: number; end: number };
}

/** Takes the records and rejects from a line of checked JSON. It yields whenever the sink is full. */
export function* walkLine(line: Buffer, path: PathStep[], sink: RecordSink): Generator<void, void> {
  const start = skipSpace(line, 0);
  const missing = yield* JsonWalker.walkValue(line.subarray(start), path, sink);
  if (missing) sink.reject(line.toString(), missing);
}

/** Checks each line and passes it on as it is, but for white space. */
export function lineConverter({ path: pathText, keepsOrigins, fastPath }: LinesSetup): Converter<TextJob, LinesResult> {
  const path = pathText === undefined ? [] : parsePath(pathText);
  const copier = fastPath ? RecordCopier.for(path) : undefined;
  const scanner = new JsonScanner();

  /** Returns what is wrong with the line's JSON, if anything. Without a path, that JSON is the record. */
  function checkLine(bytes: Buffer, start: number, to: number, sink: RecordSink): string | undefined {
    const end = scanner.scan(bytes, start, to);
    const rest = end < 0 ? scanner.errorAt : skipSpace(bytes, end, to);
    if (end === INCOMPLETE) return BREAKS_OFF;
    if (end === TOO_DEEP) return `it is nested deeper than the limit of ${LIMITS.nesting} levels`;
    if (end === INVALID || rest < to)
      return `it is not JSON, at ${quote(bytes.toString("utf8", rest, Math.min(to, rest + 160)), 40)}`;
    if (path.length === 0) sink.add(bytes, start, end, scanner.spaced);
    return undefined;
  }

  return ({ length, limit, atEnd, firstLine = 0 }, input, out) => {
    const bytes = input.subarray(0, length);
    const sink = new RecordSink(out, keepsOrigins);
    const find = (byte: number, from: number): number => (bytes.indexOf(byte, from) + 1 || length + 1) - 1;
    let at = 0;
    let lf = -1;
    let cr = -1;
    let longLine: LinesResult["longLine"];
    for (sink.line = 0; at < limit && !sink.isFull && !longLine; sink.line++) {
      if (copier) at = copier.copyLines(bytes, at, limit, sink);
      if (at >= limit) break;
      const line = firstLine + sink.line;
      if (lf < at) lf = find(LF, at);
      if (cr < at) cr = find(CR, at);
      const end = Math.min(lf, cr);
      if (end - at > LIMITS.recordBytes) throw recordTooLarge(`on line ${line}`, "Split it into smaller records.");
      // The last byte may be half of a CRLF.
      if (!atEnd && end >= length - 1) return { consumed: 0, lineCount: 0, ...sink.take(), wants: "more-text" };
      const start = skipSpace(bytes, at, end);
      const fault = start < end ? checkLine(bytes, start, end, sink) : undefined;
      if (fault === BREAKS_OFF && end === length) throw truncated(`its last line, ${line}, breaks off`);
      if (fault) sink.reject(bytes.toString("utf8", at, end), fault);
      else if (start < end && path.includes(EACH) && end - at > LONG_LINE_BYTES) longLine = { start: at, end };
      else if (start < end && path.length > 0) finish(walkLine(bytes.subarray(at, end), path, sink));
      at = nextLine(bytes, end);
    }
    return { consumed: at, lineCount: sink.line, longLine, ...sink.take() };
  };
}

function finish(walk: Generator<void, void>): void {
  while (!walk.next().done);
}
