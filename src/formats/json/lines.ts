import { LIMITS } from "../../schema/limits.js";
import type { PathStep } from "../../schema/path.js";
import { quote } from "../../schema/words.js";
import { CR, LF, lineEnd, nextLine, OPEN_BRACE, OPEN_BRACKET } from "../ascii.js";
import type { Head } from "../content.js";
import { recordTooLarge, truncated } from "../reading.js";
import { RecordSink } from "./record-sink.js";
import { INCOMPLETE, INVALID, JsonScanner, skipSpace, TOO_DEEP } from "./scanner.js";
import { JsonWalker } from "./walker.js";

const SAMPLE_LINES = 50;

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
  let [lines, objects] = [0, 0];
  for (let at = start; at < bytes.length && lines < SAMPLE_LINES; at = nextLine(bytes, lineEnd(bytes, at))) {
    const to = lineEnd(bytes, at);
    if (skipSpace(bytes, at, to) === to) continue;
    const objectEnd = bytes[at] === OPEN_BRACE ? scanner.scan(bytes, at, to) : INVALID;
    lines++;
    if (objectEnd >= 0 && skipSpace(bytes, objectEnd, to) === to) objects++;
  }
  return objects * 2 >= lines && (end !== INCOMPLETE || namedLines);
}

/** Checks each line and passes it on as it is, but for white space. */
export class LineReader {
  readonly sink = new RecordSink();
  private readonly scanner = new JsonScanner();

  constructor(
    private readonly path: PathStep[],
    firstLine = 1,
  ) {
    this.sink.line = firstLine;
  }

  /** Reads the whole lines in `bytes`, and returns where the rest starts. */
  read(bytes: Buffer, isLast: boolean): number {
    const find = (byte: number, from: number): number => (bytes.indexOf(byte, from) + 1 || bytes.length + 1) - 1;
    let [at, lf, cr] = [0, -1, -1];
    for (; at < bytes.length; this.sink.line!++) {
      if (lf < at) lf = find(LF, at);
      if (cr < at) cr = find(CR, at);
      const end = Math.min(lf, cr);
      if (end - at > LIMITS.recordBytes)
        throw recordTooLarge(`on line ${this.sink.line}`, "Split it into smaller records.");
      // The last byte may be half of a CRLF.
      if (!isLast && (end === bytes.length || (end === cr && end === bytes.length - 1))) break;
      this.readLine(bytes, at, end);
      at = nextLine(bytes, end);
    }
    return at;
  }

  private readLine(bytes: Buffer, from: number, to: number): void {
    const { scanner, sink } = this;
    const start = skipSpace(bytes, from, to);
    if (start === to) return;
    const end = scanner.scan(bytes, start, to);
    const rest = end < 0 ? scanner.errorAt : skipSpace(bytes, end, to);
    let fault: string | undefined;
    if (end === INCOMPLETE) {
      if (to === bytes.length) throw truncated(`its last line, ${sink.line}, breaks off`);
      fault = "it is not JSON: the line ends inside a value";
    } else if (end === TOO_DEEP) {
      fault = `it is nested deeper than the limit of ${LIMITS.nesting} levels`;
    } else if (end === INVALID || rest < to) {
      fault = `it is not JSON, at ${quote(bytes.toString("utf8", rest, Math.min(to, rest + 160)), 40)}`;
    } else if (this.path.length === 0) {
      sink.add(bytes, start, end, scanner.spaced);
    } else {
      const walker = new JsonWalker(this.path, sink);
      walker.feed([bytes.subarray(start, end)], true);
      fault = walker.search(0).next().value as string | undefined;
    }
    if (fault) sink.reject(bytes.toString("utf8", from, to), fault);
  }
}
