import { createHash } from "node:crypto";
import type { FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { setImmediate } from "node:timers/promises";
import { CHUNK_BYTES, takeChunk } from "../../lib/chunks.js";
import { LIMITS, MIB } from "../../lib/limits.js";
import { codeOf, messageOf } from "../../lib/problem.js";
import { openScratchFile } from "../../lib/scratch-file.js";
import { HttpError, type HttpReply } from "./message.js";

/** A reply of any size. Its owner must call `release`. */
export interface SpooledReply extends HttpReply<ReplyBody> {
  /** Set when secrets were hidden in `body`: the bytes as they came. Only for finding the next page. */
  unredactedBody?: ReplyBody;
}

export async function release({ body, unredactedBody }: SpooledReply): Promise<void> {
  await body.close();
  await unredactedBody?.close();
}

/**
 * A reply's bytes, which can be read many times. A small body is held in memory, and a large one in a scratch file.
 * What the disk refuses stays in memory, up to a limit.
 */
export class ReplyBody {
  size = 0;
  private file?: FileHandle;
  private fileBytes = 0;
  /** The bytes that follow those in the file. */
  private held: Buffer[] = [];
  private diskFault?: string;

  private constructor(private readonly memoryBytes: number) {}

  /** Takes all chunks, whose memory must not be reused. A body of more than `memoryBytes` is large. */
  static async from(
    chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
    memoryBytes: number = LIMITS.replyInMemoryBytes,
  ): Promise<ReplyBody> {
    const body = new ReplyBody(memoryBytes);
    try {
      for await (const chunk of chunks) {
        body.held.push(chunk);
        body.size += chunk.length;
        if (body.size - body.fileBytes > memoryBytes) await body.spill();
      }
    } catch (error) {
      await body.close();
      throw error;
    }
    return body;
  }

  /** All bytes. Undefined for a large body. */
  get bytes(): Buffer | undefined {
    if (this.size > this.memoryBytes) return undefined;
    if (this.held.length !== 1) this.held = [Buffer.concat(this.held)];
    return this.held[0];
  }

  async head(length: number): Promise<Buffer> {
    return this.bytes?.subarray(0, length) ?? this.read(0, Math.min(length, this.size));
  }

  /** Each chunk but the last has `CHUNK_BYTES`. Other work gets its turn between two chunks. */
  async *chunks(start = 0, end = this.size): AsyncGenerator<Buffer> {
    for (let at = start; at < end; at += CHUNK_BYTES) {
      if (at > start) await setImmediate();
      yield await this.read(at, Math.min(CHUNK_BYTES, end - at));
    }
  }

  async sha256(): Promise<string> {
    const hash = createHash("sha256");
    for await (const chunk of this.chunks()) hash.update(chunk);
    return hash.digest("base64url");
  }

  async close(): Promise<void> {
    await this.file?.close();
  }

  private async read(start: number, length: number): Promise<Buffer> {
    const chunk = takeChunk(length);
    const fromFile = Math.min(length, this.fileBytes - start);
    if (fromFile > 0) await this.file!.read(chunk, 0, fromFile, start);
    let at = this.fileBytes - start;
    for (const piece of this.held) {
      if (at < length && at + piece.length > 0) piece.copy(chunk, Math.max(0, at), Math.max(0, -at));
      at += piece.length;
    }
    return chunk;
  }

  private async spill(): Promise<void> {
    const heldBytes = this.size - this.fileBytes;
    if (this.diskFault !== undefined) {
      if (heldBytes > LIMITS.replyWithoutDiskBytes) throw noRoom(this.diskFault);
      return;
    }
    try {
      this.file ??= await openScratchFile();
      const { bytesWritten } = await this.file.writev(this.held, this.fileBytes);
      if (bytesWritten < heldBytes) throw new Error("it is full");
      this.fileBytes = this.size;
      this.held = [];
    } catch (error) {
      this.diskFault = codeOf(error) ?? messageOf(error);
    }
  }
}

function noRoom(diskFault: string): HttpError {
  const limit = `${LIMITS.replyWithoutDiskBytes / MIB} MiB`;
  const message = `gave a reply of more than ${limit}, and ${tmpdir()} cannot hold it: ${diskFault}`;
  return new HttpError("HTTP_REPLY_NO_ROOM", message, "Set TMPDIR to a writable folder with room for the reply.");
}
