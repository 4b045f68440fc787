import { copyInto, returnChunk } from "../../lib/chunks.js";
import type { Input } from "../read-context.js";

/** Reads one range of a file in order, through a window that holds the next bytes. */
export class RangeReader {
  /** The bytes that have been fetched and not yet read. */
  ahead: Buffer;
  /** Where in the file `ahead` ends. */
  private fetched: number;

  /** `window` must already hold the range's first bytes. */
  constructor(
    private readonly input: Input,
    start: number,
    private readonly end: number,
    private window: Buffer,
  ) {
    this.ahead = window;
    this.fetched = start + window.length;
  }

  get bytesLeft(): number {
    return this.ahead.length + this.end - this.fetched;
  }

  skip(length: number): void {
    this.fetched += Math.max(0, length - this.ahead.length);
    this.ahead = this.ahead.subarray(length);
  }

  /** Makes `ahead` longer, unless it already reaches the range's end. */
  async fetchMore(): Promise<void> {
    const kept = this.ahead;
    if (kept.length === this.window.length) this.window = Buffer.allocUnsafeSlow(2 * kept.length + 1024);
    this.window.set(kept);
    await this.fetch(Buffer.alloc(0), kept.length);
  }

  /** Reads as many bytes as `target` holds. */
  async readInto(target: Buffer): Promise<void> {
    const copied = copyInto(target, 0, this.ahead);
    this.skip(copied);
    if (copied < target.length) await this.fetch(target.subarray(copied), 0);
  }

  /** With one request, fills `target` and then the window after its first `kept` bytes. */
  private async fetch(target: Buffer, kept: number): Promise<void> {
    const room = Math.min(this.window.length - kept, this.end - this.fetched - target.length);
    await fetchInto(this.input, this.fetched, [target, this.window.subarray(kept, kept + room)]);
    this.fetched += target.length + room;
    this.ahead = this.window.subarray(0, kept + room);
  }
}

/** Fills each of the targets in turn, with the file's bytes from `start` on. */
export async function fetchInto(input: Input, start: number, targets: Buffer[]): Promise<void> {
  const length = targets.reduce((sum, target) => sum + target.length, 0);
  let index = 0;
  let filled = 0;
  for await (const part of input.bytes(start, start + length)) {
    for (let at = 0; at < part.length;) {
      const copied = copyInto(targets[index]!, filled, part.subarray(at));
      at += copied;
      filled += copied;
      if (filled < targets[index]!.length) continue;
      index++;
      filled = 0;
    }
    returnChunk(part);
  }
}
