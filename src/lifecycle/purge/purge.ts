import { auditOperation } from "../../documents/sync/audited-runs.js";
import { plural } from "../../lib/words.js";
import type { Session } from "../../run/session.js";
import { takeFromSource, takeFromStream } from "../../run/taking-out.js";
import type { OperationOf } from "../../schema/lifecycle/operations.js";
import type { Change } from "../../schema/stored/log.js";
import type { Purging } from "../../schema/stored/removal.js";
import { totalsOf } from "../../storage/log/pipeline-state.js";
import { endScrub, scrubEntries } from "../../storage/log/scrub.js";
import { loadSources, streamFilesOf } from "../../storage/log/stored-files.js";
import type { OperationSpec } from "../operation.js";
import { inboxAt, shownChanges, whereaboutsOf } from "../remove/whereabouts.js";
import { emptiedEntry } from "./emptied-entry.js";
import { endOtherRuns } from "./jobs.js";
import { deleteConfig, deleteObjects } from "./objects.js";

const FILES_A_COMMIT = 500;

export const purgeSpec: OperationSpec<OperationOf<"purge">> = {
  async dryRun(_, context) {
    const { log, store, config } = context;
    const whereabouts = await whereaboutsOf(context, log.id, config);
    const inbox = inboxAt(whereabouts, store, log.id);
    const uploads = plural((await inbox.store.list(inbox.prefix)).length, "upload");
    const totals = totalsOf(log.state);
    const effects = [
      `This deletes everything that ${log.id} has stored: ${describe(totals)}.`,
      `It deletes ${uploads}${inbox.bucket ? `, which is all that the bucket ${inbox.bucket} holds` : ""}.`,
      ...(whereabouts.has_documents ? ["Its documents leave MongoDB and the search index."] : []),
      "Its config, schedule, position and receipts go too, and its other runs are cancelled. Nothing at a source is touched.",
    ];
    return { files: totals.files, records: totals.records, rejects: totals.rejects, effects };
  },

  async carryOut(_, session, config) {
    const { writer, batch } = session;
    const { run_id } = writer.run.claim;
    // The job was taken over after its last commit.
    if (writer.state.facts.purged?.run_id === run_id) return;
    const whereabouts = await whereaboutsOf(session, writer.log.id, config);
    await auditOperation(session, config, "purge");
    const others = writer.state.openRuns.filter((run) => run !== writer.run);
    const open_counts = Object.fromEntries(others.map(({ claim, tally }) => [claim.run_id, { ...tally.counts }]));
    const purging: Purging = { ...whereabouts, run_id, totals: totalsOf(writer.state), open_counts, next: "announce" };
    await batch.commitAlone({ facts: { purging } });
    await finishPurge(session, { isVacant: true });
  },
};

/** Does the rest of the purge that the log names. `isVacant` is false if this run goes on to harvest. */
export async function finishPurge(session: Session, { isVacant }: { isVacant: boolean }): Promise<void> {
  const { writer, batch, clock, notify } = session;
  const { log, state } = writer;
  const purging = state.facts.purging!;
  const { run_id } = purging;
  writer.summary.positions = () => [];
  writer.carried.config = undefined;

  if (purging.next === "announce") {
    await deleteConfig(writer);
    await removeDataFiles(session, purging);
    await session.flushFeedback();
    const receipts_gone_before = clock.now().toISOString();
    const purged = { entry: batch.number, run_id };
    await batch.commitAlone({ facts: { purging: { ...purging, next: "delete" }, purged, receipts_gone_before } });
  }
  const purged = state.facts.purged!;
  if (state.facts.purging!.next === "delete") {
    await scrubEntries(log, emptiedEntry, purged.entry - 1);
    await deleteObjects(writer, purging);
    if (purging.has_documents) {
      const { purgeDocuments } = await import("../../documents/sync/removal.js");
      await purgeDocuments(session, log.id, () => writer.checkOwner());
    }
    await batch.commitAlone({ facts: { purging: { ...purging, next: "cancel" } } });
  }
  await endOtherRuns(session, purging);
  await endScrub(writer, { purging: null, purged: { ...purged, is_vacant: isVacant || undefined } });
  notify({ code: "PURGED", message: `Deleted everything that ${log.id} had stored: ${describe(purging.totals)}.` });
}

/** Removes the data files by commits, so that each gets its `file.removed`. */
async function removeDataFiles({ writer, batch }: Session, purging: Purging): Promise<void> {
  const { log } = writer;
  const sources = [...(await loadSources(log)).values()].filter(({ files }) => files.length > 0);
  const changes = sources.map((source) => takeFromSource(source, "purged", { isUploadGone: true }));
  const streamKeys = (await streamFilesOf(log)).map(({ key }) => key);
  while (streamKeys.length > 0) changes.push(takeFromStream(streamKeys.splice(0, FILES_A_COMMIT), "purged"));

  let some: Change[] = [];
  let files = 0;
  for (const change of await shownChanges(log, purging, changes)) {
    some.push(change);
    files += change.replaces.length;
    if (files < FILES_A_COMMIT) continue;
    await batch.commitAlone({ changes: some });
    some = [];
    files = 0;
  }
  if (some.length > 0) await batch.commitAlone({ changes: some });
}

function describe({ files, records, rejects }: Purging["totals"]): string {
  return `${plural(files, "data file")} with ${plural(records, "record")}, and ${plural(rejects, "reject")}`;
}
