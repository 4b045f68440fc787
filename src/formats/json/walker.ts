import { LIMITS, MIB } from "../../lib/limits.js";
import { EACH, formatPath, type Index, indexedKey, type PathStep } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { plural, quote, quoteAll } from "../../lib/words.js";
import {
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COLON,
  COMMA,
  countLineBreaks,
  CR,
  LF,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
} from "../ascii.js";
import { nestedTooDeep, recordTooLarge, truncated } from "../read-context.js";
import { indexesFor } from "./indexes.js";
import { JsonDocument } from "./lookup.js";
import type { RecordCopier } from "./record-copier.js";
import type { RecordSink } from "./record-sink.js";
import { INCOMPLETE, INVALID, JsonScanner, skipSpace, TOO_DEEP } from "./scanner.js";

/** A step of the walk. It yields when it needs more bytes, and when a reject has filled the sink. */
type Walk<T = void> = Generator<void, T>;

const END = -1;
const LOWER_N = 0x6e;
const MAX_KEYS_LISTED = 50;

/** Follows `records_path` through JSON of any size, holding no more than one record. */
export class JsonWalker {
  /** While the walk waits for a list's next element and has no byte of it: how many steps of the path lead there. */
  awaitedDepth?: number;
  private bytes: Buffer = Buffer.alloc(0);
  private at = 0;
  private isLast = false;
  private dropped = { bytes: 0, lines: 0 };
  /** The start of the array element being searched, kept for its reject. */
  private element?: number;
  private readonly scanner = new JsonScanner();
  /** For each step of the path that has indexes: those, and their list's name. */
  private readonly indexed: ReturnType<typeof indexedKey>[];

  /** With a `copier`, the walk only handles what that leaves. */
  constructor(
    private readonly path: PathStep[],
    private readonly sink: RecordSink,
    private readonly copier?: RecordCopier,
  ) {
    this.indexed = path.map((step) => (step === EACH ? undefined : indexedKey(step)));
  }

  /** Takes the records from one whole value. Returns what is wrong if the path is not in it. */
  static walkValue(value: Buffer, path: PathStep[], sink: RecordSink): Walk<string | undefined> {
    const walker = new JsonWalker(path, sink);
    walker.feed([value], true);
    return walker.search(0);
  }

  /** How many bytes wait for the rest of their value. */
  get pending(): number {
    return this.bytes.length - this.at;
  }

  feed(chunks: Buffer[], isLast: boolean): void {
    const element = (this.element ?? -Infinity) - this.dropped.bytes;
    const keepFrom = element >= 0 && this.at - element < MIB ? element : this.at;
    this.dropped.bytes += keepFrom;
    this.dropped.lines +=
      this.copier?.countLineBreaks(this.bytes, keepFrom) ?? countLineBreaks(this.bytes, 0, keepFrom);
    const endedInCr = keepFrom === this.bytes.length && this.bytes.at(-1) === CR;
    this.bytes =
      keepFrom === this.bytes.length && chunks.length === 1
        ? chunks[0]!
        : Buffer.concat([this.bytes.subarray(keepFrom), ...chunks]);
    // Both halves of a split CRLF would count as a line break.
    if (endedInCr && this.bytes[0] === LF) this.dropped.lines--;
    this.at -= keepFrom;
    this.isLast = isLast;
  }

  /** Passes over elements that were read elsewhere, each with its comma. Only while `awaitedDepth` is set. */
  passOver(bytes: number, lines: number): void {
    this.element = undefined;
    this.feed([], false);
    this.dropped.bytes += bytes;
    this.dropped.lines += lines;
  }

  /** Reads one document, or several in a row. */
  *documents(): Walk {
    while ((yield* this.peek()) !== END) {
      if (this.copier) this.at = this.copier.copyDocuments(this.bytes, this.at, this.sink);
      if (this.pending === 0) continue;
      const first = this.bytes[this.at];
      if (first !== OPEN_BRACE && first !== OPEN_BRACKET) throw this.invalid(this.at);
      const missing = yield* this.search(0);
      if (missing) throw new HarvesterError("RECORDS_PATH_NOT_FOUND", missing, "Correct source.records_path.");
    }
  }

