import { randomInt } from "node:crypto";
import * as ascii from "../ascii.js";
import { endOfLeaf } from "./cursor.js";
import { RepeatedKey, textOf } from "./tree.js";

const { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET } = ascii;
/** It is random, so that no input can be made in which all keys have one hash. */
const HASH_SEED = randomInt(2 ** 31);
const FNV_PRIME = 0x01000193;

/**
 * Gives the bytes of `stringifyTree(parseTree(json))` without building a tree: each key is spelt as `JSON.stringify`
 * spells it, and an object has it once. Throws `RepeatedKey`. JSON that needs no change is not copied.
 */
export function withNormalKeys(json: Buffer): Buffer {
  return new KeyNormaliser(json).run();
}

class KeyNormaliser {
  /** The input itself, until the first change. No change makes the JSON longer. */
  private out: Buffer;
  private readAt = 0;
  private writeAt = 0;

  constructor(private readonly json: Buffer) {
    this.out = json;
  }

  run(): Buffer {
    this.value();
    return this.out === this.json ? this.json : this.out.subarray(0, this.writeAt);
  }

  private value(): void {
    const { json } = this;
    const first = json[this.readAt];
    if (first !== OPEN_BRACE && first !== OPEN_BRACKET) return this.copyTo(endOfLeaf(json, this.readAt));
    this.copyByte();
    if (json[this.readAt] === CLOSE_BRACE || json[this.readAt] === CLOSE_BRACKET) return void this.copyByte();
    const keys = first === OPEN_BRACE ? new KeyTable() : undefined;
    do {
      if (keys) this.member(keys);
      else this.value();
    } while (this.copyByte() === COMMA);
  }

  private member(keys: KeyTable): void {
    const start = this.writeAt;
    this.key();
    const keyEnd = this.writeAt;
    this.copyByte();
    this.value();

    const { out, writeAt: end } = this;
    const earlier = keys.add(out, start, keyEnd);
    if (earlier === undefined) return;
    const isSame = repeatsAt(out, earlier, start, end) && out[earlier + end - start] === COMMA;
    if (!isSame) throw new RepeatedKey(textOf(out.toString("utf8", start, keyEnd)));
    this.prepareChange();
    // The member goes, and so does the comma before it.
    this.writeAt = start - 1;
  }

  private key(): void {
    const { json, readAt: start } = this;
    const end = endOfLeaf(json, start);
    let at = start;
    while (at < end && json[at] !== BACKSLASH) at++;
    if (at === end) return this.copyTo(end);
    const spelt = json.toString("utf8", start, end);
    const normal = JSON.stringify(textOf(spelt));
    if (normal === spelt) return this.copyTo(end);
    this.prepareChange();
    this.writeAt += this.out.write(normal, this.writeAt);
    this.readAt = end;
  }

  private prepareChange(): void {
    if (this.out === this.json) this.out = Buffer.from(this.json);
  }

  private copyByte(): number {
    const byte = this.json[this.readAt]!;
    this.copyTo(this.readAt + 1);
    return byte;
  }

  private copyTo(end: number): void {
    const { json, out, readAt } = this;
    const shift = readAt - this.writeAt;
    if (shift > 0) for (let at = readAt; at < end; at++) out[at - shift] = json[at]!;
    this.readAt = end;
    this.writeAt = end - shift;
  }
}

/** The keys of one object, as a hash table of their positions. A `Set` of strings would take ten times the memory. */
class KeyTable {
  /** 0 is a free slot, since no key starts there. */
  private slots = new Int32Array(16);
  private count = 0;

  /** Adds the key from `start` to `end`. If the table has that key already, returns its earlier position. */
  add(json: Buffer, start: number, end: number): number | undefined {
    if (2 * this.count >= this.slots.length) this.grow(json);
    const slot = this.slotOf(json, start, end);
    if (this.slots[slot] !== 0) return this.slots[slot];
    this.slots[slot] = start;
    this.count++;
    return undefined;
  }

  private slotOf(json: Buffer, start: number, end: number): number {
    const { slots } = this;
    let hash = HASH_SEED;
    for (let at = start; at < end; at++) {
      hash = Math.imul(hash ^ json[at]!, FNV_PRIME);
      hash ^= hash >>> 15;
    }
    const mask = slots.length - 1;
    let slot = hash & mask;
    while (slots[slot] !== 0 && !repeatsAt(json, slots[slot]!, start, end)) slot = (slot + 1) & mask;
    return slot;
  }

  private grow(json: Buffer): void {
    const { slots } = this;
    this.slots = new Int32Array(2 * slots.length);
    for (const start of slots) if (start !== 0) this.slots[this.slotOf(json, start, endOfLeaf(json, start))] = start;
  }
}

/** Whether the bytes from `start` to `end` also stand at `position`. */
function repeatsAt(json: Buffer, position: number, start: number, end: number): boolean {
  for (let i = 0; i < end - start; i++) if (json[position + i] !== json[start + i]) return false;
  return true;
}
