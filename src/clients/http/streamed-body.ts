import { pipeline, type Readable, type Transform } from "node:stream";
import { MIB } from "../../lib/limits.js";
import type { HttpReply } from "./message.js";

/** A reply whose body is still to come. Its owner must read `body` to its end, or close it. */
export type StreamedReply = HttpReply<StreamedBody>;

export interface StreamOptions {
  /** For a body with a `Content-Encoding`. */
  unpacker?: (options: { chunkSize: number }) => Transform;
  /** Whether a length, chunked coding or packing tells the body's end from a broken connection. */
  showsItsEnd: boolean;
  /** Runs one wait for the server, and turns its failure or time-out into an `HttpError`. */
  awaiting: <T>(waiting: Promise<T>) => Promise<T>;
  onClose: () => void;
}

const MAX_MESSAGE_BYTES = 64 * 1024;

/** A body that is read once, as it comes. The time that its reader takes does not count against the server. */
export class StreamedBody {
  /** The start of the body once `hold` has read it, or all of a short body after `peek`. */
  bytes?: Buffer;
  isClosed = false;
  readonly isPacked: boolean;
  readonly showsItsEnd: boolean;
  private readonly unread = this.receive();
  private readonly peeked: Buffer[] = [];

  constructor(
    private readonly stream: Readable,
    private readonly options: StreamOptions,
  ) {
    this.isPacked = options.unpacker !== undefined;
    this.showsItsEnd = options.showsItsEnd;
    // A failure before the first read reaches the reader through the stream's state.
    stream.on("error", () => undefined);
  }

  async *chunks(): AsyncGenerator<Buffer> {
    try {
      yield* this.peeked.splice(0);
      yield* this.unread;
    } finally {
      await this.close();
    }
  }

  /** Reads a short body into `bytes`. `chunks` still gives the whole body, whatever its size. */
  async peek(): Promise<void> {
    for (let size = 0; size <= MAX_MESSAGE_BYTES;) {
      const next = await this.unread.next();
      if (next.done) return void (this.bytes = Buffer.concat(this.peeked));
      this.peeked.push(next.value);
      size += next.value.length;
    }
  }

  private async *receive(): AsyncGenerator<Buffer, void> {
    const { unpacker, awaiting } = this.options;
    // A failure reaches the loop through the stream, so the callback has nothing to do.
    const source = unpacker ? pipeline(this.stream, unpacker({ chunkSize: MIB / 4 }), () => undefined) : this.stream;
    const chunks = source[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
    try {
      for (;;) {
        const { value } = await awaiting(chunks.next());
        if (!value) return;
        yield value;
      }
    } finally {
      source.destroy();
    }
  }

  /** Reads a short body, such as an error's message, into `bytes`. */
  async hold(): Promise<void> {
    let held = Buffer.alloc(0);
    for await (const chunk of this.chunks()) {
      held = Buffer.concat([held, chunk]);
      if (held.length > MAX_MESSAGE_BYTES) break;
    }
    this.bytes = held;
  }

  close(): Promise<void> {
    this.isClosed = true;
    this.stream.destroy();
    this.options.onClose();
    return Promise.resolve();
  }
}
