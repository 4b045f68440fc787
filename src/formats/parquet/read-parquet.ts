import { buffer } from "node:stream/consumers";
import { type AsyncBuffer, type FileMetaData, parquetMetadataAsync, parquetScan, type RowGroup } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { LIMITS, MIB } from "../../schema/limits.js";
import { pathKeys } from "../../schema/path.js";
import { HarvesterError, messageOf } from "../../schema/problem.js";
import { quote, quoteAll } from "../../schema/words.js";
import { distinctNames } from "../csv/header.js";
import { alignColumns, foldName, learnColumns, matchNames } from "../drift.js";
import { type Block, BlockBuilder, type Input, type Reading, recordTooLarge, truncated } from "../reading.js";
import { reportMissingFields } from "../unmatched.js";
import { columnsOf, type ParquetColumn, plainMetadata } from "./schema.js";
import { UnfitValue } from "./values.js";

export async function* readParquet(input: Input, reading: Reading): AsyncGenerator<Block> {
  const file = rangesOf(input);
  const metadata = await readMetadata(file);
  const columns = chooseColumns(metadata, reading);
  const plain = plainMetadata(metadata);
  const prefixes = columns.map(({ name }, index) => `${index === 0 ? "" : ","}${JSON.stringify(name)}:`);
  const block = new BlockBuilder();
  let records = 0;

  for (const group of plain.row_groups) {
    const values = await readGroup(file, { ...plain, row_groups: [group], num_rows: group.num_rows }, columns);
    for (let row = 0; row < Number(group.num_rows); row++) {
      const position = { record: ++records };
      let fault: string | undefined;
      let json = "{";
      for (const [index, { name, write }] of columns.entries()) {
        try {
          json += prefixes[index] + write(values[index]![row]);
        } catch (error) {
          if (!(error instanceof UnfitValue)) throw error;
          fault ??= `column ${quote(name)}: ${error.message}`;
          json += `${prefixes[index]}null`;
        }
      }
      const origin = { position, raw: `${json}}` };
      if (json.length > LIMITS.recordBytes)
        throw recordTooLarge(`in row ${records}`, "Leave its largest columns out with fields.");
      if (fault) block.reject(origin, fault, false);
      else block.add(origin.raw, () => origin);
      if (block.isFull) yield block.take();
    }
  }
  yield block.take();
}

function rangesOf(input: Input): AsyncBuffer {
  return {
    byteLength: input.size,
    async slice(start, end = input.size) {
      const bytes = await buffer(input.bytes(start, Math.min(end, input.size)));
      return bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length);
    },
  };
}

async function readMetadata(file: AsyncBuffer): Promise<FileMetaData> {
  const ending = Buffer.from(await file.slice(Math.max(0, file.byteLength - 4))).toString();
  if (ending === "PARE")
    throw new HarvesterError("PARQUET_INVALID", "it is encrypted", "Export it without encryption.");
  if (ending !== "PAR1") throw truncated("it has no Parquet footer");
  return parquetMetadataAsync(file, { geoparquet: false }).catch(damaged);
}

/** The top-level columns to read, under the names and in the order that records give them. */
function chooseColumns(metadata: FileMetaData, reading: Reading): ParquetColumn[] {
  const { options, fields, learned, notify } = reading;
  const pinnedText = Object.entries(options.columns ?? {}).filter(([, { type }]) => type === "string");
  const textNames = new Set(pinnedText.map(([path]) => foldName(pathKeys(path)[0] ?? "")));
  const inFile = columnsOf(metadata, (name) => textNames.has(foldName(name)));
  const names = distinctNames(inFile.map(({ name }) => name));
  const all = alignColumns(names, learned.columns).map(({ index, name }) => ({ ...inFile[index]!, name }));
  reading.learned = {
    columns: learnColumns(
      all.map(({ name, type }) => ({ name, type })),
      learned.columns,
      notify,
    ),
  };

  let chosen = all;
  if (fields) {
    const wanted = [...new Set(fields.map((field) => pathKeys(field)[0] ?? ""))];
    const indexes = matchNames(
      wanted,
      all.map(({ name }) => name),
    );
    chosen = wanted.flatMap((name, i) => (indexes[i] === undefined ? [] : [{ ...all[indexes[i]]!, name }]));
    if (chosen.length === 0) reportMissingFields(fields, fields, names, notify);
  }
  const binary = chosen.filter(({ type }) => type === "binary").map(({ name }) => name);
  if (binary.length > 0) {
    notify(
      "PARQUET_BINARY",
      `Binary columns are given as base64: ${quoteAll(binary)}. If one holds text, pin its type to "string".`,
    );
  }
  return chosen;
}

async function readGroup(
  file: AsyncBuffer,
  metadata: FileMetaData,
  columns: ParquetColumn[],
): Promise<ArrayLike<unknown>[]> {
  const ids = columns.map(({ id }) => id);
  const rowEnd = Number(metadata.num_rows);
  if (rowEnd === 0) return [];
  checkGroupSize(metadata.row_groups[0]!, new Set(ids));
  const values: ArrayLike<unknown>[] = [];
  try {
    const scan = await parquetScan({ file, metadata, columns: ids, compressors, utf8: false });
    for (const column of ids) values.push(await scan.readColumn({ column, rowStart: 0, rowEnd }));
  } catch (error) {
    damaged(error);
  }
  if (values.some(({ length }) => length !== rowEnd))
    damaged(new Error("a column has fewer values than its row group has rows"));
  return values;
}

function checkGroupSize({ columns }: RowGroup, ids: Set<string>): void {
  const chunks = columns.flatMap(({ meta_data }) =>
    meta_data && ids.has(meta_data.path_in_schema[0]!) ? [meta_data] : [],
  );
  const bytes = chunks.reduce((sum, chunk) => sum + Number(chunk.total_uncompressed_size), 0);
  if (bytes <= LIMITS.rowGroupBytes) return;
  const message = `a row group is larger than the limit of ${LIMITS.rowGroupBytes / MIB} MiB`;
  throw new HarvesterError(
    "ROW_GROUP_TOO_LARGE",
    message,
    "Export it with smaller row groups, or choose fewer fields.",
  );
}

function damaged(error: unknown): never {
  if (error instanceof HarvesterError) throw error;
  throw new HarvesterError(
    "PARQUET_INVALID",
    `its Parquet data cannot be read: ${messageOf(error)}`,
    "Export it again.",
  );
}
