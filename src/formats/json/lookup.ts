import { EACH, formatPath, type Index, indexedKey, type PathStep } from "../../lib/path.js";
import { CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET } from "../ascii.js";
import { WINDOW_BYTES } from "./copier-layout.js";
import { indexesFor } from "./indexes.js";
import { RecordCopier } from "./record-copier.js";
import { copyCompact, JsonScanner, skipSpace } from "./scanner.js";
import { type JsonTree, parseTree, textOf } from "./tree.js";

const scanner = new JsonScanner();
/** A smaller document is scanned in less time than the kernel takes to get it. */
const MIN_KERNEL_BYTES = 1024;

/** A checked JSON document, of which only the parts that are asked for are parsed. */
export class JsonDocument {
  private readonly start: number;
  private readonly copier?: RecordCopier;
  /** The top-level object's members. Cached, since finding one means scanning past the records. */
  private top?: [PathStep, number][];

  private constructor(
    private readonly bytes: Buffer,
    private readonly omitted?: Map<string, number>,
  ) {
    this.start = skipSpace(bytes, 0);
    if (bytes.length >= MIN_KERNEL_BYTES && bytes.length <= WINDOW_BYTES) this.copier = RecordCopier.for([]);
  }

  /** Undefined unless the bytes are one JSON value. `omitted` is given for an abridged document. */
  static of(bytes: Buffer, omitted?: Map<string, number>): JsonDocument | undefined {
    const document = new JsonDocument(bytes, omitted);
    const end = document.endOf(document.start);
    return end >= 0 && skipSpace(bytes, end) === bytes.length ? document : undefined;
  }

  get isObject(): boolean {
    return this.bytes[this.start] === OPEN_BRACE;
  }

  /** The first character of each of a list's first elements, which tells its type. None if it is no list. */
  elementMarks(most: number): string[] {
    const marks: string[] = [];
    if (this.isObject) return marks;
    for (const [, at] of this.members(this.start)) {
      marks.push(String.fromCharCode(this.bytes[at]!));
      if (marks.length === most) break;
    }
    return marks;
  }

  /** `[]` stands for the first element that has the rest of the path. */
  get(path: readonly PathStep[]): JsonTree | undefined {
    const json = this.jsonAt(path);
    return json && parseTree(json.toString());
  }

  /** Like `get`, but gives compact JSON. */
  jsonAt(path: readonly PathStep[]): Buffer | undefined {
    const { bytes } = this;
    const start = this.find(this.start, path);
    if (start === undefined) return undefined;
    const end = this.endOf(start);
    const compact = Buffer.allocUnsafe(end - start);
    return compact.subarray(0, copyCompact(bytes, start, end, compact, 0));
  }

  has(path: readonly (PathStep | number)[]): boolean {
    return this.find(this.start, path) !== undefined;
  }

  /** How many elements the list at a path has lost through abridging. */
  omittedAt(path: readonly PathStep[]): number {
    return this.omitted?.get(formatPath(path)) ?? 0;
  }

  /** The keys of the object at a path. */
  keys(path: readonly PathStep[] = []): string[] {
    const start = this.find(this.start, path);
    return start === undefined || this.bytes[start] !== OPEN_BRACE
      ? []
      : [...this.members(start)].map(([key]) => key as string);
  }

  private members(start: number): Iterable<[PathStep, number]> {
    return start === this.start && this.isObject
      ? (this.top ??= [...this.scanMembers(start)])
      : this.scanMembers(start);
  }

  /** The members of the object or array at `start`, as keys and where their values start. */
  private *scanMembers(start: number): Generator<[PathStep, number]> {
    const { bytes } = this;
    const isObject = bytes[start] === OPEN_BRACE;
    if (!isObject && bytes[start] !== OPEN_BRACKET) return;
    for (let at = skipSpace(bytes, start + 1); bytes[at] !== CLOSE_BRACE && bytes[at] !== CLOSE_BRACKET;) {
      let key: PathStep = EACH;
      if (isObject) {
        const end = this.endOf(at);
        key = textOf(bytes.toString("utf8", at, end));
        at = skipSpace(bytes, skipSpace(bytes, end) + 1);
      }
      yield [key, at];
      at = skipSpace(bytes, this.endOf(at));
      if (bytes[at] === COMMA) at = skipSpace(bytes, at + 1);
    }
  }

  /** The end of the value at `start`, or the scanner's negative code. */
  private endOf(start: number): number {
    const { bytes } = this;
    const isContainer = bytes[start] === OPEN_BRACE || bytes[start] === OPEN_BRACKET;
    const end = isContainer ? this.copier?.endOfContainer(bytes, start) : undefined;
    return end ?? scanner.scan(bytes, start, bytes.length);
  }

  private find(start: number, [step, ...rest]: readonly (PathStep | number)[]): number | undefined {
    if (step === undefined) return start;
    const indexed = typeof step === "string" ? indexedKey(step) : undefined;
    if (indexed && indexed.name === undefined && this.bytes[start] === OPEN_BRACKET)
      return this.find(start, [...indexed.indexes, ...rest]);
    let position = 0;
    let list: number | undefined;
    for (const [key, at] of this.members(start)) {
      const isNamed = key === step || (key === EACH && position++ === step);
      const found = isNamed ? this.find(at, rest) : undefined;
      if (found !== undefined || (isNamed && (indexed || typeof step === "number"))) return found;
      if (key === indexed?.name) list = at;
    }
    if (list === undefined) return undefined;
    return this.find(list, [...indexesFor(this.bytes[list] === OPEN_BRACKET, indexed!.indexes), ...rest]);
  }
}

/**
 * The value at this key path of a record. A one-item list along the path is unwrapped, and an XML element with `#text`
 * gives that text.
 */
export function valueIn(record: JsonTree, keys: readonly string[]): JsonTree | undefined {
  const single = (value?: JsonTree): JsonTree | undefined =>
    Array.isArray(value) && value.length === 1 ? value[0] : value;
  let value: JsonTree | undefined = record;
  for (const key of keys) {
    const parent: JsonTree | undefined = single(value);
    value = (parent instanceof Map ? parent.get(key) : undefined) ?? indexedIn(value, parent, key);
  }
  return value instanceof Map && value.has("#text") ? value.get("#text") : value;
}

/** What a key with indexes names in `value`. `parent` is that value, unwrapped if it is a list of one. */
function indexedIn(value: JsonTree | undefined, parent: JsonTree | undefined, key: string): JsonTree | undefined {
  const indexed = indexedKey(key);
  if (!indexed) return undefined;
  if (indexed.name === undefined) return itemIn(value, indexed.indexes);
  const member = parent instanceof Map ? parent.get(indexed.name) : undefined;
  return itemIn(member, indexesFor(Array.isArray(member), indexed.indexes));
}

function itemIn(value: JsonTree | undefined, [index, ...rest]: Index[]): JsonTree | undefined {
  if (index === undefined) return value;
  // `parseAroundLongLists` leaves a long list as text.
  const list = typeof value === "string" && value.startsWith("[") ? parseTree(value) : value;
  if (!Array.isArray(list)) return undefined;
  if (index === EACH) return list.length === 1 ? itemIn(list[0], rest) : undefined;
  return itemIn(list[index], rest);
}

/** A string, number or boolean as text. Undefined for null, for empty text, and for lists and objects. */
export function scalarOf(value: JsonTree | undefined): string | undefined {
  return typeof value === "string" && value !== "null" && value !== '""' ? textOf(value) : undefined;
}
