import { LF } from "../../formats/ascii.js";
import { MIB } from "../../lib/limits.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { type Outcome, Pool } from "../../workers/pool.js";
import type { Compression, ParquetTypes } from "./column-types.js";
import { encodeGroups, type EncodeJob } from "./encode-groups.js";
import { type EncodedGroup, type RowGroup, withBytes } from "./row-group.js";

export interface TypedGroup {
  group: EncodedGroup;
  types: ParquetTypes;
}

export interface GroupOptions {
  compression: Compression;
  /** Types that hold all the records that have been pulled so far. */
  types(): ParquetTypes;
  threads: number;
}

interface Queued {
  types: ParquetTypes;
  input: Buffer;
  outcome: Promise<Outcome<RowGroup[]>>;
}

/** A row group ends with the record that takes its JSON to this size. */
const GROUP_BYTES = 16 * MIB;
/** Each thread holds about four times `GROUP_BYTES`, and two keep up with the readers. */
const MAX_THREADS = 2;
const SETUP = { kind: "columns" } as const;

/** Encodes blocks of JSON Lines as row groups, in order. A group's bytes are valid until the next is pulled. */
export async function* encodedGroups(blocks: AsyncIterable<Buffer>, options: GroupOptions): AsyncGenerator<TypedGroup> {
  const { compression } = options;
  const queue: Queued[] = [];
  let pool: Pool | undefined;
  let pending = new OutputBuffer();

  function submit(to: Pool): void {
    const job: EncodeJob = { types: options.types(), compression, length: pending.length };
    queue.push({ types: job.types, input: pending.bytes, outcome: to.run(SETUP, job, pending.bytes) });
  }
  async function* drain(keep: number): AsyncGenerator<TypedGroup> {
    while (queue.length > keep) {
      const { types, input, outcome } = queue.shift()!;
      const converted = await outcome;
      if ("error" in converted) throw converted.error;
      pool!.returnInput(input);
      for (const group of withBytes(converted.result, converted.lines)) yield { group, types };
      pool!.recycle(converted);
    }
  }

  try {
    for await (let lines of blocks) {
      while (pending.length + lines.length >= GROUP_BYTES) {
        const end = lines.indexOf(LF, GROUP_BYTES - pending.length - 1) + 1;
        pending.append(lines, 0, end);
        lines = lines.subarray(end);
        if (!pool) {
          // Only an output of more than one row group needs threads, and memory that they share.
          pool = Pool.besideOthers(Math.min(options.threads, MAX_THREADS));
          const first = pending.contents();
          pending = new OutputBuffer(pool.takeInput(first.length).buffer);
          pending.add(first);
        }
        submit(pool);
        yield* drain(pool.depth - 1);
        pending = new OutputBuffer(pool.takeInput(GROUP_BYTES).buffer);
      }
      pending.add(lines);
    }
    if (pool) {
      submit(pool);
      yield* drain(0);
    } else {
      const types = options.types();
      for (const group of encodeGroups(pending.contents(), types, compression)) yield { group, types };
    }
  } finally {
    await pool?.close();
  }
}
