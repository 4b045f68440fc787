import { type Static, Type } from "@sinclair/typebox";
import type { Filter } from "mongodb";
import { type DocumentRecord, shownRecord } from "../../documents/catalog/record.js";
import { wholeRecord } from "../../documents/catalog/texts.js";
import { deleteRequestFor, leaveRequest, type Request } from "../../documents/sync/requests.js";
import { filterByTrueName, sourceOfDocument } from "../../documents/sync/sources.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { section } from "../../schema/config/building-blocks.js";
import { Document, State, StateChange } from "../../schema/rest/documents.js";
import { Accepted, Upload } from "../../schema/rest/pipelines.js";
import { requireSetting } from "../../schema/settings/settings.js";
import { loadSources } from "../../storage/log/stored-files.js";
import { mayUse } from "../auth.js";
import { guardOriginals } from "./files.js";
import { type Call, download, pipelineFilter, route } from "./route.js";
import { checkCorrelationId, jobKeys, submit } from "./runs.js";
import { Bytes, page, pageOf, paging, PATH_PARAMETERS } from "./shapes.js";
import { measuredBody, placeFor } from "./uploads.js";

const filters = {
  pipeline: Type.Optional(PATH_PARAMETERS.id),
  state: Type.Optional(State),
  name: Type.Optional(
    Type.String({
      description:
        "The whole `file_name`. With `pipeline` and `harvester:write`, also the true name of a redacted one.",
    }),
  ),
};

export const documentRoutes = [
  route({
    at: "POST /v1/pipelines/{id}/documents/{name}",
    summary: "Add a document",
    description: "It is stored before the reply, and gets a run of its own. A name that exists gets 409.",
    query: jobKeys,
    body: Bytes,
    statuses: [202],
    reply: section({ ...Accepted.properties, ...Upload.properties }),
    async handle(call) {
      const { params, query, settings } = call;
      const config = await documentsConfig(call, params.id);
      requireSetting(settings.documents.tikaUrl, "HARVESTER_TIKA_URL", "documents");
      checkCorrelationId(query.correlation_id);
      const { store, key, isNew } = await placeFor(call, config, params.name);
      const isHarvested = (await loadSources(await call.logs.current(params.id))).get(params.name)?.files.length;
      const { chunks, summary } = measuredBody(call);
      const run = (): Promise<Static<typeof Accepted>> => submit(call, "run", { config, only: params.name }, query);
      if (isNew && !isHarvested && (await store.create(key, chunks))) return { ...(await run()), ...summary() };
      // This may be a retry of a request whose server died after storing the file but before submitting its run.
      if (!isHarvested && !(await call.queue.list()).some(({ pipeline }) => pipeline === params.id)) await run();
      throw new HarvesterError(
        "DOCUMENT_EXISTS",
        `The document ${quote(params.name)} exists`,
        "Delete it first, or PUT an upload of this name and run the pipeline to replace it.",
      );
    },
  }),

  route({
    at: "GET /v1/documents",
    summary: "List documents, without their text",
    query: { ...filters, parent: Type.Optional(PATH_PARAMETERS.document_id), ...paging },
    reply: pageOf(Document),
    async handle(call) {
      const { state, parent, after, limit } = call.query;
      const filter = {
        pipeline: pipelineFilter(call),
        file_state: state ?? { $ne: "DELETED" as const },
        ...(await nameFilter(call)),
        parent,
      };
      const records = await (await call.documents.catalog()).page(filter, after ?? "", limit! + 1);
      return page(
        records.map((record) => [record._id, shownRecord(record)]),
        limit!,
      );
    },
  }),

  route({
    at: "GET /v1/documents/{document_id}",
    summary: "Get a document's metadata and text",
    query: { text: Type.Optional(Type.Boolean({ default: true, description: "`false` leaves the text out." })) },
    reply: Document,
    async handle(call) {
      const record = await documentOf(call);
      if (call.query.text) return shownRecord(await wholeRecord(call.store, record));
      return shownRecord({ ...record, document: record.document && { ...record.document, content: undefined } });
    },
  }),

  route({
    at: "GET /v1/documents/{document_id}/original",
    summary: "Download a document's original",
    description:
      "A member of an archive or e-mail has none of its own, and gets 409. If its pipeline redacts, this needs `harvester:write`.",
    reply: Bytes,
    async handle(call) {
      const record = await uploadedDocumentOf(call);
      await guardOriginals(call, record.pipeline);
      // Check the commit log: a newer version of the file takes the same key before the catalog is updated.
      const sources = await loadSources(await call.logs.current(record.pipeline));
      const current = sourceOfDocument(sources, record.pipeline, record._id, record.attrs.sha256)?.files[0];
      const object = current && (await call.store.stat(current.key));
      if (!object) throw unknown(call);
      return download(call, call.store, object, record.file_name);
    },
  }),

  route({
    at: "DELETE /v1/documents/{document_id}",
    summary: "Delete a file with its upload, members and index entries",
    statuses: [202],
    reply: Accepted,
    async handle(call) {
      const record = await uploadedDocumentOf(call);
      await documentsConfig(call, record.pipeline);
      const sources = await loadSources(await call.logs.current(record.pipeline));
      const source = sourceOfDocument(sources, record.pipeline, record._id, record.attrs.sha256);
      const request = source && deleteRequestFor(sources, source.name);
      if (!request) throw unknown(call);
      return ask(call, record.pipeline, request);
    },
  }),

  route({
    at: "POST /v1/documents/{document_id}/retry",
    summary: "Read a document again",
    statuses: [202],
    reply: Accepted,
    async handle(call) {
      const { pipeline, _id } = await documentOf(call);
      return ask(call, pipeline, { type: "retry", id: _id });
    },
  }),

  route({
    at: "POST /v1/pipelines/{id}/reprocess",
    summary: "Take a pipeline's documents through the current version of its workflow",
    statuses: [202],
    reply: Accepted,
    handle: (call) => ask(call, call.params.id, { type: "reprocess" }),
  }),

  route({
    at: "GET /v1/document-states",
    summary: "List past changes of documents' states, the earliest first",
    query: {
      ...filters,
      name: Type.Optional(Type.String({ description: "The whole `file_name`." })),
      document_id: Type.Optional(PATH_PARAMETERS.document_id),
      ...paging,
    },
    reply: pageOf(StateChange),
    async handle(call) {
      const { state, name, document_id, after, limit } = call.query;
      const filter = { pipeline: pipelineFilter(call), file_state: state, file_name: name, document_id };
      const [time = "", id = ""] = after?.split("_") ?? [];
      const changes = await (await call.documents.catalog()).changes(filter, { time, id }, limit! + 1);
      return page(
        changes.map(({ _id, unsent, ...change }) => [`${change.time}_${_id}`, { id: _id, ...change }]),
        limit!,
      );
    },
  }),
];

