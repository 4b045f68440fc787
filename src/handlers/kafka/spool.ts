import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Batch } from "../../clients/kafka/batches.js";
import { Output } from "../../formats/parallel/output.js";
import { MIB } from "../../schema/limits.js";
import { HarvesterError, messageOf } from "../../schema/problem.js";

/** Some messages of one batch. */
export interface Slice extends Batch {
  partition: number;
}

const SPILL_BYTES = MIB;
const AT = {
  baseOffset: 0,
  nextOffset: 8,
  baseTime: 16,
  partition: 24,
  hasAppendTime: 28,
  damage: 29,
  length: 33,
  end: 37,
};

/** Messages that wait for their file. All but the last megabyte is on disk, in a file with no name that a crash cannot leave behind. */
export class Spool {
  /** The size of the messages, unpacked. */
  bytes = 0;
  private readonly tail = new Output(new ArrayBuffer(0));
  private readonly spills: number[] = [];
  private readonly damages: string[] = [];
  private file?: FileHandle;
  private spilling?: Promise<void>;

  /** Await `spill` before adding more. */
  add({ partition, baseOffset, nextOffset, baseTime, hasAppendTime, records, damage }: Slice): void {
    const { tail } = this;
    tail.reserve(AT.end);
    const head = tail.bytes.subarray(tail.length, (tail.length += AT.end));
    head.writeDoubleLE(baseOffset, AT.baseOffset);
    head.writeDoubleLE(nextOffset, AT.nextOffset);
    head.writeDoubleLE(baseTime, AT.baseTime);
    head.writeInt32LE(partition, AT.partition);
    head[AT.hasAppendTime] = Number(hasAppendTime);
    head.writeInt32LE(damage === undefined ? -1 : this.damages.push(damage) - 1, AT.damage);
    head.writeUInt32LE(records.length, AT.length);
    tail.append(records, 0, records.length);
    this.bytes += records.length;
  }

  /** If this fails, the messages are still in memory, and can be read. */
  async spill(): Promise<void> {
    if (this.tail.length >= SPILL_BYTES) await (this.spilling = this.writeTail());
  }

  /** A slice's memory is used again for later ones. */
  async *slices(): AsyncGenerator<Slice> {
    await this.spilling?.catch(() => undefined);
    const memory = Buffer.allocUnsafe(this.spills.reduce((a, b) => Math.max(a, b), 0));
    let position = 0;
    for (const size of this.spills) {
      const { bytesRead } = await this.file!.read(memory, 0, size, position);
      if (bytesRead < size) throw spoolError("some of it is gone");
      position += size;
      yield* this.slicesIn(memory.subarray(0, size));
    }
    yield* this.slicesIn(this.tail.bytes.subarray(0, this.tail.length));
  }

  async close(): Promise<void> {
    await this.spilling?.catch(() => undefined);
    await this.file?.close();
  }

  private async writeTail(): Promise<void> {
    const { tail } = this;
    try {
      if (!this.file) {
        const path = join(tmpdir(), `harvester-${randomUUID()}`);
        this.file = await open(path, "wx+", 0o600);
        await unlink(path);
      }
      await this.file.writeFile(tail.bytes.subarray(0, tail.length));
    } catch (error) {
      throw spoolError(messageOf(error));
    }
    this.spills.push(tail.length);
    tail.length = 0;
  }

  private *slicesIn(bytes: Buffer): Generator<Slice> {
    for (let at = 0; at < bytes.length;) {
      const head = bytes.subarray(at, (at += AT.end));
      yield {
        baseOffset: head.readDoubleLE(AT.baseOffset),
        nextOffset: head.readDoubleLE(AT.nextOffset),
        baseTime: head.readDoubleLE(AT.baseTime),
        partition: head.readInt32LE(AT.partition),
        hasAppendTime: head[AT.hasAppendTime] === 1,
        damage: this.damages[head.readInt32LE(AT.damage)],
        records: bytes.subarray(at, (at += head.readUInt32LE(AT.length))),
      };
    }
  }
}

function spoolError(reason: string): HarvesterError {
  const hint = "Point TMPDIR at a disk with room for twice flush.max_bytes, or lower that. Nothing is lost.";
  return new HarvesterError("BUFFER_FAILED", `The buffer in ${tmpdir()} failed: ${reason}`, hint);
}
