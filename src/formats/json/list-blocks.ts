import { EACH, parsePath, type PathStep } from "../../lib/path.js";
import type { Converter } from "../../workers/converter.js";
import { COMMA, CR } from "../ascii.js";
import type { TextJob, TextResult } from "../blocks/text-job.js";
import { RecordCopier } from "./record-copier.js";
import { RecordSink } from "./record-sink.js";
import { INCOMPLETE, JsonScanner, skipSpace } from "./scanner.js";

/** A list that goes on for this long is taken for that of the records, and not for one inside a record. */
const LONG_LIST_BYTES = 8 * 1024;
const MAX_GUESSES = 200;

export interface ListSetup {
  kind: "list";
  path?: string;
}

/** It counts no record as `decoded`, since only the walker can tell whether the block lies in the list of records. */
export interface ListResult extends TextResult {
  /** Whether the block is nothing but elements of a list, each with its comma. If not, there is no output. */
  isElements: boolean;
}

/** How many steps of the path lead to the elements of its outermost list. */
export function depthOfElements(path: PathStep[]): number {
  return (path.includes(EACH) ? path.indexOf(EACH) : path.length) + 1;
}

/** Converts a block of a document on the guess that it lies inside the outermost list of `records_path`. */
export function listConverter({ path: pathText }: ListSetup): Converter<TextJob, ListResult> {
  const path = pathText === undefined ? [] : parsePath(pathText);
  const copier = RecordCopier.for(path)!;
  return ({ limit }, input, out) => {
    const bytes = input.subarray(0, limit);
    const sink = new RecordSink(out, false);
    const isElements = copier.copyElements(bytes, 0, depthOfElements(path), sink) === limit;
    if (!isElements) out.length = 0;
    const count = isElements ? sink.count : 0;
    return {
      consumed: limit,
      lineCount: copier.countLineBreaks(bytes, limit),
      decoded: 0,
      count,
      rejects: [],
      isElements,
    };
  };
}

/** Guesses where an element of a document's long list starts, at `from` or after. It never splits a CRLF. */
export function guessElementStart(window: Buffer, from: number): number {
  const scanner = new JsonScanner();
  const text = window.toString("latin1", from);
  const between = /[}\]]\s*,\s*(?=[{[])/g;
  for (let guesses = 0; guesses < MAX_GUESSES && between.test(text); guesses++) {
    const start = from + between.lastIndex;
    const end = endOfShortList(scanner, window, start);
    if (end === undefined) return start;
    between.lastIndex = end - from;
  }
  let at = from;
  while (at < window.length && window[at - 1] === CR) at++;
  return at;
}

/** Where the elements from `start` on stop. Undefined if they go on for long, or to the end of the window. */
function endOfShortList(scanner: JsonScanner, window: Buffer, start: number): number | undefined {
  for (let at = start; at < start + LONG_LIST_BYTES;) {
    const end = scanner.scan(window, at, window.length);
    if (end === INCOMPLETE) return undefined;
    if (end < 0) return at;
    const next = skipSpace(window, end);
    if (next < window.length && window[next] !== COMMA) return next;
    at = next + 1;
  }
  return undefined;
}
