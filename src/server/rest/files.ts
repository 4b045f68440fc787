import { type Static, Type } from "@sinclair/typebox";
import pMap from "p-map";
import { documentIdIn, type Redact, shownKey } from "../../documents/redaction/names.js";
import { documentIdOf, sourceOfDocument } from "../../documents/sync/sources.js";
import { MIB } from "../../lib/limits.js";
import { HarvesterError, UsageError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { inCommitOrder, rejectFiles, rejectsIn, whenPublished } from "../../outputs/read-stored.js";
import { section } from "../../schema/config/building-blocks.js";
import { actionsOf, isRedaction } from "../../schema/documents/workflow.js";
import { Commit, DataFile, Reject } from "../../schema/rest/pipelines.js";
import { bytesIn } from "../../schema/stored/counts.js";
import type { HarvestedFile } from "../../schema/stored/log.js";
import { addCounts, noCounts } from "../../schema/stored/receipt.js";
import { keys } from "../../storage/keys.js";
import { requireEntry } from "../../storage/log/commit-log.js";
import { feedChanges } from "../../storage/log/feed-files.js";
import type { PipelineState } from "../../storage/log/pipeline-state.js";
import { VersionedRegistry } from "../../storage/versioned-registry.js";
import { requireScope } from "../auth.js";
import { requireKnown } from "./pipelines.js";
import { openedPlace, uploadNameRedactor, withSealedNext } from "./redacted-names.js";
import { type Call, download, route } from "./route.js";
import { Bytes, page, pageOf, paging } from "./shapes.js";
import { keyFor } from "./uploads.js";

const MAX_PAGE_BYTES = 8 * MIB;
const RECENT_ENTRIES = 60;

export const fileRoutes = [
  route({
    at: "GET /v1/pipelines/{id}/files",
    summary: "List a pipeline's data files, in commit order",
    query: paging,
    reply: pageOf(DataFile),
    async handle(call) {
      const { store, params, query } = call;
      const redact = await uploadNameRedactor(call, params.id);
      const [commit, key] = placeIn(redact ? openedPlace(call, query.after) : query.after);
      const state = await publishedState(call);
      const isAfter = (file: HarvestedFile): boolean =>
        file.commit > commit || (file.commit === commit && file.key > key);
      const files = [...state.sources.values()].flatMap((source) => source.files).filter(isAfter);
      const keyOf = redact ? redactedKeys(state, params.id, redact) : ({ key }: HarvestedFile): string => key;
      let fed = 0;
      for await (const { source } of feedChanges(store, params.id, state, commit)) {
        files.push(...source.files);
        if ((fed += source.files.length) > query.limit!) break;
      }
      files.sort(inCommitOrder);
      const entryOf = (file: HarvestedFile): [string, Static<typeof DataFile>] => {
        const { content, gzip, ...facts } = file;
        const shown = keyOf(file);
        return [`${file.commit}:${file.key}`, { name: shown.split("/").slice(2).join("/"), ...facts, key: shown }];
      };
      const listed = page(files.slice(0, query.limit! + 1).map(entryOf), query.limit!);
      return redact ? withSealedNext(call, listed) : listed;
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/files/{name}",
    summary: "Download a data file",
    description: "The name is its key, less `harvest/{id}/`. If the pipeline redacts, this needs `harvester:write`.",
    reply: Bytes,
    async handle(call) {
      const { store, settings, params } = call;
      await guardOriginals(call, params.id);
      const redact = await uploadNameRedactor(call, params.id);
      const documentId = redact && documentIdIn(params.name);
      const source = documentId && sourceOfDocument((await call.logs.current(params.id)).state, params.id, documentId);
      const object =
        (await store.stat(source ? source.files[0]!.key : keyFor(keys.harvest(params.id), params.name))) ??
        (settings.store.originals && (await store.stat(keys.originals(params.id) + params.name)));
      if (object) return download(call, store, object, redact?.(source ? source.name : params.name) ?? params.name);
      throw new HarvesterError(
        "FILE_UNKNOWN",
        `There is no file ${quote(params.name)}`,
        `GET /v1/pipelines/${params.id}/files lists them.`,
      );
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/volume",
    summary: "Get what a pipeline has committed lately",
    description: `The commits with data or rejects among the last ${RECENT_ENTRIES} entries of its log, the earliest first.`,
    reply: section({ commits: Type.Array(Commit) }),
    async handle(call) {
      const { store, logs, params } = call;
      await requireKnown(call);
      const { lastCommit } = (await logs.current(params.id)).state;
      const numbers = Array.from({ length: Math.min(lastCommit, RECENT_ENTRIES) }, (_, i) => lastCommit - i).reverse();
      const commitAt = async (commit: number): Promise<Static<typeof Commit>[]> => {
        const entry = await requireEntry(store, params.id, commit);
        if (entry.type !== "commit" || entry.changes.length === 0) return [];
        const counts = noCounts();
        for (const change of entry.changes) addCounts(counts, change.counts);
        const bytes = bytesIn(entry.changes.flatMap(({ files }) => files));
        return [{ commit, at: entry.at, run_id: entry.run_id, counts, bytes }];
      };
      return { commits: (await pMap(numbers, commitAt, { concurrency: 8 })).flat() };
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/rejects",
    summary: "List a pipeline's open rejects",
    query: paging,
    reply: pageOf(Reject),
    async handle(call) {
      const { store, params, query } = call;
      const [shown, afterKey] = placeIn(query.after);
      const items: Static<typeof Reject>[] = [];
      let bytes = 0;
      let next = "";
      for await (const file of rejectFiles(store, params.id, await publishedState(call), afterKey)) {
        let number = 0;
        for await (const rejects of rejectsIn(store, [file])) {
          for (const { id, source, position, reason, raw, raw_base64, retryable } of rejects) {
            if (++number <= shown && file.key === afterKey) continue;
            if (items.length === query.limit || bytes > MAX_PAGE_BYTES) return { items, next };
            items.push({ id, source, position, reason, raw, raw_base64, retryable });
            bytes = bytes + raw.length;
            next = `${number}:${file.key}`;
          }
        }
      }
      return { items };
    },
  }),
];

/** Requires the write scope if the pipeline redacts or ever has, since its originals still hold the redacted data. */
export async function guardOriginals({ caller, store, pipelines }: Call, id: string): Promise<void> {
  if (caller.scopes.includes("harvester:write")) return;
  const workflow = (await pipelines.get(id))?.config.documents?.workflow;
  const current =
    typeof workflow === "string" ? (await new VersionedRegistry(store, "workflow").get(workflow))?.value : workflow;
  if ((await store.stat(keys.redacts(id))) ?? (current && actionsOf(current).some(isRedaction)))
    requireScope(caller, "harvester:write");
}

function redactedKeys({ sources }: PipelineState, id: string, redact: Redact): (file: HarvestedFile) => string {
  const owners = new Map([...sources.values()].map((source) => [source.files[0], source]));
  return (file) => {
    const owner = owners.get(file);
    return shownKey(file.key, owner && documentIdOf(id, owner), redact);
  };
}

async function publishedState(call: Call): Promise<PipelineState> {
  await requireKnown(call);
  return whenPublished(await call.logs.current(call.params.id));
}

function placeIn(after = "0:"): [number, string] {
  const [, number, key = ""] = /^(\d+):([^]*)$/.exec(after) ?? [];
  if (number) return [Number(number), key];
  throw new UsageError("USAGE", `${quote(after)} is not a place in the list`, "Give the `next` of the page before.");
}
