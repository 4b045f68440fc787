import { patiently, type RetryPolicy } from "../../clients/outage.js";
import { codeOf, messageOf } from "../../lib/problem.js";
import type { Session } from "../../run/session.js";
import { requireSetting } from "../../schema/settings/settings.js";
import { Catalog } from "../catalog/catalog.js";
import { checkOwnRecords } from "../catalog/ownership.js";
import { SearchIndex } from "../search/search-index.js";
import { DocumentFollower } from "./follower.js";
import { originalsOf } from "./originals.js";

// What a remove and a purge do to documents. Neither needs a config.

const ENTRIES_AT_ONCE = 1000;

function retryPolicyOf({ clock, signal, onWait, settings }: Session): RetryPolicy {
  return { clock, signal, onWait, waitMs: settings.documents.outageWaitMs };
}

/** Deletes the documents whose files the log no longer holds, and reads no other. */
export async function dropRemovedDocuments(session: Session): Promise<void> {
  const { settings, store, writer, broker, onEvent } = session;
  const { run_id, correlation_id } = writer.run.claim;
  const pipeline = writer.log.id;
  const follower = new DocumentFollower({
    run: { pipeline, run_id, correlation_id },
    documents: {},
    settings,
    store,
    claim: writer.run.number,
    audience: { broker, onEvent, kafka: settings.kafka },
    retryPolicy: retryPolicyOf(session),
    sources: () => writer.state.sources,
    checkOwner: () => writer.checkOwner(),
    onIndexed(records) {
      const counts = (session.documents.counts ??= { searchable: 0, skipped: 0, failed: 0, deleted: 0 });
      counts.deleted += records.length;
    },
  });
  try {
    await follower.dropAllBut(originalsOf(pipeline, session));
    for (const notice of await follower.announce()) session.notify(notice);
  } finally {
    await follower.close();
  }
}

/**
 * Takes a pipeline out of the index and of MongoDB, with its history of states. Each batch is found before `guard` is
 * asked, so that a paused purge deletes nothing of a later life.
 */
export async function purgeDocuments(session: Session, pipeline: string, guard: () => Promise<void>): Promise<void> {
  const { mongoUrl, search } = session.settings.documents;
  const attempt = <T>(action: () => Promise<T>): Promise<T> => patiently(retryPolicyOf(session), action);
  const catalog = new Catalog(requireSetting(mongoUrl, "HARVESTER_MONGO_URL", "documents"), attempt);
  const index = new SearchIndex(requireSetting(search, "HARVESTER_ELASTICSEARCH_URL", "documents"), attempt);
  try {
    await checkOwnRecords(catalog, session.store, pipeline);
    await catalog.purge(pipeline, guard);
    if (await index.search({ size: 0 })) await purgeIndex(index, pipeline, guard);
  } catch (error) {
    if (codeOf(error) !== "DOCUMENTS_OF_ANOTHER_STORE") throw error;
    session.notify({ code: "DOCUMENTS_LEFT", message: `${messageOf(error)}. They are untouched.` });
  } finally {
    await Promise.all([catalog.close(), index.close()]);
  }
}

async function purgeIndex(index: SearchIndex, pipeline: string, guard: () => Promise<void>): Promise<void> {
  for (;;) {
    await index.refresh();
    const found = await index.search({
      query: { term: { pipeline } },
      size: ENTRIES_AT_ONCE,
      _source: false,
      version: true,
    });
    const hits = found?.hits.hits ?? [];
    if (hits.length === 0) return;
    await guard();
    await index.write(hits.map(({ _id, _version }) => ({ id: _id!, revision: _version! + 1 })));
  }
}
