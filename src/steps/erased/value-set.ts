import type { Respelling, ValueDigest } from "../../schema/stored/erasures.js";
import { readingsOf } from "./readings.js";
import { respelled } from "./respellings.js";
import { isWholeToken, isWordEdge } from "./tokens.js";

export type DigestOf = (text: string) => string;

export interface Span {
  start: number;
  end: number;
}

/** A value of at least this length seldom means anything else where it turns up outside its field. */
export const LONG_VALUE = 8;

const MULTIPLIER = 0x01000193;
const FILTER_BITS = 20;
/** For more values, one search for each takes longer than one pass for all. */
const MAX_SOUGHT_PLAIN = 16;

export function valueDigestOf(value: string, digestOf: DigestOf): ValueDigest {
  return [digestOf(value), value.length, hintOf(value)];
}

/** A polynomial hash, so that the hash of any part of a text follows from those of its prefixes. */
function hintOf(text: string): number {
  let hint = 0;
  for (let i = 0; i < text.length; i++) hint = (Math.imul(hint, MULTIPLIER) + text.charCodeAt(i)) | 0;
  return hint;
}

function filterBitOf(hint: number): number {
  return Math.imul(hint, 0x9e3779b1) >>> (32 - FILTER_BITS);
}

/** Finds values of which only the digests are known. The time that it takes does not grow with their number. */
export class ValueSet {
  private readonly digests: Set<string>;
  private readonly hints: Set<number>;
  /** A bit for each hint, which is quicker to look up than the set. */
  private readonly filter = new Uint8Array(2 ** FILTER_BITS / 8);
  /** The values' lengths, ascending, each with `MULTIPLIER` to that power. */
  private readonly lengths: { length: number; power: number }[];

  /**
   * `plain` are the values themselves. While an erase has them, it can pass over most text far sooner. A text also
   * counts if one of the lists in `respellings` turns it into a value.
   */
  constructor(
    values: ValueDigest[],
    private readonly digestOf: DigestOf,
    private readonly plain?: string[],
    private readonly respellings: Respelling[][] = [],
  ) {
    this.digests = new Set(values.map(([digest]) => digest));
    this.hints = new Set(values.map(([, , hint]) => hint));
    for (const hint of this.hints) this.filter[filterBitOf(hint) >>> 3]! |= 1 << (filterBitOf(hint) & 7);
    const lengths = [...new Set(values.map(([, length]) => length))].sort((a, b) => a - b);
    this.lengths = lengths.map((length) => ({ length, power: hintOf(`\x01${"\0".repeat(length)}`) }));
  }

  get longest(): number {
    return this.lengths.at(-1)?.length ?? 0;
  }

  /** Whether the text is one of the values. */
  has(text: string): boolean {
    return this.hasExactly(text) || this.respellings.some((list) => this.hasExactly(respelled(text, list)));
  }

  /** Whether the text holds a value as a whole token, also behind the escapes of JSON, CSV, XML or a URL. */
  isIn(text: string, minLength = 1): boolean {
    if (minLength > this.longest) return false;
    for (const reading of readingsOf(text)) {
      for (const spelling of new Set([reading, ...this.respellings.map((list) => respelled(reading, list))]))
        if (this.spansIn(spelling, minLength).some((span) => isWholeToken(spelling, span))) return true;
    }
    return false;
  }

  /** Where values stand in the text as it is, other than in the middle of a word. In the order of their ends. */
  spansIn(text: string, minLength = 1): Span[] {
    const lengths = this.lengths.filter(({ length }) => length >= minLength && length <= text.length);
    const spans: Span[] = [];
    const { plain } = this;
    const isAbsent = plain && plain.length <= MAX_SOUGHT_PLAIN && !plain.some((value) => text.includes(value));
    if (lengths.length === 0 || isAbsent) return spans;
    // The hashes of the latest prefixes, in a ring that is longer than any value.
    const ring = new Int32Array(2 ** (32 - Math.clz32(lengths.at(-1)!.length)));
    const mask = ring.length - 1;
    let prefix = 0;
    for (let end = 1; end <= text.length; end++) {
      prefix = (Math.imul(prefix, MULTIPLIER) + text.charCodeAt(end - 1)) | 0;
      ring[end & mask] = prefix;
      if (!isWordEdge(text, end)) continue;
      for (let i = 0; i < lengths.length; i++) {
        const { length, power } = lengths[i]!;
        const start = end - length;
        if (start < 0) break;
        if (!this.mayHave((prefix - Math.imul(ring[start & mask]!, power)) | 0)) continue;
        if (isWordEdge(text, start) && this.hasExactly(text.slice(start, end))) spans.push({ start, end });
      }
    }
    return spans;
  }

  private hasExactly(text: string): boolean {
    return this.mayHave(hintOf(text)) && this.digests.has(this.digestOf(text));
  }

  private mayHave(hint: number): boolean {
    const bit = filterBitOf(hint);
    return (this.filter[bit >>> 3]! & (1 << (bit & 7))) !== 0 && this.hints.has(hint);
  }
}