  /** Takes the records from the value ahead. Returns what is wrong if the path is not in it. */
  private *search(depth: number): Walk<string | undefined> {
    const step = this.path[depth];
    const indexed = this.indexed[depth];
    const first = yield* this.peek();
    if (indexed && indexed.name === undefined && first === OPEN_BRACKET) {
      return yield* this.searchItems(depth, indexed.indexes);
    } else if (step === undefined && (first === OPEN_BRACE || this.path[depth - 1] === EACH)) {
      yield* this.record();
    } else if (first === OPEN_BRACKET && typeof step !== "string") {
      for (let more = yield* this.open(CLOSE_BRACKET); more; more = yield* this.next(CLOSE_BRACKET)) {
        if (this.copier) yield* this.copyElements(this.copier, depth + 1);
        yield* depth + 1 >= this.path.length ? this.record() : this.searchElement(this.search(depth + 1));
      }
    } else if (first === OPEN_BRACE && typeof step === "string") {
      return yield* this.searchObject(depth, step);
    } else {
      yield* this.skip(depth);
      // Many programs write an empty list as null.
      if (first === LOWER_N && step === undefined && !this.path.includes(EACH)) return undefined;
      const found =
        first === OPEN_BRACKET
          ? "an array (step into it with [], or with an index such as [0])"
          : first === OPEN_BRACE
            ? "an object"
            : "a single value";
      return `${this.nameOf(depth)} is ${found}, where records_path needs ${step === undefined ? "records" : step === EACH || (indexed && !indexed.name) ? "an array" : "an object"}`;
    }
    return undefined;
  }

  /** Lets the copier take elements until it leaves one. */
  private *copyElements(copier: RecordCopier, depth: number): Walk {
    for (;;) {
      this.at = copier.copyElements(this.bytes, this.at, depth, this.sink);
      if (this.pending > 0 || this.isLast) return;
      this.awaitedDepth = depth;
      yield;
      this.awaitedDepth = undefined;
    }
  }

  private *searchObject(depth: number, wanted: string): Walk<string | undefined> {
    const keys: string[] = [];
    let outcome: { missing?: string } | undefined;
    const indexed = this.indexed[depth] && !(yield* this.hasKeyAhead(wanted)) ? this.indexed[depth] : undefined;
    for (let more = yield* this.open(CLOSE_BRACE); more; more = yield* this.next(CLOSE_BRACE)) {
      const key = yield* this.key();
      if (keys.length < MAX_KEYS_LISTED) keys.push(key);
      if (key === wanted) {
        if (outcome && indexed) throw keyBesideList(wanted);
        outcome = { missing: yield* this.search(depth + 1) };
      } else if (key === indexed?.name && !outcome) {
        const isList = (yield* this.peek()) === OPEN_BRACKET;
        outcome = { missing: yield* this.searchItems(depth, indexesFor(isList, indexed.indexes)) };
      } else {
        yield* this.skip(depth + 1);
      }
    }
    if (outcome) return outcome.missing;
    return `${this.nameOf(depth)} has no key ${quote(indexed?.name ?? wanted)}; its keys are: ${quoteAll(keys) || "none"}`;
  }

  /** Whether the object ahead has a key. One of more than a megabyte is not searched. */
  private *hasKeyAhead(key: string): Walk<boolean> {
    const end = yield* this.value(MIB);
    if (end === undefined || end - this.at > MIB) return false;
    const object = this.bytes.subarray(this.at, end);
    return object.includes(']"') && JsonDocument.of(object)!.keys().includes(key);
  }

  /** Follows the indexes of the path's step at `depth` into the list ahead. */
  private *searchItems(depth: number, [index, ...rest]: Index[]): Walk<string | undefined> {
    if (index === undefined) return yield* this.search(depth + 1);
    if ((yield* this.peek()) !== OPEN_BRACKET) {
      yield* this.skip(depth + 1);
      return `${this.nameOf(depth + 1)} is not there, since that is no array`;
    }
    let count = 0;
    let missing: string | undefined;
    for (let more = yield* this.open(CLOSE_BRACKET); more; more = yield* this.next(CLOSE_BRACKET)) {
      if (index === EACH) yield* this.searchElement(this.searchItems(depth, rest));
      else if (index === count) missing = yield* this.searchItems(depth, rest);
      else yield* this.skip(depth + 1);
      count++;
    }
    if (index === EACH || index < count) return missing;
    return `${this.nameOf(depth + 1)} is not there: the array has ${plural(count, "element")}, and the first is [0]`;
  }

