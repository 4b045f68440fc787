import { buffer } from "node:stream/consumers";
import type { FileRange } from "../ranges.js";
import { type FoundEncoding, type StoredText, type Text, type TextPlace, UTF8 } from "../text.js";
import { MAX_WINDOW_BYTES } from "./text-job.js";

/** A place between two records. `state` is what the records before it leave for reading the next. */
export interface Edge<State> {
  /** In the file, and not in its decoded text. */
  offset: number;
  line: number;
  state: State;
}

/** `FileRange.given` for text. */
export interface TextOrder<State, Types> {
  /** Without it, the task guesses where its first record starts, and calls that line 1. */
  start?: Edge<State>;
  /** Set if the file's head or an earlier range has shown it. */
  encoding?: FoundEncoding;
  /** Set once the whole file's types are known. */
  types?: Types;
}

/** `ReadContext.rangeFindings` for text. */
export interface TextFindings<State> {
  start: Edge<State>;
  /** The range has the records that start before this offset. It is where the next range guesses its start. */
  stop: number;
  end: Edge<State>;
  encoding?: FoundEncoding;
  /** Whether the reason of a reject names a line, which is right only if `start.line` was. */
  namesLines?: boolean;
}

/** How a format guesses where a record starts in the middle of a file. */
export interface EdgeGuesser<State> {
  /** As `Strategy.cut`. */
  cut: (window: Buffer, from: number) => number;
  /** `before` is some of the bytes before the record. */
  stateAfter(before: Buffer): State;
}

const GUESS_BYTES = 64 * 1024;
/** The text after a range is fetched in pieces, of which the first is nearly always enough. */
const TAIL_BYTES = 1280 * 1024;

/** A task's part of a text file: the records from `start` on that start before `stop`. */
export class TextRange<State> {
  /** The place of `start` in `text`. */
  readonly place: TextPlace;
  /** Can be read once, from `place`. */
  readonly text: Text;
  /** `stop` as an offset in `text`, once the reading has come that far. */
  private textStop = Infinity;
  /** The text that has been read after `stop`. */
  private readonly tail: Buffer[] = [];

  private constructor(
    whole: Text,
    private readonly stored: StoredText,
    readonly start: Edge<State>,
    private readonly stop: number,
  ) {
    this.place = { offset: start.offset, line: start.line };
    this.text = { ...whole, size: stop - start.offset, chunks: () => this.chunks(), stop: () => this.textStop };
  }

  static async open<State>(text: Text, range: FileRange, guesser: EdgeGuesser<State>): Promise<TextRange<State>> {
    const stored = text.stored!;
    const given = range.given as TextOrder<State, unknown> | undefined;
    if (given?.encoding) stored.adopt(given.encoding);
    const [start, stop] = await Promise.all([
      given?.start ?? guessEdge(stored, range.start, guesser),
      guessEdge(stored, range.end, guesser),
    ]);
    return new TextRange(text, stored, start, stop.offset);
  }

  get isEmpty(): boolean {
    return this.start.offset >= this.stop;
  }

  /** `place` is the place in `text` after the last record. */
  findings(place: TextPlace, state: State): TextFindings<State> {
    const { start, stop, stored } = this;
    const end = { offset: this.isEmpty ? start.offset : this.fileOffsetOf(place), line: place.line, state };
    return { start, stop, end, encoding: stored.found() };
  }

  private fileOffsetOf({ offset }: TextPlace): number {
    // Without a stop the text was read to its end.
    if (this.textStop === Infinity) return this.stop;
    return this.stop + storedLength(this.stored, Buffer.concat(this.tail, offset - this.textStop));
  }

  private async *chunks(): AsyncGenerator<Buffer> {
    const { stored, start, stop } = this;
    let offset = start.offset;
    for await (const chunk of stored.decode(stored.file.bytes(start.offset, stop), start.offset)) {
      offset += chunk.length;
      yield chunk;
    }
    if (stop === stored.file.size) return;
    this.textStop = offset;
    for await (const chunk of stored.decode(this.bytesAfterStop(), stop)) {
      // A chunk's memory may be used again.
      this.tail.push(Buffer.from(chunk));
      yield chunk;
    }
  }

  private async *bytesAfterStop(): AsyncGenerator<Buffer> {
    const { file } = this.stored;
    for (let at = this.stop; at < file.size; at += TAIL_BYTES)
      yield* file.bytes(at, Math.min(file.size, at + TAIL_BYTES));
  }
}

/** How many bytes some text has in its file, which is in UTF-8 or in a single-byte code page. */
export function storedLength(stored: StoredText, text: Buffer): number {
  return UTF8.test(stored.found()?.encoding ?? "utf-8") ? text.length : text.toString().length;
}

/** Two neighbours make the same guess for the edge between them, so nobody else has to read those bytes. */
async function guessEdge<State>({ file }: StoredText, near: number, guesser: EdgeGuesser<State>): Promise<Edge<State>> {
  const start = Math.max(0, near - "\r\n\r\n".length);
  for (let length = GUESS_BYTES; ; length *= 4) {
    const end = Math.min(file.size, near + length);
    const window = await buffer(file.bytes(start, end));
    const at = guesser.cut(window, near - start);
    // A line this long fails the task that it starts in.
    const isTooLong = length >= MAX_WINDOW_BYTES;
    if (at < window.length || end === file.size || isTooLong)
      return { offset: start + at, line: 1, state: guesser.stateAfter(window.subarray(0, at)) };
  }
}
