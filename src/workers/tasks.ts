import type { Converter } from "./converter.js";

/** What all blocks of a file share. It is sent to each thread once. */
export interface Setup {
  kind: keyof typeof CONVERTERS;
}

const CONVERTERS = {
  csv: async () => (await import("../formats/csv/block.js")).csvConverter,
  lines: async () => (await import("../formats/json/lines.js")).lineConverter,
  messages: async () => (await import("../formats/messages/json-values.js")).messageConverter,
  parquet: async () => (await import("../formats/parquet/block.js")).parquetConverter,
};

export async function converterFor(setup: Setup): Promise<Converter<unknown, unknown>> {
  const create = (await CONVERTERS[setup.kind]()) as (setup: Setup) => Converter<unknown, unknown>;
  return create(setup);
}

export interface Request {
  setup?: Setup;
  job: unknown;
  input: ArrayBufferLike;
  output: ArrayBufferLike;
}

export type Reply =
  /** `grown` is the output's memory, if the converter needed more. */
  | { result: unknown; length: number; grown?: ArrayBufferLike }
  | { error: { code?: string; message: string; hint?: string } };
