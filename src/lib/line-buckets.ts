import type { FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { MIB } from "./limits.js";
import { HarvesterError, messageOf } from "./problem.js";
import { openScratchFile } from "./scratch-file.js";

const HELD_CHARACTERS = 8 * MIB;

interface Bucket {
  /** For each of its pieces in the file: where it starts, and its length. */
  pieces: number[];
  held: string[];
}

/** Sorts lines of text into numbered buckets. What does not fit in a few megabytes goes into a scratch file. */
export class LineBuckets {
  private readonly buckets = new Map<number, Bucket>();
  private heldCharacters = 0;
  private file?: FileHandle;
  private fileBytes = 0;

  /** In ascending order. */
  get numbers(): number[] {
    return [...this.buckets.keys()].sort((a, b) => a - b);
  }

  /** `line` has no line end. */
  add(number: number, line: string): void {
    let bucket = this.buckets.get(number);
    if (!bucket) {
      bucket = { pieces: [], held: [] };
      this.buckets.set(number, bucket);
    }
    bucket.held.push(line);
    this.heldCharacters += line.length;
  }

  /** To be called after every few thousand lines. */
  async spillIfFull(): Promise<void> {
    if (this.heldCharacters < HELD_CHARACTERS) return;
    const pieces: Buffer[] = [];
    for (const bucket of this.buckets.values()) {
      if (bucket.held.length === 0) continue;
      const piece = Buffer.from(bucket.held.join("\n"));
      pieces.push(piece);
      bucket.pieces.push(this.fileBytes, piece.length);
      bucket.held = [];
      this.fileBytes += piece.length;
    }
    this.heldCharacters = 0;
    try {
      this.file ??= await openScratchFile();
      await this.file.appendFile(Buffer.concat(pieces));
    } catch (error) {
      const message = `${tmpdir()} cannot hold what is being sorted: ${messageOf(error)}`;
      throw new HarvesterError("BUFFER_FAILED", message, "Make room there, or set TMPDIR to a folder that has some.");
    }
  }

  /** A bucket's lines in the order in which they were added, some at a time. */
  async *linesOf(number: number): AsyncGenerator<string[]> {
    const { pieces, held } = this.buckets.get(number)!;
    for (let i = 0; i < pieces.length; i += 2) {
      const piece = Buffer.allocUnsafe(pieces[i + 1]!);
      await this.file!.read(piece, 0, piece.length, pieces[i]);
      yield piece.toString().split("\n");
    }
    yield held;
  }

  async close(): Promise<void> {
    await this.file?.close();
  }
}
