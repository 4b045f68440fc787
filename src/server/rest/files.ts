import { type Static, Type } from "@sinclair/typebox";
import { isAudited } from "../../documents/audit/configs.js";
import { documentIdIn, shownKey } from "../../documents/redaction/names.js";
import { pipelineNameRedactor } from "../../documents/redaction/pipeline-names.js";
import { documentIdOf, sourceOfDocument } from "../../documents/sync/sources.js";
import { MIB } from "../../lib/limits.js";
import { HarvesterError, UsageError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { rejectFiles, rejectsIn, whenPublished } from "../../outputs/read-stored.js";
import { loggedSchema } from "../../outputs/stored-schema.js";
import { section } from "../../schema/config/building-blocks.js";
import { actionsOf, isRedaction } from "../../schema/documents/workflow.js";
import { jsonSchemaDocument } from "../../schema/json-schema.js";
import { Commit, DataFile, Reject } from "../../schema/rest/pipelines.js";
import { plainFile, type SourceRecord } from "../../schema/stored/log.js";
import { keys } from "../../storage/keys.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { VOLUME_COMMITS } from "../../storage/log/pipeline-state.js";
import { filesAfter, type ListedFile, loadSources, sortKeyOf } from "../../storage/log/stored-files.js";
import { VersionedRegistry } from "../../storage/versioned-registry.js";
import { requireScope } from "../auth.js";
import { inRunner } from "../runners/requests.js";
import { audit } from "./audited.js";
import { knownLog } from "./pipelines.js";
import { openedPlace, uploadNameRedactor, withSealedNext } from "./redacted-names.js";
import { type Call, download, route, whileConnected } from "./route.js";
import { Bytes, page, pageOf, paging } from "./shapes.js";
import { keyFor } from "./uploads.js";

const MAX_PAGE_BYTES = 8 * MIB;

export const fileRoutes = [
  route({
    at: "GET /v1/pipelines/{id}/files",
    summary: "List a pipeline's data files, in commit order",
    query: paging,
    reply: pageOf(DataFile),
    async handle(call) {
      const { params, query } = call;
      const redact = await uploadNameRedactor(call, params.id);
      const [commit, key] = placeIn(redact ? openedPlace(call, query.after) : query.after);
      const files = await filesAfter(await publishedLog(call), commit, key, query.limit! + 1);
      const entryOf = ({ file, source }: ListedFile): [string, Static<typeof DataFile>] => {
        const facts = { ...plainFile(file), commit: file.commit };
        const shown = redact ? shownKey(file.key, source && documentIdOf(params.id, source), redact) : file.key;
        return [
          `${file.commit}:${sortKeyOf(file)}`,
          {
            name: shown.split("/").slice(2).join("/"),
            ...facts,
            key: shown,
            last_commit: file.original?.joined?.last_commit,
          },
        ];
      };
      const listed = page(files.map(entryOf), query.limit!);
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
      const config = (await call.pipelines.get(params.id))?.config;
      const [redact, hasDocuments] = await Promise.all([
        pipelineNameRedactor(store, params.id, config),
        isAudited(store, params.id, config),
      ]);
      const documentId = redact && documentIdIn(params.name);
      const source =
        documentId && sourceOfDocument(await loadSources(await call.logs.current(params.id)), params.id, documentId);
      const object =
        (await store.stat(source ? source.files[0]!.key : keyFor(keys.harvest(params.id), params.name))) ??
        (settings.store.originals && (await store.stat(keys.originals(params.id) + params.name)));
      if (object && hasDocuments) await auditDownload(call, object.key);
      if (object) return download(call, store, object, redact?.(source ? source.name : params.name) ?? params.name);
      throw new HarvesterError(
        "FILE_UNKNOWN",
        `There is no file ${quote(params.name)}`,
        `GET /v1/pipelines/${params.id}/files lists them.`,
      );
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/schema",
    summary: "Get the JSON Schema of a pipeline's records",
    reply: Type.Object({ $schema: Type.String(), title: Type.String() }, { additionalProperties: true }),
    async handle(call) {
      const { id } = call.params;
      const schema = loggedSchema(await knownLog(call));
      return schema ? jsonSchemaDocument(id, schema) : inRunner(call.runners, "schema", { id }, whileConnected(call));
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/volume",
    summary: "Get what a pipeline has committed lately",
    description: `Its last ${VOLUME_COMMITS} commits with data or rejects, the earliest first.`,
    reply: section({ commits: Type.Array(Commit) }),
    async handle(call) {
      const log = await knownLog(call);
      await log.migrate();
      return { commits: log.state.volume };
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/rejects",
    summary: "List a pipeline's open rejects",
    query: paging,
    reply: pageOf(Reject),
    async handle(call) {
      const { store, query } = call;
      const [shown, afterKey] = placeIn(query.after);
      const items: Static<typeof Reject>[] = [];
      let bytes = 0;
      let next = "";
      for (const file of await rejectFiles(await publishedLog(call))) {
        if (file.key < afterKey) continue;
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

async function auditDownload(call: Call, key: string): Promise<void> {
  const { id: pipeline, name } = call.params;
  const sources = await loadSources(await call.logs.current(pipeline));
  const isStoredAtKey = ({ files }: SourceRecord): boolean => files.some((file) => file.key === key);
  // A key differs from its file's name only if that name was used before.
  const named = sources.get(name);
  const source = named && isStoredAtKey(named) ? named : [...sources.values()].find(isStoredAtKey);
  const document = source ? { id: documentIdOf(pipeline, source), name: source.name } : { name };
  await audit(call, { action: "download", pipeline, documents: [document] });
}

async function publishedLog(call: Call): Promise<CommitLog> {
  return whenPublished(await knownLog(call));
}

function placeIn(after = "0:"): [number, string] {
  const [, number, key = ""] = /^(\d+):([^]*)$/.exec(after) ?? [];
  if (number) return [Number(number), key];
  throw new UsageError("USAGE", `${quote(after)} is not a place in the list`, "Give the `next` of the page before.");
}
