import type { Position, Reject } from "../../schema/reject.js";
import { LF } from "../ascii.js";
import type { Block } from "../reading.js";
import { copyCompact } from "./scanner.js";

/** Gathers checked JSON values into a block, without making strings of them. */
export class RecordSink {
  /** The line being read, in JSON Lines. */
  line?: number;
  private seen = 0;
  private bytes = Buffer.alloc(0);
  private length = 0;
  private ends: number[] = [];
  private places: number[] = [];
  private rejects: Reject[] = [];

  add(source: Buffer, start: number, end: number, spaced: boolean): void {
    const needed = this.length + end - start + 1;
    if (needed > this.bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(2 * needed, Math.min(source.length + 1, 1 << 21)));
      this.bytes.copy(grown, 0, 0, this.length);
      this.bytes = grown;
    }
    this.length = spaced
      ? copyCompact(source, start, end, this.bytes, this.length)
      : this.length + source.copy(this.bytes, this.length, start, end);
    this.ends.push(this.length);
    this.bytes[this.length++] = LF;
    this.places.push(this.line ?? ++this.seen);
  }

  reject(raw: string, reason: string): void {
    // The text is not a record, so no config could make it pass.
    this.rejects.push({ position: this.positionOf(this.line ?? ++this.seen), reason, raw, retryable: false });
  }

  take(): Block {
    const { ends, places, rejects } = this;
    const lines = this.bytes.subarray(0, this.length);
    [this.bytes, this.length, this.ends, this.places, this.rejects] = [Buffer.alloc(0), 0, [], [], []];
    return {
      lines,
      count: ends.length,
      rejects,
      origin: (index) => ({
        position: this.positionOf(places[index]!),
        raw: lines.toString("utf8", (ends[index - 1] ?? -1) + 1, ends[index]),
      }),
    };
  }

  private positionOf(place: number): Position {
    return this.line === undefined ? { record: place } : { line: place };
  }
}
