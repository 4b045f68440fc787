import { hash } from "node:crypto";

// A row: 12 bytes of identity, 8 of version, 8 for the mark, and 4 for the number of the walk that last met it.
const [VERSION, MARK, WALK, ROW_BYTES] = [12, 20, 28, 32];
const ROWS_A_LINE = 8192;

const scratch = Buffer.alloc(32);

/** Good until the next call. A fresh buffer for each digest would cost more than the hashing. */
function digestOf(text: string): Buffer {
  scratch.write(hash("sha256", text, "binary"), "latin1");
  return scratch;
}

/** `met` means in this walk. */
interface Sighting {
  wasMet: boolean;
  isKnown: boolean;
}

/** Which records have been stored, by digest, at about 50 bytes each. A `Map` takes four times that, and ends at 16 million. */
export class Ledger {
  private rows = Buffer.alloc(64 * ROW_BYTES);
  /** Open addressing. A slot holds a row's number plus one. */
  private slots = new Uint32Array(128);
  private size = 0;
  private touched: number[] = [];

  constructor(private readonly walk: number) {}

  /** Enters a record, unless this walk has done so, and says what was known of it. `mark` is for `lines` to choose by. */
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

  /** Takes in what `lines` or `takeChanges` gave. */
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

  /** Where the row of the identity at `from` starts. It is added if it is new. */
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
    [this.rows, this.slots] = [rows, new Uint32Array(2 * this.slots.length)];
    for (let row = 0; row < this.size; row++) this.slots[this.slotFor(rows, row * ROW_BYTES)] = row + 1;
  }
}
