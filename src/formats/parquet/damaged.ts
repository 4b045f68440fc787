import { HarvesterError, messageOf } from "../../lib/problem.js";

export function damaged(error: unknown): never {
  if (error instanceof HarvesterError) throw error;
  throw new HarvesterError(
    "PARQUET_INVALID",
    `its Parquet data cannot be read: ${messageOf(error)}`,
    "Export it again.",
  );
}

/** Runs code that decodes the file's bytes, and reports its errors as damage. */
export function decoding<T>(decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    return damaged(error);
  }
}
