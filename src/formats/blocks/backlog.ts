import { copyInto, returnChunk } from "../../lib/chunks.js";

/** Buffers the input text from the start of the first unfinished block. */
export class Backlog {
  private readonly chunks: Buffer[] = [];
  private readonly iterator: AsyncGenerator<Buffer>;
  private end: number;
  private ended = false;

  constructor(
    source: AsyncIterable<Buffer> | Iterable<Buffer>,
    private start: number,
  ) {
    this.iterator = (async function* () {
      yield* source;
    })();
    this.end = start;
  }

  /** Reads on until `wanted` bytes from `offset` are here, and says how many there are. */
  async reach(offset: number, wanted: number): Promise<{ length: number; atEnd: boolean }> {
    while (!this.ended && this.end <= offset + wanted) {
      const next = await this.iterator.next();
      if (next.done) this.ended = true;
      else this.chunks.push(next.value);
      this.end += next.done ? 0 : next.value.length;
    }
    return { length: Math.min(wanted, this.end - offset), atEnd: this.end <= offset + wanted };
  }

  copy(offset: number, length: number, target: Buffer): void {
    let at = this.start - offset;
    for (const chunk of this.chunks) {
      if (at + chunk.length > 0 && at < length)
        copyInto(target, Math.max(0, at), chunk.subarray(Math.max(0, -at), length - at));
      at += chunk.length;
    }
  }

  dropBefore(offset: number): void {
    for (let first; (first = this.chunks[0]) && this.start + first.length <= offset; this.chunks.shift()) {
      this.start += first.length;
      returnChunk(first);
    }
  }

  async close(): Promise<void> {
    await this.iterator.return(undefined);
  }
}
