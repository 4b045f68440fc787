import { hash } from "node:crypto";

// Row layout: 12 bytes of identity digest, 8 of version digest, 8 for the mark (the cursor as a number), and 4 for the
// number of the pagination pass that last saw the record.
const VERSION = 12;
const MARK = 20;
const WALK = 28;
const ROW_BYTES = 32;
const ROWS_A_LINE = 8192;

const scratch = Buffer.alloc(32);

/** The result is valid only until the next call. A fresh buffer for each digest would cost more than the hashing. */
function digestOf(text: string): Buffer {
  scratch.write(hash("sha256", text, "binary"), "latin1");
  return scratch;
}

/** `wasMet`: the current pagination pass has seen this identity. `isKnown`: the index has it with the same version. */
interface Sighting {
  wasMet: boolean;
  isKnown: boolean;
}

/**
 * The dedupe index: a hash table of the stored records' digests, at about 50 bytes each. A `Map` takes four times that,
 * and holds at most 16 million entries.
 */
export class DedupeIndex {
  private rows = Buffer.alloc(64 * ROW_BYTES);
  /** Open addressing. A slot holds a row's number plus one. */
  private slots = new Uint32Array(128);
  private size = 0;
  private touched: number[] = [];

  constructor(private readonly walk: number) {}

  /**
   * Indexes a record, unless this pass already has, and returns what was known of it before. `lines` filters rows by
   * `mark`.
   */
  meet(identity: string, version: string, mark: number): Sighting {
    const size = this.size;
    const at = this.rowFor(digestOf(identity), 0);
    const { rows } = this;
    const digest = version === "" ? 0n : digestOf(version).readBigInt64LE();
    const existed = this.size === size;
    const sighting = {
      wasMet: existed && rows.readUInt32LE(at + WALK) === this.walk,
      isKnown: existed && rows.readBigInt64LE(at + VERSION) === digest,
    };
    if (sighting.wasMet) return sighting;
    rows.writeBigInt64LE(digest, at + VERSION);
    rows.writeDoubleLE(mark, at + MARK);
    rows.writeUInt32LE(this.walk, at + WALK);
    this.touched.push(at);
    return sighting;
  }

  /** Loads rows that `lines` or `takeChanges` encoded. */
  load(line: string): void {
    const loaded = Buffer.from(line, "base64");
    for (let from = 0; from < loaded.length; from += ROW_BYTES) {
      const at = this.rowFor(loaded, from);
      loaded.copy(this.rows, at, from, from + ROW_BYTES);
    }
  }

  *lines(keeps: (mark: number) => boolean): Generator<string> {
    for (let first = 0; first < this.size; first += ROWS_A_LINE) {
      const places = Array.from(
        { length: Math.min(ROWS_A_LINE, this.size - first) },
        (_, i) => (first + i) * ROW_BYTES,
      );
      const kept = places.filter((at) => keeps(this.rows.readDoubleLE(at + MARK)));
      if (kept.length > 0) yield this.encode(kept);
    }
  }

  /** The rows that were met since the last call. */
  takeChanges(): string {
    return this.encode(this.touched.splice(0));
  }

  private encode(places: number[]): string {
    const bytes = Buffer.allocUnsafe(places.length * ROW_BYTES);
    places.forEach((at, i) => this.rows.copy(bytes, i * ROW_BYTES, at, at + ROW_BYTES));
    return bytes.toString("base64");
  }

  /** The byte offset of the row for the digest at `identity[from]`. Adds the row if there is none. */
  private rowFor(identity: Buffer, from: number): number {
    if ((this.size + 1) * ROW_BYTES > this.rows.length) this.grow();
    const slot = this.slotFor(identity, from);
    if (this.slots[slot] === 0) {
      identity.copy(this.rows, this.size * ROW_BYTES, from, from + VERSION);
      this.slots[slot] = ++this.size;
    }
    return (this.slots[slot]! - 1) * ROW_BYTES;
  }

  private slotFor(identity: Buffer, from: number): number {
    const { slots, rows } = this;
    for (let slot = identity.readUInt32LE(from) % slots.length; ; slot = (slot + 1) % slots.length) {
      const at = (slots[slot]! - 1) * ROW_BYTES;
      if (at < 0) return slot;
      const same = (offset: number): boolean => rows.readInt32LE(at + offset) === identity.readInt32LE(from + offset);
      if (same(0) && same(4) && same(8)) return slot;
    }
  }

  private grow(): void {
    const rows = Buffer.alloc(2 * this.rows.length);
    this.rows.copy(rows);
    this.rows = rows;
    this.slots = new Uint32Array(2 * this.slots.length);
    for (let row = 0; row < this.size; row++) this.slots[this.slotFor(rows, row * ROW_BYTES)] = row + 1;
  }
}
