import { copyInto } from "../lib/chunks.js";

/** A growable byte buffer that is reused from block to block. */
export class OutputBuffer {
  length = 0;
  bytes: Buffer;
  view: DataView;

  constructor(memory: ArrayBufferLike = new ArrayBuffer(0)) {
    this.bytes = Buffer.from(memory);
    this.view = new DataView(memory);
  }

  /** What has been written, in the same memory. */
  contents(): Buffer {
    return this.bytes.subarray(0, this.length);
  }

  /** Makes room for this many more bytes. Memory that is never written costs nothing, so it errs on the large side. */
  reserve(more: number): void {
    if (this.length + more <= this.bytes.length) return;
    const memory = allocate(Math.ceil(1.5 * (this.length + more)), this.bytes.buffer instanceof SharedArrayBuffer);
    const grown = Buffer.from(memory);
    copyInto(grown, 0, this.contents());
    this.bytes = grown;
    this.view = new DataView(memory);
  }

  append(source: Buffer, start: number, end: number): void {
    this.reserve(end - start);
    this.length += copyInto(this.bytes, this.length, source.subarray(start, end));
  }

  add(source: Buffer): void {
    this.append(source, 0, source.length);
  }

  write(text: string): void {
    this.reserve(3 * text.length);
    this.length += this.bytes.write(text, this.length);
  }
}

export function allocate(size: number, shared: boolean): ArrayBufferLike {
  return shared ? new SharedArrayBuffer(size) : new ArrayBuffer(size);
}

/**
 * Strings laid out to be copied eight bytes at a time, as doubles. Valid UTF-8 never forms a NaN, whose bits a copy
 * might not preserve.
 */
export class Snippets {
  readonly words: Float64Array;
  readonly starts: Int32Array;
  readonly lengths: Int32Array;

  constructor(texts: string[]) {
    this.lengths = Int32Array.from(texts, (text) => Buffer.byteLength(text));
    this.starts = new Int32Array(texts.length);
    let words = 0;
    this.lengths.forEach((length, index) => {
      this.starts[index] = words;
      words += Math.ceil(length / 8);
    });
    this.words = new Float64Array(words);
    const bytes = Buffer.from(this.words.buffer);
    texts.forEach((text, index) => bytes.write(text, 8 * this.starts[index]!));
  }

  /** Returns where the text ends. Up to seven bytes after that are overwritten too. */
  copy(index: number, view: DataView, at: number): number {
    const end = at + this.lengths[index]!;
    for (let word = this.starts[index]!, to = at; to < end; to += 8) view.setFloat64(to, this.words[word++]!, true);
    return end;
  }
}
