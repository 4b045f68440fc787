import type { RowGroup } from "hyparquet";
import { copyInto, returnChunk } from "../../lib/chunks.js";
import { LIMITS, MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import { Coverage } from "../../schema/stored/coverage.js";
import { type Outcome, Pool } from "../../workers/pool.js";
import { LF } from "../ascii.js";
import { sinkOrigin } from "../json/record-sink.js";
import type { Block, Input, ReadContext } from "../read-context.js";
import { type Chunk, damaged, type ParquetJob, type ParquetResult, type ParquetSetup } from "./block.js";
import { ExpansionLimit, rowCountOf } from "./expansion.js";
import { planParquet } from "./footer.js";
import { leafPathsOf } from "./schema.js";

interface Queued {
  job: ParquetJob;
  input: Buffer;
  endsGroup: boolean;
  outcome: Promise<Outcome<ParquetResult>>;
}

interface Layout {
  chunks: Chunk[];
  ranges: [number, number][];
  packedBytes: number;
  plainBytes: number;
  /** Whether any of the pages are decoded outside the kernel. */
  isSlow: boolean;
}

/** A job gives about this many blocks' worth of records. Each thread decodes the pages that its jobs touch. */
const BLOCKS_A_JOB = 6;
/** Where pages are slow to decode, jobs share this many blocks' worth, so that few pages go to more than one thread. */
const BLOCKS_UNDER_WAY = 120;
const KERNEL_CODECS = new Set(["UNCOMPRESSED", "SNAPPY"]);
/** Parquet expands to several times its size as JSON, so threads pay off at smaller file sizes. */
const EXPANSION = 6;

/**
 * Fetches the chosen columns of each row group by range, and converts runs of its rows on the threads. `storedBytes` is
 * the file's size as it arrived, with any gzip wrapping.
 */
export async function* readParquet(input: Input, readContext: ReadContext, storedBytes: number): AsyncGenerator<Block> {
  const { tuning } = readContext;
  const expansion = new ExpansionLimit(storedBytes);
  const { metadata, columns, textColumns, annotations, rangeIndex } = await planParquet(input, readContext, expansion);
  const rowCount = rowCountOf(metadata);
  const chosen = columns.map(({ id, name }) => ({ id, name }));
  const setup: ParquetSetup = {
    kind: "parquet",
    schema: metadata.schema,
    annotations,
    rangeIndex,
    columns: chosen,
    textColumns,
    fast: tuning.fastPath,
  };
  const paths = leafPathsOf(metadata.schema);
  const ids = new Set(columns.map(({ id }) => id));
  const keyBytes = columns.reduce((sum, { name }) => sum + name.length + 12, "{}\n".length);
  const threads = EXPANSION * input.size >= tuning.threadedBytes ? tuning.threads : 0;
  const steps = readContext.stepsForThreads?.(readContext);
  const pool = new Pool(threads, 1, steps);
  // The steps write each block again.
  const buffers = pool.depth * (steps ? 2 : 1);
  const slowJobBlocks = threads < 2 ? BLOCKS_A_JOB : Math.max(BLOCKS_A_JOB, BLOCKS_UNDER_WAY / buffers);
  /** The JSON of a row in the last block. A dictionary can make it far more than the footer suggests. */
  let lastRowBytes = 0;
  const queue: Queued[] = [];
  const firstRow = (readContext.bookmark as number | undefined) ?? 0;
  const coverage = new Coverage("record", firstRow);
  readContext.decoded = firstRow;

  async function* drain(keep: number): AsyncGenerator<Block> {
    while (queue.length > keep) {
      const { job, input: bytes, endsGroup, outcome: pending } = queue.shift()!;
      const outcome = await pending;
      if ("error" in outcome) throw outcome.error;
      const { lines, stepped, result } = outcome;
      expansion.add({
        rows: result.reached - job.from,
        bytes: result.rejects.reduce((sum, { raw }) => sum + raw.length, lines.length),
        rowsLeft: rowCount - job.rowsBefore - result.reached,
      });
      if (result.reached < job.to) {
        const rest = { ...job, from: result.reached };
        queue.unshift({ job: rest, input: bytes, endsGroup, outcome: pool.run(setup, rest, bytes) });
      } else if (endsGroup) {
        pool.returnInput(bytes);
      }
      coverage.add({ start: job.rowsBefore + job.from, end: job.rowsBefore + result.reached });
      readContext.decoded += result.reached - job.from;
      lastRowBytes = lines.length / (result.reached - job.from);
      let origins: number[] | undefined;
      const origin: Block["origin"] = (index) => sinkOrigin(lines, (origins ??= originsOf(job, result, lines)), index);
      yield {
        lines,
        stepped,
        count: result.count,
        rejects: result.rejects,
        bookmark: job.rowsBefore + job.from,
        origin,
      };
      pool.recycle(outcome);
    }
  }

  try {
    let rowsAfter = 0;
    for (const group of metadata.row_groups) {
      const rows = Number(group.num_rows);
      const rowsBefore = rowsAfter;
      rowsAfter += rows;
      if (rows === 0 || rowsAfter <= firstRow) continue;
      const { chunks, ranges, packedBytes, plainBytes, isSlow } = layOut(group, paths, ids, input.size);
      const bytes = pool.takeInput(packedBytes);
      let filled = 0;
      for (const [start, end] of ranges)
        for await (const part of input.bytes(start, end)) {
          filled += copyInto(bytes, filled, part);
          returnChunk(part);
        }

      const jobBytes = tuning.blockBytes * (isSlow ? slowJobBlocks : BLOCKS_A_JOB);
      for (let from = Math.max(0, firstRow - rowsBefore), to; from < rows; from = to) {
        const rowBytes = Math.max(lastRowBytes, plainBytes / rows + keyBytes);
        const jobsLeft = Math.ceil(((rows - from) * rowBytes) / jobBytes);
        to = from + Math.ceil((rows - from) / jobsLeft);
        const job = { rowsBefore, chunks, from, to, expectedBytes: (to - from) * rowBytes };
        queue.push({ job, input: bytes, endsGroup: to === rows, outcome: pool.run(setup, job, bytes) });
        yield* drain(pool.depth - 1);
      }
    }
    yield* drain(0);
    coverage.expect(rowsAfter);
  } finally {
    await pool.close();
  }
}

/** Each record's number, and where it ends in `lines`. */
function originsOf(job: ParquetJob, { reached, rejects }: ParquetResult, lines: Buffer): number[] {
  const rejected = new Set(rejects.map(({ position }) => position.record));
  const origins: number[] = [];
  let end = 0;
  for (let record = job.rowsBefore + job.from + 1; record <= job.rowsBefore + reached; record++) {
    if (rejected.has(record)) continue;
    end = lines.indexOf(LF, end) + 1;
    origins.push(record, end);
  }
  return origins;
}

/** Where the chosen columns' bytes are in the file, and where they go in one buffer. */
function layOut({ columns }: RowGroup, paths: string[][], ids: Set<string>, fileSize: number): Layout {
  const chunks: Chunk[] = [];
  const ranges: [number, number][] = [];
  let packedBytes = 0;
  let plainBytes = 0;
  let isSlow = false;
  for (const [index, path] of paths.entries()) {
    if (!ids.has(path[0]!)) continue;
    const meta = columns[index]?.meta_data ?? damaged(new Error("a column is missing from a row group"));
    const start = Number(meta.dictionary_page_offset || meta.data_page_offset);
    const length = Number(meta.total_compressed_size);
    if (columns[index]!.file_path || start < 0 || length < 0 || start + length > fileSize)
      damaged(new Error("a column lies outside the file"));
    chunks.push({ path, codec: meta.codec, start: packedBytes, length });
    if (ranges.at(-1)?.[1] === start) ranges.at(-1)![1] += length;
    else ranges.push([start, start + length]);
    packedBytes += length;
    plainBytes += Number(meta.total_uncompressed_size);
    if (path.length > 1 || !KERNEL_CODECS.has(meta.codec)) isSlow = true;
  }
  if (Math.max(packedBytes, plainBytes) > LIMITS.rowGroupBytes) {
    const message = `a row group is larger than the limit of ${LIMITS.rowGroupBytes / MIB} MiB`;
    throw new HarvesterError(
      "ROW_GROUP_TOO_LARGE",
      message,
      "Export it with smaller row groups, or choose fewer fields.",
    );
  }
  return { chunks, ranges, packedBytes, plainBytes, isSlow };
}
