import { HarvesterError } from "../../lib/problem.js";
import type { LogEntry } from "../../schema/stored/log.js";
import { keys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { Catalog } from "./catalog.js";

/**
 * Throws if the pipeline's MongoDB records belong to another store. A run deletes the records of files that its commit
 * log lacks, so that log must contain the claim that last wrote the records. The log of another store, or of an older
 * copy of this store, does not.
 */
export async function checkOwnRecords(catalog: Catalog, store: ObjectStore, pipeline: string): Promise<void> {
  const last = await catalog.lastClaim(pipeline);
  if (!last || (await getRecord<LogEntry>(store, keys.entry(pipeline, last.number)))?.run_id === last.run_id) return;
  if (!(await catalog.get({ pipeline, file_state: { $ne: "DELETED" } }))) return;
  throw new HarvesterError(
    "DOCUMENTS_OF_ANOTHER_STORE",
    `MongoDB holds documents of ${pipeline} from the run ${last.run_id}, which this store has no record of`,
    `They are untouched. Check HARVESTER_STORE, or give the pipeline another id. If this store is to replace the other, run \`harvester documents adopt ${pipeline}\`, which deletes the documents that it lacks.`,
  );
}
