import * as ascii from "../../formats/ascii.js";
import * as layout from "../../formats/json/index-layout.js";
import { type JsonNode, type LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import type { Selection } from "../../formats/json/select.js";

const { CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET } = ascii;
const { ARRAY, CONSTANTS, CONSTANTS_END, NULL, OBJECT, OUTPUT } = layout;

/** One key of an object. */
interface SortedKey {
  name: string;
  /** Its place among the object's members. */
  index: number;
  /** Where the text that goes before its value is, in the record's memory. */
  labelStart: number;
  labelLength: number;
}

/** Room for the label of any key, beyond the key's own bytes. */
const LABEL_MARGIN = 16;
const NO_ROOM = new Error("the labels do not fit");

/**
 * Writes the current record of a `LazyRecord` in the form that `canonical` in deduplicator.ts defines. The keys of each kind of
 * object are sorted only once.
 */
export class CanonicalWriter {
  /** The position of the next byte, in the memory of the record. */
  at = OUTPUT;
  /** Sorted keys, by a hash of the object's key numbers. */
  private readonly orders = new Map<number, SortedKey[]>();
  private labelsEnd = CONSTANTS;
  /** A stack of the members of the objects that are being written. */
  private readonly members = new Int32Array(layout.NODES_END / (4 * layout.NODE));

  constructor(private readonly record: LazyRecord) {}

  /** Returns false, and writes nothing, if the record's keys take too much room. */
  canonical(selection?: Selection): boolean {
    const start = this.at;
    try {
      this.writeValue(ROOT, selection, 0);
      return true;
    } catch (error) {
      if (error !== NO_ROOM) throw error;
      this.orders.clear();
      this.labelsEnd = CONSTANTS;
      this.at = start;
      return false;
    }
  }

  leaf(node: JsonNode): void {
    const start = this.record.startOf(node);
    this.copy(start, this.record.endOf(node) - start);
  }

  byte(byte: number): void {
    this.record.bytes[this.at++] = byte;
  }

  ascii(text: string): void {
    for (let i = 0; i < text.length; i++) this.byte(text.charCodeAt(i));
  }

  /** `stackTop` is the first free place in `members`. */
  private writeValue(node: JsonNode, selection: Selection | undefined, stackTop: number): void {
    const { record } = this;
    const kind = record.kindOf(node);
    if (kind === OBJECT) this.writeObject(node, selection?.whole ? undefined : selection, stackTop);
    else if (kind === ARRAY) this.writeArray(node, selection, stackTop);
    else this.leaf(node);
  }

  private writeArray(array: JsonNode, selection: Selection | undefined, stackTop: number): void {
    const { record } = this;
    this.byte(OPEN_BRACKET);
    for (let item = record.first(array); item < record.after(array); item = record.after(item)) {
      if (item !== record.first(array)) this.byte(COMMA);
      if (this.isLeftOut(item, selection)) this.ascii("null");
      else this.writeValue(item, selection, stackTop);
    }
    this.byte(CLOSE_BRACKET);
  }

  private writeObject(object: JsonNode, selection: Selection | undefined, stackTop: number): void {
    const { record, members } = this;
    let stackEnd = stackTop;
    let hash = 0;
    for (let member = record.first(object); member < record.after(object); member = record.after(member)) {
      members[stackEnd++] = member;
      hash = (Math.imul(hash, 0x01000193) + record.keyNumberOf(member)) & 0x3fffffff;
    }

    this.byte(OPEN_BRACE);
    const firstAt = this.at;
    for (const { name, index, labelStart, labelLength } of this.orderOf(hash, stackTop, stackEnd)) {
      const member = members[stackTop + index]!;
      const below = selection?.children.get(name);
      if (selection && (!below || this.isLeftOut(member, below))) continue;
      if (this.at > firstAt) this.byte(COMMA);
      this.copy(labelStart, labelLength);
      this.writeValue(member, below, stackEnd);
    }
    this.byte(CLOSE_BRACE);
  }

  /** A selection keeps no single value that stands in place of an object on its path, except null. */
  private isLeftOut(node: JsonNode, selection: Selection | undefined): boolean {
    if (selection === undefined || selection.whole) return false;
    const kind = this.record.kindOf(node);
    return kind !== NULL && kind !== ARRAY && kind !== OBJECT;
  }

  private orderOf(hash: number, stackTop: number, stackEnd: number): SortedKey[] {
    const known = this.orders.get(hash);
    if (known?.length === stackEnd - stackTop && this.hasKeys(known, stackTop)) return known;
    const names = Array.from(this.members.subarray(stackTop, stackEnd), (member) => this.record.nameOf(member));
    const order = names.map((name, index) => this.newKey(name, index)).sort((a, b) => (a.name < b.name ? -1 : 1));
    this.orders.set(hash, order);
    return order;
  }

  /** Compares names, since a `LazyRecord` may give a forgotten key's number to another. */
  private hasKeys(order: SortedKey[], stackTop: number): boolean {
    for (const { name, index } of order) if (this.record.nameOf(this.members[stackTop + index]!) !== name) return false;
    return true;
  }

  private newKey(name: string, index: number): SortedKey {
    const labelStart = this.labelsEnd;
    if (labelStart + 3 * name.length + LABEL_MARGIN > CONSTANTS_END) throw NO_ROOM;
    const labelLength = this.record.bytes.write(`${name.length}:${name}`, labelStart);
    this.labelsEnd += labelLength;
    return { name, index, labelStart, labelLength };
  }

  private copy(start: number, length: number): void {
    this.record.copy(this.at, start, length);
    this.at += length;
  }
}
