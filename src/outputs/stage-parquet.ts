import { SchemaObserver } from "../formats/record-schema/observer.js";
import type { OutputPin } from "../schema/config/output-pins.js";
import type { StagedPart } from "../schema/stored/log.js";
import type { RecordSchema } from "../schema/stored/record-schema.js";
import { besidePartitions, parquetTypesOf } from "./parquet/choose-types.js";
import { type Compression, digestOfTypes, type ParquetTypes } from "./parquet/column-types.js";
import type * as ParquetFiles from "./parquet/files.js";
import type { Stager } from "./staging.js";

/** How a Parquet file is written. With neither `types` nor `schema`, its own records decide its types. */
export interface ParquetOptions {
  /** They must hold every record. */
  types?: ParquetTypes;
  /** A schema that covers all the records that have been pulled so far. */
  schema?: () => RecordSchema;
  pins?: OutputPin[];
  /** The names of the file's partitions. */
  partitions?: string[];
  threads?: number;
}

/** Loads the Parquet writer and reader, which a run that stores JSON never needs. */
export function parquetFiles(): Promise<typeof ParquetFiles> {
  return import("./parquet/files.js");
}

export async function typesInFooter(stored: AsyncIterable<Buffer>): Promise<ParquetTypes> {
  const { footerOf } = await parquetFiles();
  return (await footerOf(stored)).types;
}

export async function stageParquet(
  stage: Stager,
  lines: AsyncIterable<Buffer>,
  compression: Compression,
  { types, schema, pins, partitions, threads = 0 }: ParquetOptions,
): Promise<StagedPart> {
  const { writeParquet } = await parquetFiles();
  const observer = new SchemaObserver();
  async function* observed(): AsyncGenerator<Buffer> {
    for await (const block of lines) {
      if (!types && !schema) observer.observe(block);
      yield block;
    }
  }
  const typesSoFar = (): ParquetTypes =>
    types ?? besidePartitions(parquetTypesOf(schema?.() ?? observer.schema, pins).types, partitions);
  return stageFile(stage, (onWritten) =>
    writeParquet(observed(), { compression, threads, types: typesSoFar }, onWritten),
  );
}

/** Stages a copy of a Parquet file under types that hold its records. Columns whose type stays are not encoded again. */
export async function retype(stage: Stager, stored: AsyncIterable<Buffer>, types: ParquetTypes): Promise<StagedPart> {
  const { retypeParquet } = await parquetFiles();
  return stageFile(stage, (onWritten) => retypeParquet(stored, types, onWritten));
}

async function stageFile(
  stage: Stager,
  write: (onWritten: ParquetFiles.OnWritten) => AsyncIterable<Buffer>,
): Promise<StagedPart> {
  let written: Pick<StagedPart, "records" | "types"> | undefined;
  const staged = await stage(write(({ records, types }) => (written = { records, types: digestOfTypes(types) })));
  return { ...staged, ...written! };
}
