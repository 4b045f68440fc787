import { buffer } from "node:stream/consumers";
import { type AsyncBuffer, type FileMetaData, parquetMetadataAsync } from "hyparquet";
import { listName, pathKeys } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { quoteAll } from "../../lib/words.js";
import { alignColumns, distinctNames, foldName, matchNames, mergeColumns } from "../drift.js";
import { type Input, type ReadContext, truncated } from "../read-context.js";
import { reportMissingFields } from "../unmatched.js";
import { type Annotations, type RangeIndex, readAnnotations } from "./annotations.js";
import { damaged } from "./damaged.js";
import { ExpansionLimit } from "./expansion.js";
import { columnsOf, type ParquetColumn, RANGE_INDEX } from "./schema.js";

/** A column of the file, or a pandas range index, which is stored only in the footer. */
type PlannedColumn = Pick<ParquetColumn, "name" | "id" | "type" | "isAnnotated"> & Partial<Pick<ParquetColumn, "node">>;

interface ParquetPlan {
  metadata: FileMetaData;
  annotations: Annotations;
  rangeIndex?: RangeIndex;
  /** The top-level columns to read, under the names and in the order that records give them. */
  columns: PlannedColumn[];
  /** The binary columns that the config pins as strings. */
  textColumns: string[];
}

/** Reads a file's footer, chooses its columns, and updates the inferred schema in `readContext.inferred`. */
export async function planParquet(
  input: Input,
  readContext: ReadContext,
  expansion = new ExpansionLimit(input.size),
): Promise<ParquetPlan> {
  const { options, fields, inferred, notify } = readContext;
  const metadata = await readMetadata(input);
  const pinned = Object.entries(options.columns ?? {}).filter(([, { type }]) => type === "string");
  const textColumns = pinned.map(([path]) => foldName(pathKeys(path)[0] ?? ""));
  const { annotations, rangeIndex } = readAnnotations(metadata, notify);
  const inFile: PlannedColumn[] = columnsOf({ schema: metadata.schema, annotations }, new Set(textColumns));
  if (rangeIndex) inFile.push({ name: rangeIndex.name, id: RANGE_INDEX, type: "number", isAnnotated: true });
  if (inFile.length === 0) damaged(new Error("it has no columns"));
  const names = distinctNames(inFile.map(({ name }) => name));
  const all = alignColumns(names, inferred.columns).map(({ index, name }) => ({ ...inFile[index]!, name }));
  readContext.inferred = {
    ...inferred,
    columns: mergeColumns(
      all.map(({ name, type }) => ({ name, type })),
      inferred.columns,
      notify,
    ),
  };

  let columns = all;
  if (fields) {
    const firstKeys = fields.map((field) => pathKeys(field)[0] ?? "");
    const named = matchNames(firstKeys, [...all.map(({ name }) => name), ...(readContext.partitionKeys ?? [])]);
    const isList = (key: string): boolean => all.some(({ name }) => name === listName(key));
    const columnNames = firstKeys.map((key, i) => (named[i] === undefined && isList(key) ? listName(key) : key));
    const wanted = [...new Set(columnNames)];
    const kept = [...wanted, ...(readContext.extraFields ?? [])];
    const indexes = matchNames(
      kept,
      all.map(({ name }) => name),
    );
    columns = kept.flatMap((name, i) => (indexes[i] === undefined ? [] : [{ ...all[indexes[i]]!, name }]));
    readContext.fieldsApplied = fields.every(
      (field, i) => pathKeys(field).length === 1 && columnNames[i] === firstKeys[i],
    );
    const inFolders = matchNames(wanted, readContext.partitionKeys ?? []);
    const missing = wanted.filter((_, i) => indexes[i] === undefined && inFolders[i] === undefined);
    if (readContext.fieldsApplied || missing.length === wanted.length)
      reportMissingFields(missing, wanted, names, notify);
  }
  expansion.checkFooter(metadata, columns);
  const binary = columns.filter(({ type }) => type === "binary").map(({ name }) => name);
  if (binary.length > 0) {
    notify(
      "PARQUET_BINARY",
      `Binary columns are given as base64: ${quoteAll(binary)}. If one holds text, pin its type to "string".`,
    );
  }
  return { metadata, annotations, rangeIndex, columns, textColumns };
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