  /** Rejects the element ahead if `search` does not find the path in it. */
  private *searchElement(search: Walk<string | undefined>): Walk {
    yield* this.peek();
    const start = (this.element = this.dropped.bytes + this.at);
    const missing = yield* search;
    if (!missing) return;
    const from = start - this.dropped.bytes;
    this.sink.reject(from >= 0 ? this.bytes.toString("utf8", from, this.at) : "", missing);
    if (this.sink.isFull) yield;
  }

  private *record(): Walk {
    const end = yield* this.value(LIMITS.recordBytes);
    if (end === undefined) {
      throw recordTooLarge(
        this.where(this.at),
        "If it holds a list of records, name that list in source.records_path.",
      );
    }
    this.sink.add(this.bytes, this.at, end, this.scanner.spaced);
    this.at = end;
  }

  /** Checks and passes a value. A large one is entered, so that it need not be held whole. */
  private *skip(depth: number): Walk {
    if (depth > LIMITS.nesting) throw nestedTooDeep(this.where(this.at));
    const first = yield* this.peek();
    const closer = first === OPEN_BRACE ? CLOSE_BRACE : first === OPEN_BRACKET ? CLOSE_BRACKET : undefined;
    const end = yield* this.value(closer ? 0 : LIMITS.recordBytes);
    if (end !== undefined) {
      this.at = end;
      return;
    }
    if (!closer) throw recordTooLarge(this.where(this.at), 'Store the file with the format "other".');
    for (let more = yield* this.open(closer); more; more = yield* this.next(closer)) {
      if (closer === CLOSE_BRACE) yield* this.key();
      yield* this.skip(depth + 1);
    }
  }

  /** The end of the value ahead, or undefined if it is not all here and longer than `maxBytes`. */
  private *value(maxBytes: number): Walk<number | undefined> {
    for (yield* this.peek(); ; yield) {
      const end = this.scanner.scan(this.bytes, this.at, this.bytes.length);
      if (end === TOO_DEEP) throw nestedTooDeep(this.where(this.at));
      if (end === INVALID) throw this.invalid(this.scanner.errorAt);
      if (end === INCOMPLETE && this.isLast) throw this.invalid(this.bytes.length);
      // A number at the very end may go on in the next chunk.
      if (end >= 0 && (end < this.bytes.length || this.isLast))
        return end - this.at > LIMITS.recordBytes ? undefined : end;
      if (this.pending > maxBytes) return undefined;
    }
  }

  private *key(): Walk<string> {
    if ((yield* this.peek()) !== QUOTE) throw this.invalid(this.at);
    const end = yield* this.value(LIMITS.recordBytes);
    if (end === undefined) throw this.invalid(this.at);
    const key = JSON.parse(this.bytes.toString("utf8", this.at, end)) as string;
    this.at = end;
    if ((yield* this.peek()) !== COLON) throw this.invalid(this.at);
    this.at++;
    return key;
  }

  /** Steps into an array or object. False if it is empty. */
  private *open(closer: number): Walk<boolean> {
    this.at++;
    if ((yield* this.peek()) !== closer) return true;
    this.at++;
    return false;
  }

  private *next(closer: number): Walk<boolean> {
    const byte = yield* this.peek();
    if (byte !== COMMA && byte !== closer) throw this.invalid(this.at);
    this.at++;
    return byte === COMMA;
  }

  private *peek(): Walk<number> {
    while ((this.at = skipSpace(this.bytes, this.at)) === this.bytes.length) {
      if (this.isLast) return END;
      yield;
    }
    return this.bytes[this.at]!;
  }

  private nameOf(depth: number): string {
    return depth === 0 ? "the top level" : quote(formatPath(this.path.slice(0, depth)));
  }

  private where(at: number): string {
    return `on line ${this.dropped.lines + countLineBreaks(this.bytes, 0, at) + 1}`;
  }

  private invalid(at: number): HarvesterError {
    if (at >= this.bytes.length) return truncated(`its JSON breaks off ${this.where(at)}`);
    const message = `its JSON is broken ${this.where(at)}, at ${quote(this.bytes.toString("utf8", at, at + 160), 40)}`;
    const hint = "Correct it there. JSON allows no comments, no comma after the last item, and no NaN.";
    return new HarvesterError("JSON_INVALID", message, hint);
  }
}

function keyBesideList(key: string): HarvesterError {
  const message = `an object of more than 1 MiB has the key ${quote(key)}, after a list of which that could name an element`;
  return new HarvesterError("RECORDS_PATH_NOT_FOUND", message, "Rename one of the two, or put that key first.");
}
