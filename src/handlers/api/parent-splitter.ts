import { JsonCursor } from "../../formats/json/cursor.js";
import { elementOf, Exploder, memberOf, valuesIn } from "../../formats/json/exploder.js";
import { type Notify, RecordError } from "../../formats/read-context.js";
import { pathKeys } from "../../lib/path.js";

const OPEN = Buffer.from("[");
const CLOSE = Buffer.from("]");

export interface SplitElement {
  /** The record that `explode` makes. */
  record: Buffer;
  /** A parent of which `explode` makes this record alone. */
  asParent(): Buffer;
}

/** Shows a source the records that `explode` will make, so that it can pass on only some of them. */
export class ParentSplitter {
  private readonly exploder: Exploder;
  private readonly lastPathFirst: string[][];
  private hasSplit = false;

  constructor(paths: string[], notify: Notify) {
    this.exploder = new Exploder(paths, true, notify);
    this.lastPathFirst = paths.map((path) => pathKeys(path)).reverse();
  }

  /** A parent that `explode` will reject is its own only element. */
  *split(parent: Buffer): Generator<SplitElement, void, void> {
    const explosion = this.exploder.explode(parent);
    if (explosion instanceof RecordError) return yield { record: parent, asParent: () => parent };
    const isOnly = explosion.count === 1;
    this.hasSplit ||= !isOnly;
    for (const { head, elements, tail } of explosion.siblings) {
      for (const element of valuesIn(elements)) {
        const record = Buffer.concat([head, element, tail]);
        yield { record, asParent: () => (isOnly ? parent : this.lastPathFirst.reduce(withListAt, record)) };
      }
    }
  }

  /** A split parent has a list at every path, so the step itself can no longer tell of a wrong one. */
  report(): void {
    if (this.hasSplit) this.exploder.report();
  }
}

/** Puts the value at these keys into a list. Any list on the way is one that this function has made. */
function withListAt(value: Buffer, keys: string[]): Buffer {
  const [key, ...below] = keys;
  if (key === undefined) return Buffer.concat([OPEN, value, CLOSE]);
  const { isArray, isObject } = new JsonCursor(value);
  if (isArray) return Buffer.concat([OPEN, withListAt(value.subarray(1, -1), keys), CLOSE]);
  const member = isObject ? (memberOf(value, key) ?? elementOf(value, key)) : undefined;
  if (!member) return value;
  const inner = withListAt(value.subarray(member.start, member.end), below);
  return Buffer.concat([value.subarray(0, member.start), inner, value.subarray(member.end)]);
}
