import * as layout from "../../../formats/json/index-layout.js";
import { type JsonNode, type Key, type LazyRecord, ROOT } from "../../../formats/json/lazy-record.js";
import { DEFER } from "../compiled-step.js";
import type { Constant } from "../step-output.js";
import { compare, type Exact, isZero, readNumber, textOfExact } from "./fractions.js";

const { ARRAY, FALSE, NULL, NUMBER, OBJECT, STRING, TRUE } = layout;
/** The kind of `undefined`, beside those of index-layout.ts. */
const NOTHING = -1;

/**
 * What an expression gives. A JavaScript number is no number: it is the node of a number, string, array or object in
 * the record, which stays undecoded until something computes with it.
 */
export type Value = undefined | null | boolean | string | JsonNode | Exact | List | Members;

/** A compiled expression, or a part of one. */
export type Evaluate = (context: Value) => Value;

/**
 * How JSONata treats a list. A `sequence` is the result of a path, and collapses if it has under two items. A
 * `keptSequence` does not, because of `[]`. A `wholeArray` is not flattened by the path that made it.
 */
export type ListKind = "array" | "wholeArray" | "sequence" | "keptSequence";

export class List {
  constructor(
    readonly items: Value[],
    readonly kind: ListKind,
  ) {}

  get isSequence(): boolean {
    return this.kind === "sequence" || this.kind === "keptSequence";
  }
}

const MAX_NAMES_SEARCHED = 16;

/** An object that an expression has made. A member whose value is undefined does not exist. */
export class Members {
  private byName: Map<string, Value> | undefined;

  /** `labels` holds `,"name":` for each name, if the names are fixed and in the order in which they are written. */
  constructor(
    readonly names: string[],
    readonly values: Value[],
    readonly labels?: Constant[],
  ) {}

  static from(members: Map<string, Value>): Members {
    return new Members([...members.keys()], [...members.values()]);
  }

  get(name: string): Value {
    const { names, values } = this;
    if (names.length > MAX_NAMES_SEARCHED)
      return (this.byName ??= new Map(names.map((known, i) => [known, values[i]]))).get(name);
    const index = names.indexOf(name);
    return index < 0 ? undefined : values[index];
  }
}

/** A unit of work is about one operation, one item of a list or 16 characters. */
const LEAST_WORK = 500;
const WORK_PER_BYTE = 32;
/** Keeps every list below the reference's limit, and the time far below its limit. */
const MOST_WORK = 500_000;
/** A block of costly records must not hold up the process. After this time, the rest of the block is deferred. */
const MAX_MS_A_BLOCK = 2000;
const WORK_BETWEEN_CLOCK_READINGS = 20_000;

export function mayBeIndex(name: string): boolean {
  const first = name.charCodeAt(0);
  return first >= 0x30 && first <= 0x39;
}

export function collapsed(value: Value, keepsList: boolean): Value {
  if (!(value instanceof List) || value.items.length > 1 || !value.isSequence) return value;
  if (value.items.length === 0) return undefined;
  if (keepsList) return new List(value.items, "keptSequence");
  return value.kind === "keptSequence" ? value : value.items[0];
}

/** The state of one expression on the current record, and JSONata's rules for values. A value of a wrong type defers. */
export class Evaluation {
  readonly variables: Value[] = [];
  /** The time that `$now` gives for this record, or 0 if it has not been asked for. */
  private time = 0;
  private workLeft = 0;
  private workUntilClock = WORK_BETWEEN_CLOCK_READINGS;
  private deadline: number | undefined;

  /** `size` is the number of the expression's parts. */
  constructor(
    readonly record: LazyRecord,
    private readonly size: number,
  ) {}

  endBlock(): void {
    this.workUntilClock = WORK_BETWEEN_CLOCK_READINGS;
    this.deadline = undefined;
  }

  /** Call it for each record. Defers one that is no object, or that the reference refuses whatever the expression. */
  begin(): void {
    const { record } = this;
    if (record.kindOf(ROOT) !== OBJECT || record.hasReservedKey()) throw DEFER;
    this.workLeft = Math.min(LEAST_WORK + WORK_PER_BYTE * (record.endOf(ROOT) - record.startOf(ROOT)), MOST_WORK);
    this.time = 0;
    this.workUntilClock -= this.size;
    if (this.workUntilClock < 0) this.readClock();
  }

  /** Compiled code cannot be interrupted, so all work that grows with the data is counted, before it is done. */
  spend(work: number): void {
    if (work > this.workLeft) throw DEFER;
    this.workLeft -= work;
    this.workUntilClock -= work;
  }

  private readClock(): void {
    const now = performance.now();
    this.deadline ??= now + MAX_MS_A_BLOCK;
    this.workUntilClock = now > this.deadline ? 0 : WORK_BETWEEN_CLOCK_READINGS;
    if (now > this.deadline) throw DEFER;
  }

  spendOnText(length: number): void {
    this.spend(Math.floor(length / 16));
  }

  now(): number {
    return (this.time ||= Date.now());
  }

  valueAt(node: JsonNode): Value {
    const kind = this.record.kindOf(node);
    if (kind >= NUMBER) return node;
    return kind === NULL ? null : kind === TRUE;
  }

