import { buffer } from "node:stream/consumers";
import { type AsyncBuffer, type FileMetaData, parquetMetadataAsync } from "hyparquet";
import { pathKeys } from "../../schema/path.js";
import { HarvesterError } from "../../schema/problem.js";
import { quoteAll } from "../../schema/words.js";
import { alignColumns, distinctNames, foldName, learnColumns, matchNames } from "../drift.js";
import { type Input, type Reading, truncated } from "../reading.js";
import { reportMissingFields } from "../unmatched.js";
import { damaged } from "./block.js";
import { columnsOf, type ParquetColumn } from "./schema.js";

interface ParquetPlan {
  metadata: FileMetaData;
  /** The top-level columns to read, under the names and in the order that records give them. */
  columns: ParquetColumn[];
  /** The binary columns that the config pins as strings. */
  textColumns: string[];
}

/** Reads a file's footer, chooses its columns, and leaves in the reading what the pipeline learns. */
export async function planParquet(input: Input, reading: Reading): Promise<ParquetPlan> {
  const { options, fields, learned, notify } = reading;
  const metadata = await readMetadata(input);
  const pinned = Object.entries(options.columns ?? {}).filter(([, { type }]) => type === "string");
  const textColumns = pinned.map(([path]) => foldName(pathKeys(path)[0] ?? ""));
  const inFile = columnsOf(metadata, new Set(textColumns));
  const names = distinctNames(inFile.map(({ name }) => name));
  const all = alignColumns(names, learned.columns).map(({ index, name }) => ({ ...inFile[index]!, name }));
  reading.learned = {
    columns: learnColumns(
      all.map(({ name, type }) => ({ name, type })),
      learned.columns,
      notify,
    ),
  };

  let columns = all;
  if (fields) {
    const wanted = [...new Set(fields.map((field) => pathKeys(field)[0] ?? ""))];
    const indexes = matchNames(
      wanted,
      all.map(({ name }) => name),
    );
    columns = wanted.flatMap((name, i) => (indexes[i] === undefined ? [] : [{ ...all[indexes[i]]!, name }]));
    reading.fieldsApplied = fields.every((field) => pathKeys(field).length === 1);
    const missing = wanted.filter((_, i) => indexes[i] === undefined);
    if (reading.fieldsApplied || columns.length === 0) reportMissingFields(missing, wanted, names, notify);
  }
  if (columns.length === 0) damaged(new Error("it has no columns"));
  const binary = columns.filter(({ type }) => type === "binary").map(({ name }) => name);
  if (binary.length > 0) {
    notify(
      "PARQUET_BINARY",
      `Binary columns are given as base64: ${quoteAll(binary)}. If one holds text, pin its type to "string".`,
    );
  }
  return { metadata, columns, textColumns };
}

async function readMetadata(input: Input): Promise<FileMetaData> {
  const file: AsyncBuffer = {
    byteLength: input.size,
    async slice(start, end = input.size) {
      const bytes = await buffer(input.bytes(start, Math.min(end, input.size)));
      return bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length);
    },
  };
  const ending = Buffer.from(await file.slice(Math.max(0, input.size - 4))).toString();
  if (ending === "PARE")
    throw new HarvesterError("PARQUET_INVALID", "it is encrypted", "Export it without encryption.");
  if (ending !== "PAR1") throw truncated("it has no Parquet footer");
  return parquetMetadataAsync(file, { geoparquet: false }).catch(damaged);
}
