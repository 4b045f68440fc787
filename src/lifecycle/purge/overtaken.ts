import { StoreError } from "../../lib/problem.js";
import type { Session } from "../../run/session.js";
import { keys } from "../../storage/keys.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { scrubEntries } from "../../storage/log/scrub.js";
import { emptiedEntry } from "./emptied-entry.js";
import { clear } from "./objects.js";

/** Takes back what a run has written after a purge overtook it. `now` is the log as it is now. */
export async function undoAfterPurge(session: Session, now: CommitLog): Promise<void> {
  const { store, writer, documents } = session;
  const { id } = now;
  const { purged } = now.state.facts;
  if (!purged || purged.entry <= writer.state.head) return;
  // An erase overwrites entries too, with copies that hold more than the purge has left.
  if (writer.run.claim.operation === "erase") await scrubEntries(now, emptiedEntry, purged.entry - 1);
  // In a new life these keys are its own, and its runs replace or remove what does not belong.
  if (!purged.is_vacant) return;

  async function guard(): Promise<void> {
    if (await now.hasSuccessor()) throw new StoreError("RUN_DISPLACED", `${id} has run again`, "Nothing needs doing.");
  }
  const folders = [keys.targets(id), keys.keptFiles(id), keys.allTexts(id), keys.tasks(id), keys.plans(id)];
  for (const folder of [...folders, keys.staging(id)]) await clear(store, folder, guard);
  for (const folder of [keys.uploads(id), keys.harvest(id), keys.rejected(id), keys.originals(id)])
    await store.removeEmptyFolders?.(folder);
  await guard();
  await store.removeMany([keys.config(id), keys.enrichHealth(id), keys.redacts(id), keys.staleness(id)]);
  await store.removeMany([keys.auditKey(id), keys.auditedConfig(id)]);
  if (documents.counts) await (await import("../../documents/sync/removal.js")).purgeDocuments(session, id, guard);
}