  kindOf(value: Value): number {
    if (typeof value === "number") return this.record.kindOf(value);
    if (typeof value === "string") return STRING;
    if (typeof value === "boolean") return value ? TRUE : FALSE;
    if (value === undefined) return NOTHING;
    if (value === null) return NULL;
    if (value instanceof List) return ARRAY;
    return value instanceof Members ? OBJECT : NUMBER;
  }

  text(value: Value): string {
    const text = typeof value === "number" && this.record.kindOf(value) === STRING ? this.record.text(value) : value;
    if (typeof text !== "string") throw DEFER;
    this.spend(text.length >> 4);
    return text;
  }

  number(value: Value): Exact {
    if (this.kindOf(value) !== NUMBER) throw DEFER;
    if (typeof value !== "number") return value as Exact;
    const { record } = this;
    return readNumber(record.bytes, record.startOf(value), record.endOf(value));
  }

  /** The items of an array. Any other value counts as one item. The result must not be changed. */
  items(value: Value): Value[] {
    const { record } = this;
    let items: Value[] = [];
    if (value instanceof List) items = value.items;
    else if (typeof value !== "number" || record.kindOf(value) !== ARRAY) items = [value];
    else {
      for (let item = record.first(value); item < record.after(value); item = record.after(item))
        items.push(this.valueAt(item));
    }
    this.spend(items.length);
    return items;
  }

  /** An object's members in the order of the reference, where JavaScript puts keys that are whole numbers first. */
  entries(object: Value): [string, Value][] {
    const { record } = this;
    const entries: [string, Value][] = [];
    if (object instanceof Members) {
      this.spend(object.names.length);
      for (const [i, value] of object.values.entries())
        if (value !== undefined) entries.push([object.names[i]!, value]);
    } else {
      if (typeof object !== "number" || record.kindOf(object) !== OBJECT) throw DEFER;
      for (let member = record.first(object); member < record.after(object); member = record.after(member))
        entries.push([record.nameOf(member), this.valueAt(member)]);
    }
    this.spend(4 * entries.length);
    return entries.some(([name]) => mayBeIndex(name)) ? Object.entries(Object.fromEntries(entries)) : entries;
  }

  /** A member of an object of the record. */
  member(object: JsonNode, key: Key): Value {
    const { record } = this;
    const { distance } = key;
    const member = record.member(object, key);
    if (member < 0 || key.distance !== distance) this.spend(Math.min((record.after(object) - object) >> 6, 128));
    return member < 0 ? undefined : this.valueAt(member);
  }

  /** A member of an object, or the sequence of those members in an array. `key` is undefined if no record has the name. */
  lookUp(value: Value, name: string, key: Key | undefined): Value {
    const kind = this.kindOf(value);
    if (kind === OBJECT) return value instanceof Members ? value.get(name) : key && this.member(value as JsonNode, key);
    if (kind !== ARRAY) return undefined;
    const found: Value[] = [];
    for (const item of this.items(value)) this.append(found, this.lookUp(item, name, key));
    return new List(found, "sequence");
  }

  /** Adds a value, or the items of an array. */
  append(list: Value[], value: Value): void {
    if (this.kindOf(value) === ARRAY) for (const item of this.items(value)) list.push(item);
    else if (value !== undefined) list.push(value);
  }

  isTruthy(value: Value): boolean {
    return typeof value === "boolean" ? value : this.hasContent(value);
  }

  areEqual(left: Value, right: Value): boolean {
    const kind = this.kindOf(left);
    if (kind !== this.kindOf(right)) return false;
    switch (kind) {
      case NUMBER:
        return compare(this.number(left), this.number(right)) === 0;
      case STRING:
        return this.text(left) === this.text(right);
      case ARRAY: {
        const items = this.items(left);
        const others = this.items(right);
        return items.length === others.length && items.every((item, i) => this.areEqual(item, others[i]));
      }
      case OBJECT: {
        const entries = this.entries(left);
        const others = new Map(this.entries(right));
        return entries.length === others.size && entries.every(([name, one]) => this.areEqual(one, others.get(name)));
      }
      default:
        return true;
    }
  }

  /** What `$string` gives. */
  asText(value: Value): string {
    return this.kindOf(value) === STRING ? this.text(value) : this.jsonOf(value);
  }

  private jsonOf(value: Value): string {
    const json = this.uncountedJsonOf(value);
    this.spend(4 + (json.length >> 4));
    return json;
  }

  private uncountedJsonOf(value: Value): string {
    switch (this.kindOf(value)) {
      case NUMBER:
        return textOfExact(this.number(value));
      case STRING:
        return JSON.stringify(this.text(value));
      case ARRAY: {
        const items = this.items(value).map((item) => this.jsonOf(item));
        return `[${items.join(",")}]`;
      }
      case OBJECT: {
        const members = this.entries(value).map(([name, member]) => `${this.jsonOf(name)}:${this.jsonOf(member)}`);
        return `{${members.join(",")}}`;
      }
      default:
        return JSON.stringify(value ?? null);
    }
  }

  private hasContent(value: Value): boolean {
    const { record } = this;
    switch (this.kindOf(value)) {
      case NUMBER:
        return !isZero(this.number(value));
      case ARRAY:
        return this.items(value).some((item) => this.isTruthy(item));
      case STRING:
      case OBJECT:
        if (typeof value === "number") return record.endOf(value) - record.startOf(value) > 2;
        return typeof value === "string" ? value !== "" : this.entries(value).length > 0;
      default:
        return false;
    }
  }
}
