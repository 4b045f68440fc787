import pMap from "p-map";
import { auditOperation } from "../../documents/sync/audited-runs.js";
import { StoreError, toProblem } from "../../lib/problem.js";
import { plural } from "../../lib/words.js";
import { dropKeptOf } from "../../publish/log-records.js";
import type { Session } from "../../run/session.js";
import { removeUpload } from "../../run/upload.js";
import type { OperationOf } from "../../schema/lifecycle/operations.js";
import { recordsIn } from "../../schema/stored/counts.js";
import { fileIdOf } from "../../schema/stored/health.js";
import type { CommitContent } from "../../schema/stored/log.js";
import { trim } from "../compaction/trim.js";
import type { OperationSpec } from "../operation.js";
import { select, type Selection } from "./selection.js";
import { inboxAt, shownChanges, whereaboutsOf } from "./whereabouts.js";

export const removeSpec: OperationSpec<OperationOf<"remove">> = {
  async dryRun({ names }, context) {
    const { log, store, config } = context;
    const selection = await select(names, log, inboxAt(await whereaboutsOf(context, log.id, config), store, log.id));
    const { files, rejects } = selection;
    const effects = [`This removes ${describe(selection)}.`];
    return { files: files.length, records: recordsIn(files), rejects: recordsIn(rejects), effects };
  },

  async carryOut({ names }, session, config) {
    const { store, writer, batch } = session;
    const { log } = writer;
    // The job was taken over after its commit.
    if (writer.run.tally.notices.some(({ code }) => code === "REMOVED")) return;
    const whereabouts = await whereaboutsOf(session, log.id, config);
    const selection = await select(names, log, inboxAt(whereabouts, store, log.id));
    const { uploads, releases } = selection;
    const taken = new Set(selection.files.map(({ key }) => key));
    const trims = await trim(session, selection.trimmed, "removed", ({ key }) => !taken.has(key));
    const changes = [...selection.changes, ...trims];
    const isOfSources = uploads.length > 0 || changes.some(({ feed }) => !feed);
    const ofFiles = changes.filter(({ feed }) => !feed).map(({ source }) => source);
    await auditOperation(session, config, "remove", [...new Set([...uploads, ...ofFiles].map(({ name }) => name))]);
    await batch.commitAlone({
      changes: await shownChanges(log, whereabouts, changes),
      releases,
      source_report: { files: Object.fromEntries(uploads.map(({ name }) => [fileIdOf(name), null])) },
      notices: [{ code: "REMOVED", message: `Removed ${describe(selection)}.` }],
      facts: {
        removing: isOfSources ? { ...whereabouts, uploads } : undefined,
        lost_batches: changes.some(({ feed }) => feed) || undefined,
      },
    });
    if (isOfSources) await finishRemoval(session);
  },
};

/** Deletes what a committed `remove` has left outside the log's files: uploads, copies for targets, and documents. */
export async function finishRemoval(session: Session): Promise<void> {
  const { store, writer, batch, signal } = session;
  const { log } = writer;
  const removing = log.state.facts.removing!;
  const inbox = inboxAt(removing, store, log.id);
  const remove = async ({ name, version }: { name: string; version?: string }): Promise<void> => {
    if (version !== undefined)
      await removeUpload(inbox.store, inbox.prefix + name, { version }, () => writer.checkOwner());
  };
  await pMap(removing.uploads, remove, { concurrency: 8 });
  await dropKeptOf(log, new Set(removing.uploads.map(({ name }) => name)));
  const errors: CommitContent["errors"] = [];
  try {
    if (removing.has_documents) await (await import("../../documents/sync/removal.js")).dropRemovedDocuments(session);
  } catch (error) {
    if (error instanceof StoreError || signal.aborted) throw error;
    const problem = toProblem(error);
    errors.push({ ...problem, hint: `${problem.hint} The files are removed. Repeat this to delete their documents.` });
  }
  await batch.commitAlone({ errors, facts: { removing: null } });
}

function describe({ uploads, files, rejects }: Selection): string {
  const deleted = uploads.filter(({ version }) => version !== undefined);
  const data = `${plural(files.length, "data file")} with ${plural(recordsIn(files), "record")}`;
  return `${plural(deleted.length, "upload")}, ${data}, and ${plural(recordsIn(rejects), "reject")}`;
}
