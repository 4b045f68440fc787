import { type CompressionCodec, type FileMetaData, parquetSchema, type SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { readColumn } from "hyparquet/src/column.js";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { getTreePath } from "hyparquet/src/schema.js";
import type { AsyncPages, ColumnDecoder } from "hyparquet/src/types.js";
import { LIMITS } from "../../lib/limits.js";
import { HarvesterError, messageOf } from "../../lib/problem.js";
import type { Reject } from "../../schema/stored/reject.js";
import type { Converter } from "../../workers/converter.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import type { Annotations, RangeIndex } from "./annotations.js";
import { type Cursor, FlatCursor } from "./flat-cursor.js";
import { Kernel } from "./kernel-memory.js";
import { type GroupColumn, KernelRows } from "./kernel-rows.js";
import { checkHeaders, decoderOf, readerOf } from "./pages.js";
import { RowSink } from "./row-sink.js";
import { columnsOf, type ParquetColumn, plainSchema } from "./schema.js";

export interface ParquetSetup {
  kind: "parquet";
  schema: FileMetaData["schema"];
  annotations: Annotations;
  /** The column with the id `RANGE_INDEX`. */
  rangeIndex?: RangeIndex;
  /** The columns to write, in order, and the names that they get. */
  columns: { id: string; name: string }[];
  textColumns: string[];
  fast: boolean;
}

/** One leaf column of a row group, and where its bytes are in the input. */
export interface Chunk {
  path: string[];
  codec: CompressionCodec;
  start: number;
  length: number;
}

interface LoadedChunk {
  bytes: Uint8Array;
  decoder: ColumnDecoder;
}

/** Some rows of one row group. */
export interface ParquetJob {
  /** The rows in the file before this group, which also tells the groups apart. */
  rowsBefore: number;
  chunks: Chunk[];
  from: number;
  to: number;
  /** About how much JSON the rows give. */
  expectedBytes: number;
}

export interface ParquetResult {
  /** Less than the job's `to` if the output grew too large. */
  reached: number;
  count: number;
  rejects: Reject[];
}

export const RANGE_INDEX = "index";

export function damaged(error: unknown): never {
  if (error instanceof HarvesterError) throw error;
  throw new HarvesterError(
    "PARQUET_INVALID",
    `its Parquet data cannot be read: ${messageOf(error)}`,
    "Export it again.",
  );
}

export function parquetConverter(setup: ParquetSetup): Converter<ParquetJob, ParquetResult> {
  const byId = new Map(columnsOf(setup, new Set(setup.textColumns)).map((column) => [column.id, column]));
  const tree = parquetSchema({ schema: plainSchema(setup.schema) });
  // A row may have no columns here, if `fields` names only partition columns.
  const kernel = setup.fast && setup.columns.length > 0 ? new Kernel() : undefined;
  /** What has been decoded of the last job's row group, which the group's later jobs go on from. */
  let group: { rowsBefore: number; reached: number; columns: GroupColumn[]; kernelRows?: KernelRows } | undefined;

  function groupColumnsOf(job: ParquetJob, input: Buffer): GroupColumn[] {
    const chunksOf = new Map(setup.columns.map(({ id }) => [id, [] as Chunk[]]));
    for (const chunk of job.chunks) chunksOf.get(chunk.path[0]!)!.push(chunk);
    return setup.columns.map(({ id, name }, index) => {
      const key = `${index === 0 ? "{" : ","}${JSON.stringify(name)}:`;
      if (id === RANGE_INDEX)
        return { name, key, openCursor: (from) => rangeCursor(setup.rangeIndex!, job.rowsBefore + from) };
      const column = byId.get(id)!;
      const chunks = chunksOf.get(id)!.map(({ path, codec, start, length }) => ({
        bytes: input.subarray(start, start + length),
        decoder: decoderOf(getTreePath(tree, path), codec),
      }));
      const { leaf } = column;
      if (!leaf) return { name, key, openCursor: nestedCursors(getTreePath(tree, [id])[1]!, chunks, column.write) };
      const { bytes, decoder } = chunks[0]!;
      const flat = { bytes, decoder, leaf };
      return { name, key, flat, openCursor: (from) => new FlatCursor(readerOf(bytes), decoder, leaf, from) };
    });
  }

  function convert(job: ParquetJob, input: Buffer, out: OutputBuffer): ParquetResult {
    const columns = group?.rowsBefore === job.rowsBefore ? group.columns : groupColumnsOf(job, input);
    const goesOn = group?.columns === columns && group.reached <= job.from;
    const kernelRows = goesOn ? group!.kernelRows : kernel && new KernelRows(kernel, columns);
    group = { rowsBefore: job.rowsBefore, reached: job.to, columns, kernelRows };

    // Each smaller buffer that the output outgrew would stay in memory until a full garbage collection.
    out.reserve(Math.min(job.expectedBytes, LIMITS.recordBytes));
    const sink = new RowSink(out, job.rowsBefore, job.from, job.to);
    if (kernelRows) kernelRows.write(sink);
    else writeRows(columns, sink);
    return { reached: sink.row, count: sink.row - job.from - sink.rejects.length, rejects: sink.rejects };
  }

  return (job, input, out) => {
    try {
      return convert(job, input, out);
    } catch (error) {
      return damaged(error);
    }
  };
}

/** The reference for `KernelRows`. */
function writeRows(columns: GroupColumn[], sink: RowSink): void {
  const { out } = sink;
  const cursors = columns.map((column) => column.openCursor(sink.row, sink.end));
  while (sink.wantsMore()) {
    const start = out.length;
    for (const [index, { key, name }] of columns.entries()) out.write(key + sink.valueOf(cursors[index]!, name));
    out.write(columns.length === 0 ? "{}\n" : "}\n");
    sink.endRow(start);
  }
}

function rangeCursor({ start, step }: RangeIndex, firstRow: number): Cursor {
  let row = firstRow;
  return { next: () => String(start + step * BigInt(row++)) };
}

/** A nested column can be decoded only from its start, so that is done once for all of its cursors. */
function nestedCursors(
  node: SchemaTree,
  chunks: LoadedChunk[],
  write: ParquetColumn["write"],
): GroupColumn["openCursor"] {
  let pages: Map<string, AsyncPages> | undefined;
  return (from, to) => {
    pages ??= new Map(chunks.map((chunk) => [chunk.decoder.pathInSchema.join("."), readChunk(chunk)]));
    if ([...pages.values()].some(({ numRows }) => numRows! < to))
      throw new Error("a column has fewer values than its row group has rows");
    const values = assembleColumn(node, pages, DEFAULT_PARSERS, from, to);
    let row = 0;
    return { next: () => write(values[row++]) };
  };
}

function readChunk({ bytes, decoder }: LoadedChunk): AsyncPages {
  checkHeaders(bytes);
  const everyRow = { groupStart: 0, selectStart: 0, selectEnd: Infinity, groupRows: Infinity };
  return readColumn(readerOf(bytes), everyRow, decoder);
}
