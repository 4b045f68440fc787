import type { FileHandle } from "node:fs/promises";
import { MIB } from "../../lib/limits.js";
import { openScratchFile } from "../../lib/scratch-file.js";
import { OutputBuffer } from "../../workers/output-buffer.js";

const IN_MEMORY_BYTES = 4 * MIB;

/** Bytes that are appended and then read by range: in memory while they are few, and then in a scratch file. */
export class Spool {
  size = 0;
  private readonly memory = new OutputBuffer();
  private file?: FileHandle;

  async append(bytes: Buffer): Promise<void> {
    this.size += bytes.length;
    if (this.size <= IN_MEMORY_BYTES) return this.memory.add(bytes);
    if (!this.file) {
      this.file = await openScratchFile();
      await this.file.appendFile(this.memory.contents());
      this.memory.length = 0;
    }
    await this.file.appendFile(bytes);
  }

  /** The bytes are valid until the next read. */
  async read(start: number, length: number): Promise<Buffer> {
    if (!this.file) return this.memory.bytes.subarray(start, start + length);
    this.memory.reserve(length);
    const { buffer, bytesRead } = await this.file.read(this.memory.bytes, 0, length, start);
    if (bytesRead !== length) throw new Error("a scratch file ended early");
    return buffer.subarray(0, length);
  }

  async close(): Promise<void> {
    await this.file?.close();
  }
}
