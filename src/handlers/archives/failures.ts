import { HarvesterError, StoreError, toProblem } from "../../lib/problem.js";
import type { Failure, HandlerContext } from "../handler.js";

/** The failure of one file. Throws what ends the whole run. */
export function failureOf(error: unknown, name: string, { signal }: HandlerContext, archive?: string): Failure {
  if (error instanceof StoreError || signal.aborted) throw error;
  return { error: toProblem(error, name), archive };
}

/** Some buckets can hold both `june.zip` and `june.zip/a.csv`. */
export function nameClash(): HarvesterError {
  const message = "a file and a member of an archive both have this name";
  return new HarvesterError("NAME_INVALID", message, "Rename the file or the archive.");
}
