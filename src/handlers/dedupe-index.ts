import { hash } from "node:crypto";

// Row layout: 12 bytes of identity digest, 8 of version digest, 8 for the mark (the cursor as a number), and 4 for the
// number of the pagination pass that last saw the record. All numbers are little-endian.
const VERSION = 12;
const MARK = 20;
const WALK = 28;
const ROW_BYTES = 32;
const ROWS_A_LINE = 8192;
/** The index uses the start of a SHA-256 digest, as this many 32-bit words. */
export const DIGEST_WORDS = 3;

/** The second half of the version in a row that stands for no stored record, such as a parent's under `explode`. */
const AUXILIARY = -1;

const scratch = new Int32Array(2 * DIGEST_WORDS);

export function writeDigest(content: string | Buffer, words: Int32Array, target: number): void {
  // One character for each byte. A buffer for each digest would cost more than the hashing.
  const digest = hash("sha256", content, "binary");
  for (let i = 0; i < DIGEST_WORDS; i++) {
    const low = digest.charCodeAt(4 * i) | (digest.charCodeAt(4 * i + 1) << 8);
    words[target + i] = low | (digest.charCodeAt(4 * i + 2) << 16) | (digest.charCodeAt(4 * i + 3) << 24);
  }
}

function viewOf({ buffer, byteOffset, length }: Buffer): DataView {
  return new DataView(buffer, byteOffset, length);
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
  private view = viewOf(this.rows);
  /**
   * Open addressing. A slot's low bits, as many as number the slots, hold a row's number plus one. Its other bits are
   * those of the digest's first word, so that a search seldom reads a row in vain.
   */
  private slots = new Int32Array(128);
  private size = 0;
  /** Keeps the compiler from dropping the reads of `prefetch`. */
  prefetched = 0;
  private touched: number[] = [];

  constructor(private readonly walk: number) {}

  /**
   * Indexes a record, unless this pass already has, and returns what was known of it before. `lines` filters rows by
   * `mark`.
   */
  meet(identity: string, version: string, mark: number): Sighting {
    writeDigest(identity, scratch, 0);
    if (version !== "") writeDigest(version, scratch, DIGEST_WORDS);
    return this.meetDigests(scratch, 0, version === "" ? undefined : DIGEST_WORDS, mark);
  }

  /** Like `meet`, for a row that `count` leaves out. */
  meetAuxiliary(identity: string, version: string, mark: number): Sighting {
    writeDigest(identity, scratch, 0);
    writeDigest(version, scratch, DIGEST_WORDS);
    scratch[DIGEST_WORDS + 1] = AUXILIARY;
    return this.meetDigests(scratch, 0, DIGEST_WORDS, mark);
  }

  /** Like `meet`, for the digests that start at these places in `words`. */
  meetDigests(words: Int32Array, identity: number, version: number | undefined, mark: number): Sighting {
    const size = this.size;
    const at = this.rowFor(words[identity]!, words[identity + 1]!, words[identity + 2]!);
    const { view } = this;
    const low = version === undefined ? 0 : words[version]!;
    const high = version === undefined ? 0 : words[version + 1]!;
    const existed = this.size === size;
    const sighting = {
      wasMet: existed && view.getUint32(at + WALK, true) === this.walk,
      isKnown: existed && view.getInt32(at + VERSION, true) === low && view.getInt32(at + VERSION + 4, true) === high,
    };
    if (sighting.wasMet) return sighting;
    view.setInt32(at + VERSION, low, true);
    view.setInt32(at + VERSION + 4, high, true);
    view.setFloat64(at + MARK, mark, true);
    view.setUint32(at + WALK, this.walk, true);
    this.touched.push(at);
    return sighting;
  }

  wasMet(words: Int32Array, identity: number): boolean {
    const at = this.rowIn(this.slotFor(words[identity]!, words[identity + 1]!, words[identity + 2]!));
    return at >= 0 && this.view.getUint32(at + WALK, true) === this.walk;
  }

  /**
   * Reads the slot of a digest that will soon be met. In a tight loop the processor waits for many such reads at once,
   * where `meet` waits for each in turn.
   */
  prefetch(words: Int32Array, identity: number): void {
    this.prefetched ^= this.slots[words[identity]! & (this.slots.length - 1)]!;
  }

  /** Loads rows that `lines` or `takeChanges` encoded. */
  load(line: string): void {
    const loaded = viewOf(Buffer.from(line, "base64"));
    const wordAt = (at: number): number => loaded.getInt32(at, true);
    for (let from = 0; from < loaded.byteLength; from += ROW_BYTES) {
      const at = this.rowFor(wordAt(from), wordAt(from + 4), wordAt(from + 8));
      copyRow(loaded, from, this.view, at);
    }
  }

  *lines(keeps: (mark: number, wasMet: boolean) => boolean): Generator<string> {
    for (let first = 0; first < this.size; first += ROWS_A_LINE) {
      const end = Math.min(first + ROWS_A_LINE, this.size) * ROW_BYTES;
      const kept: number[] = [];
      for (let at = first * ROW_BYTES; at < end; at += ROW_BYTES) {
        const wasMet = this.view.getUint32(at + WALK, true) === this.walk;
        if (keeps(this.view.getFloat64(at + MARK, true), wasMet)) kept.push(at);
      }
      if (kept.length > 0) yield this.encode(kept);
    }
  }

  count(counts: (mark: number) => boolean): number {
    let count = 0;
    for (let at = 0; at < this.size * ROW_BYTES; at += ROW_BYTES) {
      const isRecord = this.view.getInt32(at + VERSION + 4, true) !== AUXILIARY;
      if (isRecord && counts(this.view.getFloat64(at + MARK, true))) count++;
    }
    return count;
  }

  /** The rows that were met since the last call. */
  *takeChanges(): Generator<string> {
    const places = this.touched.splice(0);
    for (let first = 0; first < places.length; first += ROWS_A_LINE)
      yield this.encode(places.slice(first, first + ROWS_A_LINE));
  }

  private encode(places: number[]): string {
    const bytes = Buffer.allocUnsafe(places.length * ROW_BYTES);
    const target = viewOf(bytes);
    for (let i = 0; i < places.length; i++) copyRow(this.view, places[i]!, target, i * ROW_BYTES);
    return bytes.toString("base64");
  }

  /** The byte offset of the row for the identity digest with these three words. Adds the row if there is none. */
  private rowFor(first: number, second: number, third: number): number {
    if ((this.size + 1) * ROW_BYTES > this.rows.length) this.grow();
    const slot = this.slotFor(first, second, third);
    if (this.slots[slot] === 0) {
      const at = this.size * ROW_BYTES;
      this.view.setInt32(at, first, true);
      this.view.setInt32(at + 4, second, true);
      this.view.setInt32(at + 8, third, true);
      this.slots[slot] = (first & ~(this.slots.length - 1)) | ++this.size;
    }
    return this.rowIn(slot);
  }

  /** The digest's slot, or the empty one in which it belongs. */
  private slotFor(first: number, second: number, third: number): number {
    const { slots, view } = this;
    const mask = slots.length - 1;
    for (let slot = first & mask; ; slot = (slot + 1) & mask) {
      if (slots[slot] === 0) return slot;
      if (((slots[slot]! ^ first) & ~mask) !== 0) continue;
      const at = this.rowIn(slot);
      const startsAlike = view.getInt32(at, true) === first && view.getInt32(at + 4, true) === second;
      if (startsAlike && view.getInt32(at + 8, true) === third) return slot;
    }
  }

  /** The byte offset of a slot's row. Negative for an empty slot. */
  private rowIn(slot: number): number {
    return ((this.slots[slot]! & (this.slots.length - 1)) - 1) * ROW_BYTES;
  }

  private grow(): void {
    const rows = Buffer.alloc(2 * this.rows.length);
    this.rows.copy(rows);
    const view = viewOf(rows);
    const slots = new Int32Array(2 * this.slots.length);
    const mask = slots.length - 1;
    for (let row = 0; row < this.size; row++) {
      const first = view.getInt32(row * ROW_BYTES, true);
      let slot = first & mask;
      while (slots[slot] !== 0) slot = (slot + 1) & mask;
      slots[slot] = (first & ~mask) | (row + 1);
    }
    this.rows = rows;
    this.view = view;
    this.slots = slots;
  }
}

/** For so few bytes, this is quicker than `Buffer.copy`. */
function copyRow(source: DataView, from: number, target: DataView, to: number): void {
  for (let i = 0; i < ROW_BYTES; i += 4) target.setInt32(to + i, source.getInt32(from + i, true), true);
}
