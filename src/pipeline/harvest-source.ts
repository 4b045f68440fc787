import pMap from "p-map";
import type { DocumentWork } from "../documents/sync/document-work.js";
import { type Inbox, inboxOf } from "../handlers/file.js";
import type { Handler } from "../handlers/handler.js";
import { handlerOf } from "../handlers/registry.js";
import { upkeepOf } from "../lifecycle/upkeep.js";
import { type Converter, convertLocally } from "../run/conversion.js";
import { Harvest } from "../run/harvest.js";
import type { Session } from "../run/session.js";
import type { Engine } from "../run/stage-source.js";
import { followStream } from "../run/stream/follow.js";
import { uploadFile } from "../run/upload.js";
import { openWidener } from "../run/widening/open.js";
import { type Config, httpCallOf, isEndless } from "../schema/config/config.js";
import type { LabelChange } from "../schema/documents/labels.js";
import { specOf } from "../schema/sources/registry.js";
import { withSteps } from "../steps/with-steps.js";
import { keys } from "../storage/keys.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { auditedRuns } from "./audited.js";

export interface HarvestOptions {
  /** Local files to upload first. */
  files?: { name: string; path: string }[];
  labels?: LabelChange;
  /** Harvests this upload alone. */
  only?: string;
  /** Whether a file is left to another run. */
  isLeftOut?: (name: string) => boolean;
}

/** Reads what is new in the config's source, and commits it. */
export async function harvestSource(
  config: Config,
  given: Session,
  { files = [], labels, only, isLeftOut }: HarvestOptions,
): Promise<void> {
  if (config.documents) (await auditedRuns()).auditCommits(config, given);
  const upkeep = await upkeepOf(config, given);
  // This comes first, so that a source that fails does not keep old data alive.
  await upkeep?.runIfDue();
  const session = upkeep ? { ...given, upkeep } : given;
  await (await openWidener(config, session))?.finishEarlier();
  const { store } = session;
  const handler = handlerOf(config);
  return withSteps(config, session, async (steps, httpSession) => {
    // This run was taken over after its one API call was committed. A second call would duplicate the records.
    if (session.writer.run.advanced && commitsOneCall(config)) return;
    if ("stream" in handler) return followStream(await handler.stream(), { config, session, steps, httpSession });
    await withDocuments(config, session, async (documents) => {
      await documents?.takeRequests();
      await documents?.checkWorkflow();
      // Upload only after claiming the pipeline, so that files cannot change under another active run.
      const inbox = inboxOf(config, store);
      if (inbox.store !== store) await inbox.store.prepare();
      await documents?.beforeUploads(files, labels);
      await pMap(files, ({ name, path }) => upload(inbox, name, path, session), { concurrency: 2 });
      const follow = documents && ((): Promise<void> => catchUp(documents, session));
      const converter = await openConverter({ config, session, steps });
      await new Harvest(config, session, steps, converter).run(without(handler.files, isLeftOut), only, follow);
    });
  });
}

function commitsOneCall(config: Config): boolean {
  const { source } = config;
  return httpCallOf(config) !== undefined && !isEndless(config) && !specOf(source).commitsInSteps?.(source);
}

function without(handler: Handler, isLeftOut: HarvestOptions["isLeftOut"]): Handler {
  if (!isLeftOut) return handler;
  return (context) =>
    handler({ ...context, isHarvested: (name, version) => isLeftOut(name) || context.isHarvested(name, version) });
}

/** A file that arrives after a purge has overtaken the run is taken back. */
async function upload(
  { store, prefix }: Inbox,
  name: string,
  path: string,
  { writer, signal }: Session,
): Promise<void> {
  await writer.checkOwner();
  await uploadFile(store, prefix + name, path, signal);
  await writer.checkOwner().catch(async (error: unknown) => {
    const { facts } = (await CommitLog.open(writer.log.store, writer.log.id)).state;
    if (facts.purging ?? facts.purged?.is_vacant) await store.remove(prefix + name);
    throw error;
  });
}

export async function openConverter(engine: Engine): Promise<Converter> {
  const { source, enrich } = engine.config;
  if (!specOf(source).usesSpark?.(source)) return { convert: convertLocally };
  const { erasures } = engine.session;
  const needsDataKey = erasures !== undefined && erasures.list.key === undefined;
  if (!enrich && !needsDataKey) return new (await import("../spark/engine.js")).SparkConverter(engine);
  const reason = enrich
    ? "the config has enrich"
    : "its erased values need the store's data key, which no cluster gets";
  const notice = { code: "SPARK_NOT_USED", message: `It was converted locally, because ${reason}.` };
  return { convert: async (task) => ({ ...(await convertLocally(task)), notice }) };
}

export async function withDocuments(
  config: Config,
  session: Session,
  work: (documents?: DocumentWork) => Promise<void>,
): Promise<void> {
  if (!config.documents) return tellOfLeftDocuments(config, session).then(() => work());
  (await auditedRuns()).auditCommits(config, session);
  const documents = new (await import("../documents/sync/document-work.js")).DocumentWork(config, session);
  try {
    await work(documents);
    await catchUp(documents, session);
  } finally {
    await documents.close();
  }
}

async function catchUp(documents: DocumentWork, session: Session): Promise<void> {
  await documents.catchUp();
  await (await auditedRuns()).fileAuditIfDue(session);
}

async function tellOfLeftDocuments({ id }: Config, { store, writer, notify }: Session): Promise<void> {
  if (writer.state.sources.size === 0 || writer.state.sources.ignoresOlderPages) return;
  if ((await store.list(keys.plans(id))).length === 0) return;
  const message =
    'The config no longer has "documents". Those that it made stay searchable as they were, whatever becomes of their files. To update or delete them, put "documents" back.';
  notify({ code: "DOCUMENTS_LEFT", message });
}
