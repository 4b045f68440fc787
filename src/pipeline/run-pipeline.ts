import pMap from "p-map";
import type { DocumentWork } from "../documents/sync/document-work.js";
import { inboxOf } from "../handlers/file.js";
import { handlerOf } from "../handlers/registry.js";
import { digest } from "../lib/digest.js";
import { UsageError } from "../lib/problem.js";
import { withTargets } from "../publish/with-targets.js";
import { type ConversionTask, type Converted, convertLocally } from "../run/conversion.js";
import { Harvest } from "../run/harvest.js";
import { reportFailure, runSession, type Session, type SessionOptions } from "../run/session.js";
import { followStream } from "../run/stream/follow.js";
import { findLocalFiles, uploadFile } from "../run/upload.js";
import { type Config, holdsCredentials, httpCallOf, isEndless } from "../schema/config/config.js";
import { ConfigError, validateConfig, type Validation } from "../schema/config/validate.js";
import { specOf } from "../schema/sources/registry.js";
import type { Receipt } from "../schema/stored/receipt.js";
import { withSteps } from "../steps/with-steps.js";
import { keys } from "../storage/keys.js";
import { putRecord } from "../storage/records.js";

export interface RunOptions extends SessionOptions {
  /** Local files or folders to upload first. */
  files?: string[];
  /** The config's file. A retry of rejects reads the config from there again. */
  configPath?: string;
  /** Harvests this upload alone. */
  only?: string;
}

/** The config of the pipeline's last run. */
export interface LastConfig {
  /** Left out if it may hold credentials. */
  config?: Config;
  path?: string;
}

/**
 * Runs a pipeline once, whatever its `schedule`. A run that fails also resolves, with a `failed` receipt.
 * It rejects only for an invalid config (`ConfigError`) or for `files` that cannot be found.
 */
export async function runPipeline(config: Config, options: RunOptions = {}): Promise<Receipt> {
  return runValidated(validateConfig(config), options);
}

export async function runValidated(validation: Validation, options: RunOptions): Promise<Receipt> {
  if (!validation.ok) {
    const { id, problems } = validation;
    throw new ConfigError(problems, id === undefined ? undefined : await reportFailure(id, options, problems));
  }
  const { config } = validation;
  const handler = handlerOf(config);
  if (!specOf(config.source).takesUploads && options.files?.length) {
    throw new UsageError("USAGE", `The source "${config.source.type}" takes no files`, "Name only the config.");
  }
  const files = await findLocalFiles(options.files ?? []);
  return runSession(config.id, options, async (session) => {
    const { store, signal } = session;
    const last: LastConfig = { config: holdsCredentials(config) ? undefined : config, path: options.configPath };
    const { carried } = session.writer;
    if (carried.config !== digest(last)) await putRecord(store, keys.config(config.id), last);
    carried.config = digest(last);
    const harvest = (): Promise<void> =>
      withSteps(config, session, async (steps, httpSession) => {
        // This run was taken over after its one API call was committed. A second call would duplicate the records.
        if (session.writer.run.advanced && httpCallOf(config) && !isEndless(config)) return;
        if ("stream" in handler) return followStream(await handler.stream(), { config, session, steps, httpSession });
        await withDocuments(config, session, async (documents) => {
          await documents?.takeRequests();
          await documents?.checkWorkflow();
          // Upload only after claiming the pipeline, so that files cannot change under another active run.
          const inbox = inboxOf(config, store);
          if (inbox.store !== store) await inbox.store.prepare();
          await pMap(files, ({ name, path }) => uploadFile(inbox.store, inbox.prefix + name, path, signal), {
            concurrency: 2,
          });
          await new Harvest(config, session, steps, convert).run(
            handler.files,
            options.only,
            documents && (() => documents.catchUp()),
          );
        });
      });
    await withTargets(config, session, harvest);
  });
}

/** A run that harvests nothing, and carries out the deletes and retries that were asked for. */
export function attendToDocuments(config: Config, options: SessionOptions): Promise<Receipt> {
  return runSession(config.id, options, (session) => withDocuments(config, session, () => Promise.resolve()));
}

async function convert(task: ConversionTask): Promise<Converted> {
  const { source } = task.config;
  const isOnSpark = specOf(source).usesSpark?.(source);
  return isOnSpark ? (await import("../spark/engine.js")).convertOnSpark(task) : convertLocally(task);
}

async function withDocuments(
  config: Config,
  session: Session,
  work: (documents?: DocumentWork) => Promise<void>,
): Promise<void> {
  if (!config.documents) return tellOfLeftDocuments(config, session).then(() => work());
  const documents = new (await import("../documents/sync/document-work.js")).DocumentWork(config, session);
  try {
    await work(documents);
    await documents.catchUp();
  } finally {
    await documents.close();
  }
}

async function tellOfLeftDocuments({ id }: Config, { store, writer, notify }: Session): Promise<void> {
  if (writer.state.sources.size === 0 || writer.state.sources.ignoresOlderPages) return;
  if ((await store.list(keys.plans(id))).length === 0) return;
  const message =
    'The config no longer has "documents". Those that it made stay searchable as they were, whatever becomes of their files. To update or delete them, put "documents" back.';
  notify({ code: "DOCUMENTS_LEFT", message });
}
