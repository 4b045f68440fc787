import { LIMITS, MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { OutputBuffer } from "../workers/output-buffer.js";

/** A large reply without its bulk: the part in which totals, links and errors are looked up. */
export interface Abridged {
  bytes: Buffer;
  /** How many elements the list at each path has lost. */
  omitted: Map<string, number>;
}

/** A list keeps at least this many elements, and an object this many keys. */
export const MIN_ELEMENTS = 4;
export const MIN_KEYS = 1000;

/** After this many long lists, the further ones keep less, by `TIGHTENING`. */
const FULL_LISTS = 4;
const TIGHTENING = 64;

/** The output of a format's abridger. */
export class Abridgement {
  private readonly out = new OutputBuffer();
  private readonly omitted = new Map<string, number>();

  static tooLarge(): HarvesterError {
    const message = `a value that must be read whole is larger than the limit of ${LIMITS.recordBytes / MIB} MiB`;
    const hint = "Ask for smaller replies, or name a smaller part in records_path or value_path.";
    return new HarvesterError("RECORD_TOO_LARGE", message, hint);
  }

  get length(): number {
    return this.out.length;
  }

  /** How many bytes a list, an object or a text may keep. */
  get allowance(): number {
    const full = LIMITS.replyListBytes;
    return this.length < FULL_LISTS * full ? full : Math.ceil(full / TIGHTENING);
  }

  write(text: Buffer | string): void {
    if (this.length > LIMITS.recordBytes + FULL_LISTS * LIMITS.replyListBytes) throw Abridgement.tooLarge();
    if (typeof text === "string") this.out.write(text);
    else this.out.append(text, 0, text.length);
  }

  cutTo(length: number): void {
    this.out.length = length;
  }

  omit(path: string, count: number): void {
    this.omitted.set(path, (this.omitted.get(path) ?? 0) + count);
  }

  result(): Abridged {
    return { bytes: this.out.contents(), omitted: this.omitted };
  }
}
