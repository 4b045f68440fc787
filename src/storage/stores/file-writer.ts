import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { copyInto } from "../../lib/chunks.js";
import { MIB } from "../../lib/limits.js";

const DIRECT_FROM_BYTES = 4 * MIB;
const BUFFER_BYTES = 2 * MIB;
const BUFFERS = 4;
const SECTOR_BYTES = 4096;
const spareMemory: Buffer[][] = [];

/**
 * Writes a new file. A large file bypasses the page cache (O_DIRECT) where the file system allows that: it must be
 * synced anyway, and filling the cache would cost more than the conversion does.
 */
export class FileWriter {
  private size = 0;
  private direct?: { file: FileHandle; buffers: Buffer[]; writes: Promise<void>[] };
  private triedDirect = false;

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
  ) {}

  static async create(path: string): Promise<FileWriter> {
    return new FileWriter(path, await open(path, "wx"));
  }

  /** The caller may reuse the chunk's memory once this resolves. */
  async write(chunk: Buffer): Promise<void> {
    for (let at = 0; at < chunk.length;) {
      if (this.size === DIRECT_FROM_BYTES && !this.triedDirect) await this.openDirect();
      const room = this.triedDirect ? chunk.length : DIRECT_FROM_BYTES - this.size;
      const taken = this.direct
        ? await this.gather(chunk.subarray(at))
        : (await this.file.write(chunk, at, Math.min(room, chunk.length - at), this.size)).bytesWritten;
      at += taken;
      this.size += taken;
    }
  }

  async sync(): Promise<void> {
    if (this.direct) {
      await Promise.all(this.direct.writes);
      const held = this.size % BUFFER_BYTES;
      await writeAll(this.file, this.direct.buffers[this.turn]!.subarray(0, held), this.size - held);
    }
    await this.file.sync();
  }

  async close(): Promise<void> {
    if (this.direct) {
      await Promise.allSettled(this.direct.writes);
      spareMemory.push(this.direct.buffers);
    }
    await Promise.all([this.file.close(), this.direct?.file.close()]);
  }

  private get turn(): number {
    return Math.floor(this.size / BUFFER_BYTES) % BUFFERS;
  }

  private async gather(chunk: Buffer): Promise<number> {
    const { file, buffers, writes } = this.direct!;
    const turn = this.turn;
    const held = this.size % BUFFER_BYTES;
    if (held === 0) await writes[turn];
    const copied = copyInto(buffers[turn]!, held, chunk);
    if (held + copied === BUFFER_BYTES) {
      writes[turn] = writeAll(file, buffers[turn]!, this.size - held);
      // A failed write is rethrown when its buffer is next needed, or in `sync`.
      writes[turn].catch(() => undefined);
    }
    return copied;
  }

  private async openDirect(): Promise<void> {
    this.triedDirect = true;
    if (!constants.O_DIRECT) return;
    const file = await open(this.path, constants.O_WRONLY | constants.O_DIRECT).catch(() => undefined);
    if (!file) return;
    const buffers = spareMemory.pop() ?? alignedBuffers();
    // Some file systems accept O_DIRECT on open and then refuse the writes, so try one.
    const works = await file.write(buffers[0]!, 0, SECTOR_BYTES, this.size).then(
      () => true,
      () => false,
    );
    await this.file.truncate(this.size);
    if (works) this.direct = { file, buffers, writes: [] };
    else await file.close();
  }
}

/** O_DIRECT needs page-aligned buffers, and only WebAssembly memory is guaranteed to be aligned. */
function alignedBuffers(): Buffer[] {
  const { buffer } = new WebAssembly.Memory({ initial: (BUFFERS * BUFFER_BYTES) / 65_536 });
  return Array.from({ length: BUFFERS }, (_, i) => Buffer.from(buffer, i * BUFFER_BYTES, BUFFER_BYTES));
}

async function writeAll(file: FileHandle, bytes: Buffer, position: number): Promise<void> {
  for (let at = 0; at < bytes.length;)
    at += (await file.write(bytes, at, bytes.length - at, position + at)).bytesWritten;
}
