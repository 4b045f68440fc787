import { type CompressionCodec, type FileMetaData, parquetSchema, type SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { readColumn } from "hyparquet/src/column.js";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { getTreePath } from "hyparquet/src/schema.js";
import type { AsyncPages } from "hyparquet/src/types.js";
import { LIMITS } from "../../lib/limits.js";
import { HarvesterError, messageOf } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { Reject } from "../../schema/stored/reject.js";
import type { Converter } from "../../workers/converter.js";
import { type OutputBuffer, Snippets } from "../../workers/output-buffer.js";
import { CLOSE_BRACE, LF, OPEN_BRACE } from "../ascii.js";
import { recordTooLarge } from "../read-context.js";
import type { Annotations, RangeIndex } from "./annotations.js";
import { type Cursor, decoderOf, FlatCursor } from "./flat-cursor.js";
import { columnsOf, type ParquetColumn, plainSchema } from "./schema.js";
import { InvalidValue } from "./values.js";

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
  keepsOrigins: boolean;
}

/** One leaf column of a row group, and where its bytes are in the input. */
export interface Chunk {
  path: string[];
  codec: CompressionCodec;
  start: number;
  length: number;
}

/** Some rows of one row group. */
export interface ParquetJob {
  /** The rows in the file before this group, which also tells the groups apart. */
  rowsBefore: number;
  chunks: Chunk[];
  from: number;
  to: number;
}

export interface ParquetResult {
  /** Less than the job's `to` if the output grew too large. */
  reached: number;
  count: number;
  rejects: Reject[];
  /** Each record's number and where it ends, if asked for. */
  origins: number[];
}

export const RANGE_INDEX = "index";

/** Room for the bytes that `Snippets.copy` writes past a key, and for any value that reserves no space itself. */
const CELL_BYTES = 80;
const MAX_OUTPUT = 2 * LIMITS.recordBytes;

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
  const keys = new Snippets(setup.columns.map(({ name }, i) => `${i === 0 ? "{" : ","}${JSON.stringify(name)}:`));
  /** Nested columns can be decoded only from their start, so that is done once for a group's jobs. */
  let nested = { rowsBefore: -1, pages: new Map<string, AsyncPages>() };

  function cursorOf({ id, leaf, write }: ParquetColumn, chunks: Chunk[], job: ParquetJob, input: Buffer): Cursor {
    const open = ({ path, codec, start, length }: Chunk): Parameters<typeof readChunk> => [
      { view: new DataView(input.buffer, input.byteOffset + start, length), offset: 0 },
      decoderOf(getTreePath(tree, path), codec),
    ];
    if (leaf) return new FlatCursor(...open(chunks[0]!), leaf, setup.fast, job.from);
    if (nested.rowsBefore !== job.rowsBefore) nested = { rowsBefore: job.rowsBefore, pages: new Map() };
    for (const chunk of chunks)
      if (!nested.pages.has(chunk.path.join("."))) nested.pages.set(chunk.path.join("."), readChunk(...open(chunk)));
    if (chunks.some(({ path }) => nested.pages.get(path.join("."))!.numRows! < job.to))
      throw new Error("a column has fewer values than its row group has rows");
    const node: SchemaTree = getTreePath(tree, [id])[1]!;
    const values = assembleColumn(node, nested.pages, DEFAULT_PARSERS, job.from, job.to);
    let row = 0;
    return { write: (out) => out.write(write(values[row++])) };
  }

  function convert(job: ParquetJob, input: Buffer, out: OutputBuffer): ParquetResult {
    const chunksOf = new Map(setup.columns.map(({ id }) => [id, [] as Chunk[]]));
    for (const chunk of job.chunks) chunksOf.get(chunk.path[0]!)!.push(chunk);
    const cursors = setup.columns.map(({ id }) =>
      id === RANGE_INDEX
        ? rangeCursor(setup.rangeIndex!, job.rowsBefore + job.from)
        : cursorOf(byId.get(id)!, chunksOf.get(id)!, job, input),
    );
    const result: ParquetResult = { reached: job.from, count: 0, rejects: [], origins: [] };
    for (; result.reached < job.to && out.length < MAX_OUTPUT; result.reached++) {
      const start = out.length;
      const record = job.rowsBefore + result.reached + 1;
      const fault = writeRow(cursors, out);
      if (out.length - start > LIMITS.recordBytes)
        throw recordTooLarge(`in row ${record}`, "Leave its largest columns out with fields.");
      if (fault === undefined) {
        result.count++;
        if (setup.keepsOrigins) result.origins.push(record, out.length);
        continue;
      }
      result.rejects.push({
        position: { record },
        reason: fault,
        raw: out.bytes.toString("utf8", start, out.length - 1),
        retryable: false,
      });
      out.length = start;
    }
    return result;
  }

  /** Returns what is wrong with the row, if anything. */
  function writeRow(cursors: Cursor[], out: OutputBuffer): string | undefined {
    let fault: string | undefined;
    for (let i = 0; i < cursors.length; i++) {
      out.reserve(keys.lengths[i]! + CELL_BYTES);
      out.length = keys.copy(i, out.view, out.length);
      try {
        cursors[i]!.write(out);
      } catch (error) {
        if (!(error instanceof InvalidValue)) throw error;
        fault ??= `column ${quote(setup.columns[i]!.name)}: ${error.message}`;
        out.write("null");
      }
    }
    out.reserve(3);
    // A row may have no columns here, if `fields` names only partition columns.
    if (cursors.length === 0) out.bytes[out.length++] = OPEN_BRACE;
    out.bytes[out.length++] = CLOSE_BRACE;
    out.bytes[out.length++] = LF;
    return fault;
  }

  return (job, input, out) => {
    try {
      return convert(job, input, out);
    } catch (error) {
      return damaged(error);
    }
  };
}

function rangeCursor({ start, step }: RangeIndex, firstRow: number): Cursor {
  let next = start + step * BigInt(firstRow);
  return {
    write(out) {
      out.write(String(next));
      next += step;
    },
  };
}

function readChunk(reader: Parameters<typeof readColumn>[0], decoder: Parameters<typeof readColumn>[2]): AsyncPages {
  return readColumn(reader, { groupStart: 0, selectStart: 0, selectEnd: Infinity, groupRows: Infinity }, decoder);
}
