import { LIMITS, MIB } from "../../lib/limits.js";
import { indexedKey, pathKeys } from "../../lib/path.js";
import { COMMA } from "../ascii.js";
import { type Notify, RecordError } from "../read-context.js";
import { reportMissingList } from "../unmatched.js";
import { firstKeysOf, JsonCursor } from "./cursor.js";
import { visitIndexed } from "./indexes.js";
import { withNormalKeys } from "./normal-keys.js";
import { RepeatedKey } from "./tree.js";

const NOTHING = Buffer.alloc(0);
const NULL = Buffer.from("null");

interface Path {
  text: string;
  keys: string[];
  isFound: boolean;
  /** Where the first record without a list here left the path: at a key that is not among these, or at a single value. */
  miss?: { key: string; present: string[] } | "single value";
}

/** The records of one parent. They are made as they are asked for. */
export interface Explosion {
  count: number;
  siblings: Iterable<Siblings>;
}

/** Records that differ in one value. Each is `head`, one of `elements`, and `tail`. */
export interface Siblings {
  head: Buffer;
  /** JSON values, joined by commas. */
  elements: Buffer;
  tail: Buffer;
}

/** Makes a record of each element of the lists at some paths. */
export class Exploder {
  protected readonly paths: Path[];

  /** With `takesSingleValues`, a value that is no list counts as a list that was found. */
  constructor(
    paths: string[],
    private readonly takesSingleValues: boolean,
    private readonly notify: Notify,
  ) {
    this.paths = paths.map((text) => ({ text, keys: pathKeys(text), isFound: false }));
  }

  explode(parent: Buffer): Explosion | RecordError {
    try {
      return this.explodeUnlessRepeated(parent) ?? this.explodeUnlessRepeated(withNormalKeys(parent))!;
    } catch (error) {
      if (error instanceof RepeatedKey) return new RecordError(error.message);
      throw error;
    }
  }

  unmatched(): string[] {
    return this.paths.filter(({ isFound }) => !isFound).map(({ text }) => text);
  }

  /** It also tells of a path when no record has passed, since a wrong path may be why `filter` left none. */
  report({ unmatched = this.unmatched() }: { unmatched?: string[] } = {}): void {
    for (const { text, miss, isFound } of this.paths)
      if (miss && !isFound && unmatched.includes(text)) reportMissingList(text, miss, this.notify);
  }

  /** Counts first, so that a parent over the limit gives no record. Undefined if it has a key of a path twice. */
  private explodeUnlessRepeated(parent: Buffer): Explosion | RecordError | undefined {
    let count = 0;
    let bytes = 0;
    try {
      for (const { head, elements, tail } of this.siblingsIn(parent, 0)) {
        const more = countOf(elements);
        count += more;
        bytes += more * (head.length + tail.length) + elements.length + 1;
        if (bytes > LIMITS.explodedBytes)
          return new RecordError(`explode would make more of it than the limit of ${LIMITS.explodedBytes / MIB} MiB`);
      }
    } catch (error) {
      if (error instanceof RepeatedKey) return undefined;
      throw error;
    }
    return { count, siblings: this.siblingsIn(parent, 0) };
  }

  /** Applies the paths from the one with this number on. */
  private *siblingsIn(record: Buffer, number: number): Generator<Siblings, void, void> {
    const whole = { head: NOTHING, elements: record, tail: NOTHING };
    const path = this.paths[number]!;
    const { isObject } = new JsonCursor(record);
    if (!isObject) path.miss ??= "single value";
    const groups = isObject ? this.walk(whole, path, 0) : [whole];
    if (number === this.paths.length - 1) return yield* groups;
    for (const { head, elements, tail } of groups)
      for (const element of valuesIn(elements))
        yield* this.siblingsIn(Buffer.concat([head, element, tail]), number + 1);
  }

  /** `place.elements` is the one value that the first `depth` keys of the path lead to. */
  private *walk(place: Siblings, path: Path, depth: number): Generator<Siblings, void, void> {
    const { head, elements: value, tail } = place;
    const cursor = new JsonCursor(value);
    const key = path.keys[depth];
    if (cursor.isArray) {
      const elements = value.subarray(1, -1);
      path.isFound ||= key === undefined;
      if (elements.length === 0) return yield { head, elements: NULL, tail };
      if (key === undefined) return yield { head, elements, tail };
      for (const element of valuesIn(elements)) yield* this.walk({ head, elements: element, tail }, path, depth);
      return;
    }
    if (key === undefined) path.isFound ||= cursor.isNull || this.takesSingleValues;
    if (cursor.isNull) return yield place;
    if (!cursor.isObject || key === undefined) {
      path.miss ??= "single value";
      return yield place;
    }

    const member = memberOf(value, key) ?? elementOf(value, key);
    if (!member) {
      path.miss ??= { key, present: firstKeysOf(value, LIMITS.columns) };
      if (indexedKey(key)) return yield place;
      const label = Buffer.from(`${value.length > 2 ? "," : ""}${JSON.stringify(key)}:`);
      const opened = Buffer.concat([head, value.subarray(0, -1), label]);
      return yield { head: opened, elements: NULL, tail: Buffer.concat([value.subarray(-1), tail]) };
    }
    const inner = {
      head: Buffer.concat([head, value.subarray(0, member.start)]),
      elements: value.subarray(member.start, member.end),
      tail: Buffer.concat([value.subarray(member.end), tail]),
    };
    yield* this.walk(inner, path, depth + 1);
  }
}

/** Where the value of an object's member is. Throws `RepeatedKey` if the object has the key twice. */
export function memberOf(object: Buffer, wanted: string): { start: number; end: number } | undefined {
  const cursor = new JsonCursor(object);
  let member: { start: number; end: number } | undefined;
  cursor.eachMember((key) => {
    if (key !== wanted) return;
    if (member) throw new RepeatedKey(key);
    const start = cursor.at;
    cursor.skip();
    member = { start, end: cursor.at };
  });
  return member;
}

/** Where the element is that a key such as `results[0]` names. */
export function elementOf(object: Buffer, key: string): { start: number; end: number } | undefined {
  const cursor = new JsonCursor(object);
  let element: { start: number; end: number } | undefined;
  visitIndexed(cursor, key, () => {
    const start = cursor.at;
    cursor.skip();
    element = { start, end: cursor.at };
  });
  return element;
}

/** Each of some JSON values that are joined by commas. */
export function* valuesIn(values: Buffer): Generator<Buffer> {
  const cursor = new JsonCursor(values);
  do yield cursor.take();
  while (values[cursor.at++] === COMMA);
}

function countOf(values: Buffer): number {
  const cursor = new JsonCursor(values);
  let count = 0;
  do {
    cursor.skip();
    count++;
  } while (values[cursor.at++] === COMMA);
  return count;
}
