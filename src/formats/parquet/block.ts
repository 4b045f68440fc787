import type { FileMetaData } from "hyparquet";
import { LIMITS } from "../../lib/limits.js";
import type { Reject } from "../../schema/stored/reject.js";
import type { Converter } from "../../workers/converter.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import type { Annotations, RangeIndex } from "./annotations.js";
import type { Cursor } from "./cursor.js";
import { decoding } from "./damaged.js";
import { FlatCursor } from "./flat-cursor.js";
import { Workspace } from "./json-values.js";
import { Kernel } from "./kernel-memory.js";
import { type GroupColumn, KernelRows } from "./kernel-rows.js";
import { type Chunk, decoderOf, isLarge, type PageSource } from "./pages.js";
import { RowSink } from "./row-sink.js";
import { columnsOf, RANGE_INDEX, storedColumnsOf } from "./schema.js";
import { StreamCursor } from "./stream-cursor.js";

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

/** Some rows of one row group. */
export interface ParquetJob {
  /** The rows in the file before this group, which also tells the groups apart. */
  rowsBefore: number;
  /** By the id of each leaf column. */
  chunks: Map<string, Chunk>;
  from: number;
  to: number;
  /** About how much JSON the rows give. */
  expectedBytes: number;
  /** The job ends early once it has given this much. */
  maxBytes: number;
}

export interface ParquetResult {
  /** Less than the job's `to` if the output grew too large. */
  reached: number;
  count: number;
  rejects: Reject[];
}

/** What a thread has decoded of a row group, which the group's later jobs go on from. */
interface OpenGroup {
  rowsBefore: number;
  reached: number;
  sources: Map<string, PageSource>;
  columns: GroupColumn[];
  kernelRows?: KernelRows;
}

export function parquetConverter(setup: ParquetSetup): Converter<ParquetJob, ParquetResult> {
  const byId = new Map(columnsOf(setup, new Set(setup.textColumns)).map((column) => [column.id, column]));
  const decoders = new Map(storedColumnsOf(setup.schema).map(({ id, schemaPath }) => [id, decoderOf(schemaPath)]));
  // A row may have no columns here, if `fields` names only partition columns.
  const kernel = setup.fast && setup.columns.length > 0 ? new Kernel() : undefined;
  let group: OpenGroup | undefined;

  function openGroup({ rowsBefore, chunks, from }: ParquetJob): OpenGroup {
    const sources = new Map([...chunks].map(([id, chunk]) => [id, { decoder: decoders.get(id)!, chunk }]));
    const workspace = new Workspace(sources.size, kernel);
    const columns = setup.columns.map(({ id, name }, index): GroupColumn => {
      const key = `${index === 0 ? "{" : ","}${JSON.stringify(name)}:`;
      if (id === RANGE_INDEX)
        return { name, key, openCursor: (row) => rangeCursor(setup.rangeIndex!, rowsBefore + row) };
      const { leaf, shape } = byId.get(id)!;
      const flat = leaf && { source: sources.get(id)!, leaf };
      let streamed: StreamCursor | undefined;
      function openCursor(row: number): Cursor {
        if (flat && !streamed && !flat.source.chunk.pages.some(isLarge))
          return new FlatCursor(flat.source, flat.leaf, row);
        streamed ??= new StreamCursor(shape, sources, workspace);
        streamed.seek(row);
        return streamed;
      }
      return { name, key, flat, openCursor };
    });
    return { rowsBefore, reached: from, sources, columns, kernelRows: kernel && new KernelRows(kernel, columns) };
  }

  function convert(job: ParquetJob, out: OutputBuffer): ParquetResult {
    if (group?.rowsBefore !== job.rowsBefore || group.reached > job.from) group = openGroup(job);
    for (const [id, chunk] of job.chunks) group.sources.get(id)!.chunk = chunk;
    // A job that ends early leaves its columns up to a batch ahead, so they cannot go on from there.
    group.reached = job.to;

    // Each smaller buffer that the output outgrew would stay in memory until a full garbage collection.
    out.reserve(Math.min(job.expectedBytes, LIMITS.recordBytes));
    const sink = new RowSink(out, job.rowsBefore, job.from, job.to, job.maxBytes);
    if (group.kernelRows) group.kernelRows.write(sink);
    else writeRows(group.columns, sink);
    return { reached: sink.row, count: sink.row - job.from - sink.rejects.length, rejects: sink.rejects };
  }

  return (job, _input, out) => decoding(() => convert(job, out));
}

/** The reference for `KernelRows`. */
function writeRows(columns: GroupColumn[], sink: RowSink): void {
  const { out } = sink;
  const cursors = columns.map((column) => column.openCursor(sink.row));
  while (sink.wantsMore()) {
    const start = out.length;
    for (const [index, { key, name }] of columns.entries()) {
      out.write(key);
      sink.writeValue(cursors[index]!, name, out, start);
    }
    out.write(columns.length === 0 ? "{}\n" : "}\n");
    sink.endRow(start);
  }
}

function rangeCursor({ start, step }: RangeIndex, firstRow: number): Cursor {
  let row = firstRow;
  return { write: (out) => out.write(String(start + step * BigInt(row++))) };
}
