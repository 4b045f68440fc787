import { type Inbox, uploadBucketOf } from "../../handlers/file.js";
import type { Config } from "../../schema/config/config.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import type { Change } from "../../schema/stored/log.js";
import type { Whereabouts } from "../../schema/stored/removal.js";
import { keys } from "../../storage/keys.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";

/**
 * Where a pipeline keeps things outside its prefixes, by its config or else by its last run. Throws if it has documents
 * that these settings cannot reach.
 */
export async function whereaboutsOf(
  { store, settings }: { store: ObjectStore; settings: Settings },
  id: string,
  config: Config | undefined,
): Promise<Whereabouts> {
  const last = await getRecord<{ config?: Config; bucket?: string }>(store, keys.config(id));
  const known = config ?? last?.config;
  const bucket = known ? uploadBucketOf(known, store) : last?.bucket;
  // Such a config was refused, and the bucket is not the pipeline's.
  const isOwn = bucket !== store.s3?.bucket;
  const has_documents = await hasMadeDocuments(store, id);
  if (has_documents) {
    requireSetting(settings.documents.mongoUrl, "HARVESTER_MONGO_URL", "a pipeline with documents");
    requireSetting(settings.documents.search, "HARVESTER_ELASTICSEARCH_URL", "a pipeline with documents");
  }
  return { bucket: isOwn ? bucket : undefined, has_documents };
}

export function inboxAt({ bucket }: Whereabouts, store: ObjectStore, id: string): Inbox {
  const own = bucket === undefined ? undefined : store.bucket(bucket);
  return own ? { store: own, prefix: "", bucket } : { store, prefix: keys.uploads(id) };
}

/** The changes as events may show them: a pipeline with documents may redact its files' names. */
export async function shownChanges(
  log: CommitLog,
  { has_documents }: Whereabouts,
  changes: Change[],
): Promise<Change[]> {
  if (!has_documents) return changes;
  return (await import("../../documents/sync/upload-names.js")).withKeptRedaction(log, changes);
}

/** Whether any config since the last purge has made documents. */
export async function hasMadeDocuments(store: ObjectStore, id: string): Promise<boolean> {
  return (await store.names(keys.plans(id), "", 1)).length > 0;
}
