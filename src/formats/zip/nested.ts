import { LIMITS } from "../../lib/limits.js";
import { HarvesterError, StoreError } from "../../lib/problem.js";
import { type ArchiveEntry, openArchive } from "./archive.js";
import { entryInput, withRandomAccess } from "./entry-input.js";
import { ZIP_NAME } from "./signature.js";

/** The entries, and those of the `.zip` files among them, to the limit of depth. One that cannot be read adds none. */
export async function* withInnerEntries(
  entries: ArchiveEntry[],
  signal: AbortSignal,
  depth = 1,
): AsyncGenerator<ArchiveEntry> {
  for (const entry of entries) {
    yield entry;
    if (depth === LIMITS.zipDepth || !ZIP_NAME.test(entry.path)) continue;
    try {
      yield* withRandomAccess(entryInput(entry.path, entry, signal), async function* (inner) {
        yield* withInnerEntries(await openArchive(inner), signal, depth + 1);
      });
    } catch (error) {
      if (!(error instanceof HarvesterError) || error instanceof StoreError || signal.aborted) throw error;
    }
  }
}
