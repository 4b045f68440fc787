import { keys, serviceKeys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import { S3Store } from "../../storage/stores/s3-store.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { releaseTokens } from "../../storage/token-vault.js";
import type { Writer } from "../../storage/log/writer.js";
import type { Purging } from "../../schema/stored/removal.js";
import { inboxAt } from "../remove/whereabouts.js";

const KEYS_AT_ONCE = 500;

/** Throws once the id may have a new life, whose objects must stay. */
type Guard = () => Promise<void>;

/** Removes the objects under a prefix, and their folders. They are listed before `guard` is asked, so all are old. */
export async function clear(
  store: ObjectStore,
  prefix: string,
  guard: Guard,
  isSpared: (key: string) => boolean = () => false,
): Promise<void> {
  const doomed = (await store.list(prefix, true)).map(({ key }) => key).filter((key) => !isSpared(key));
  for (let first = 0; first < doomed.length; first += KEYS_AT_ONCE) {
    await guard();
    await store.removeMany(doomed.slice(first, first + KEYS_AT_ONCE));
  }
  await store.removeEmptyFolders?.(prefix);
}

/** Removes the service's config and schedule, so that no new job comes. */
export async function deleteConfig(writer: Writer): Promise<void> {
  const { store, id } = writer.log;
  await writer.checkOwner();
  await store.removeMany([serviceKeys.pipeline(id), serviceKeys.schedule(id), serviceKeys.fired(id)]);
}

/** Removes all of the pipeline's objects but its log, its followers' positions, and the purge's lease and receipt. */
export async function deleteObjects(writer: Writer, purging: Purging): Promise<void> {
  const { store, id } = writer.log;
  const guard = (): Promise<void> => writer.checkOwner();
  await abortUploadsInParts(store, id, guard);
  const inbox = inboxAt(purging, store, id);
  if (inbox.bucket) await clear(inbox.store, "", guard);
  for (const prefix of [keys.uploads(id), keys.harvest(id), keys.rejected(id), keys.originals(id)])
    await clear(store, prefix, guard);
  await clear(store, keys.staging(id), guard, (key) => key === keys.lease(id, writer.run.number));
  await store.remove(keys.unclaimedFailure(id));
  await releaseTokens(store, id, guard);
  // A follower's position is a number. Without it, what it has read before the purge would be read again.
  const isSpared = (key: string): boolean =>
    key.startsWith(keys.log(id)) || key.startsWith(keys.followers(id)) || key.includes(purging.run_id);
  await clear(store, keys.state(id), guard, isSpared);
}

async function abortUploadsInParts(store: ObjectStore, id: string, guard: Guard): Promise<void> {
  for (const { key } of await store.list(keys.multiparts(id))) {
    const open = await getRecord<{ bucket: string; name: string; upload: string }>(store, key);
    const bucket = open && store.bucket(open.bucket);
    await guard();
    if (open && bucket instanceof S3Store) await bucket.client.abortUpload(open.name, open.upload);
  }
}
