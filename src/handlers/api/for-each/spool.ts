import type { FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { deserialize, serialize } from "node:v8";
import type { Block } from "../../../formats/read-context.js";
import { LIMITS } from "../../../lib/limits.js";
import { codeOf, HarvesterError, messageOf } from "../../../lib/problem.js";
import { openScratchFile } from "../../../lib/scratch-file.js";
import type { Origin, Reject } from "../../../schema/stored/reject.js";

interface PlainBlock {
  lines: Buffer;
  count: number;
  rejects: Reject[];
  origins: Origin[];
}

/** A block that waits in memory, or at a place in the scratch file. */
export type Spooled = { bytes: number } & ({ block: PlainBlock } | { at: number });

/** About how much memory an origin takes, beside its text. */
const ORIGIN_BYTES = 200;

/** Holds the blocks of items until it is their turn. What passes a limit of memory goes into one scratch file. */
export class Spool {
  private heldBytes = 0;
  private file?: Promise<FileHandle>;
  private fileEnd = 0;
  private blocksInFile = 0;

  constructor(private readonly keepsOrigins: boolean) {}

  get isFilling(): boolean {
    return this.blocksInFile > 0 || this.heldBytes > LIMITS.itemRecordsInMemoryBytes / 2;
  }

  /** The block's lines must not be reused. */
  async add(given: Block): Promise<Spooled> {
    const { lines, count, rejects } = given;
    const origins = this.keepsOrigins ? Array.from({ length: count }, (_, index) => given.origin(index)) : [];
    const block: PlainBlock = { lines, count, rejects, origins };
    let bytes = lines.length;
    for (const { raw } of [...origins, ...rejects]) bytes += raw.length + ORIGIN_BYTES;
    if (this.heldBytes + bytes > LIMITS.itemRecordsInMemoryBytes) return this.write(serialize(block));
    this.heldBytes += bytes;
    return { bytes, block };
  }

  /** Each block is either taken or dropped, once. */
  async take(spooled: Spooled): Promise<Block> {
    const { lines, count, rejects, origins } = "block" in spooled ? spooled.block : await this.read(spooled);
    this.drop(spooled);
    return { lines, count, rejects, origin: (index) => origins[index]! };
  }

  drop(spooled: Spooled): void {
    if ("block" in spooled) this.heldBytes -= spooled.bytes;
    else if (--this.blocksInFile === 0) this.fileEnd = 0;
  }

  async close(): Promise<void> {
    const file = await this.file?.catch(() => undefined);
    await file?.close();
  }

  private async write(bytes: Buffer): Promise<Spooled> {
    const spooled = { bytes: bytes.length, at: this.fileEnd };
    this.fileEnd += bytes.length;
    this.blocksInFile++;
    try {
      const file = await (this.file ??= openScratchFile());
      const { bytesWritten } = await file.write(bytes, 0, bytes.length, spooled.at);
      if (bytesWritten < bytes.length) throw new Error("it is full");
      return spooled;
    } catch (error) {
      this.drop(spooled);
      const message = `${tmpdir()} cannot hold the records that wait for their turn: ${codeOf(error) ?? messageOf(error)}`;
      throw new HarvesterError("API_ITEM_NO_ROOM", message, "Set TMPDIR to a writable folder with room for them.");
    }
  }

  private async read({ at, bytes }: { at: number; bytes: number }): Promise<PlainBlock> {
    const buffer = Buffer.allocUnsafe(bytes);
    await (await this.file!).read(buffer, 0, bytes, at);
    return deserialize(buffer) as PlainBlock;
  }
}
