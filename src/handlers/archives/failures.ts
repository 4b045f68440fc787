import { HarvesterError, StoreError, toProblem } from "../../lib/problem.js";
import type { Failure, HandlerContext } from "../handler.js";

/** The failure of one file. Throws what ends the whole run. */
export function failureOf(error: unknown, name: string, { signal }: HandlerContext, archive?: string): Failure {
  if (error instanceof StoreError || signal.aborted) throw error;
  return { error: toProblem(error, name), archive };
}

/** A README or an empty file among the data cannot be taken out of a partner's archive, but it can be left out. */
export async function* hintingAtExclude<T>(blocks: AsyncIterable<T>): AsyncGenerator<T> {
  try {
    yield* blocks;
  } catch (error) {
    if (!(error instanceof HarvesterError) || !["FORMAT_MISMATCH", "FILE_EMPTY"].includes(error.code)) throw error;
    const hint = `If this member is not wanted, name it in source.exclude. Otherwise: ${error.hint}`;
    throw new HarvesterError(error.code, error.message, hint);
  }
}

/** Some buckets can hold both `june.zip` and `june.zip/a.csv`. */
export function nameClash(): HarvesterError {
  const message = "a file and a member of an archive both have this name";
  return new HarvesterError("NAME_INVALID", message, "Rename the file or the archive.");
}