/** Filters by name. A read-only caller matches only redacted names, and so cannot test guesses at an unredacted one. */
async function nameFilter(call: Call<{ pipeline?: string; name?: string }>): Promise<Filter<DocumentRecord>> {
  const { pipeline, name } = call.query;
  if (name === undefined) return {};
  if (pipeline === undefined || !call.caller.scopes.includes("harvester:write")) return { file_name: name };
  const sources = await loadSources(await call.logs.current(pipeline));
  const byTrueName = await filterByTrueName(await call.documents.catalog(), sources, pipeline, name);
  return byTrueName ? { $or: [{ file_name: name }, byTrueName] } : { file_name: name };
}

async function documentOf(call: Call): Promise<DocumentRecord> {
  const record = await (
    await call.documents.catalog()
  ).get({ _id: call.params.document_id, file_state: { $ne: "DELETED" } });
  if (record && mayUse(call.caller, record.pipeline)) return record;
  throw unknown(call);
}

async function uploadedDocumentOf(call: Call): Promise<DocumentRecord> {
  const record = await documentOf(call);
  if (record.root === record._id) return record;
  throw new HarvesterError(
    "DOCUMENT_IS_MEMBER",
    `${quote(record.file_name)} is inside another file`,
    `Use that file's id, ${record.root}.`,
  );
}

async function documentsConfig({ pipelines }: Call, id: string): ReturnType<typeof pipelines.configOf> {
  const config = await pipelines.configOf(id);
  if (config.documents) return config;
  throw new HarvesterError(
    "WRONG_SOURCE",
    `The pipeline ${id} has no documents`,
    'Give its config "format": "other" and "documents": {}.',
  );
}

/**
 * Stores a document request. A run in progress picks it up first; the job submitted here ensures that some run does.
 */
async function ask(call: Call, id: string, request: Request): Promise<Static<typeof Accepted>> {
  const config = await documentsConfig(call, id);
  await leaveRequest(call.store, id, request);
  return submit(call, "documents", { config });
}

function unknown({ params }: Call): HarvesterError {
  return new HarvesterError(
    "DOCUMENT_UNKNOWN",
    `There is no document ${params.document_id}`,
    "GET /v1/documents lists them.",
  );
}
