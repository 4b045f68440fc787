import { messageOf, StoreError } from "../../lib/problem.js";
import type { Session } from "../../run/session.js";
import type { Config } from "../../schema/config/config.js";
import { type AuditAction, RUN_ACTOR } from "../../schema/documents/audit.js";
import type { Change } from "../../schema/stored/log.js";
import { keys } from "../../storage/keys.js";
import { isAudited, recordIfChanged } from "../audit/configs.js";
import { type Act, recordAct } from "../audit/record.js";
import { documentIdOf } from "./sources.js";

// What runs and operations put into the audit.

/** A run leaves fewer waiting objects than this to the next list, which saves it a connection to MongoDB. */
const MAX_WAITING = 100;

/** Records an operation, for these source files or else for the whole pipeline. A job that is taken over repeats it. */
export async function auditOperation(
  session: Session,
  config: Config | undefined,
  action: AuditAction,
  names?: string[],
): Promise<void> {
  const { store, writer, actor } = session;
  const pipeline = writer.log.id;
  if (!(await isAudited(store, pipeline, config))) return;
  const { run_id } = writer.run.claim;
  const documents = names?.map((name) => storedDocument(session, name));
  await recordAct(store, actor, { action, pipeline, documents, run_id, repeatKey: run_id });
}

/** A job's config was recorded when the service stored it. */
export async function auditConfig(config: Config, { store, writer, actor }: Session): Promise<void> {
  const { job, run_id } = writer.run.claim;
  if (!job) await recordIfChanged(store, actor, config, run_id);
}

/** Records, before each commit, the documents that the run itself brings in or takes away. */
export function auditCommits(config: Config, session: Session): void {
  const { store, writer, batch } = session;
  const { run_id } = writer.run.claim;
  const record = (action: AuditAction, documents: Act["documents"], detail: string): Promise<void> =>
    recordAct(store, RUN_ACTOR, { action, pipeline: config.id, documents, run_id, detail, repeatKey: "commit" });
  batch.audit = async (changes) => {
    const added = changes
      .filter(({ files }) => files.length > 0)
      .map(({ source }) => ({ id: documentIdOf(config.id, source), name: source.name }));
    const takenAway = (why: Change["reason"]): Act["documents"] =>
      changes
        .filter(({ reason, feed, files }) => reason === why && !feed && files.length === 0)
        .map(({ source }) => storedDocument(session, source.name));
    await record("harvest", added, `source ${config.source.type}`);
    await record("expire", takenAway("expired"), "retention.max_age");
    await record("remove", takenAway("rebuilt"), "rebuild");
  };
}

/** Keeps the audit's inbox short where no server does. A failure loses nothing, since the entries stay in the store. */
export async function fileAuditIfDue({ store, settings, notify }: Session): Promise<void> {
  const { mongoUrl } = settings.documents;
  if (!mongoUrl || (await store.names(keys.auditInbox, "", MAX_WAITING)).length < MAX_WAITING) return;
  const trail = new (await import("../audit/trail.js")).AuditTrail(mongoUrl);
  try {
    await trail.fileWaiting(store);
  } catch (error) {
    if (error instanceof StoreError && error.isTransient) throw error;
    notify({ code: "AUDIT_DELAYED", message: `${messageOf(error)}. The audit's entries wait in the store.` });
  } finally {
    await trail.close();
  }
}

function storedDocument({ writer }: Session, name: string): { id?: string; name: string } {
  const source = writer.state.sources.get(name);
  return { id: source && documentIdOf(writer.log.id, source), name };
}
