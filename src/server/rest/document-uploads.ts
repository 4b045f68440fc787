import { randomUUID } from "node:crypto";
import { type Static, type TObject, Type } from "@sinclair/typebox";
import { type Arrival, labelNewUpload, labelUploads, type PipelineFiles } from "../../documents/sync/labelling.js";
import { HarvesterError, UsageError } from "../../lib/problem.js";
import { MOMENT, startTimeOf } from "../../lib/units.js";
import { quote } from "../../lib/words.js";
import { section } from "../../schema/config/building-blocks.js";
import { type LabelChange, labelChangeOf } from "../../schema/documents/labels.js";
import { Accepted, Upload } from "../../schema/rest/pipelines.js";
import { requireSetting } from "../../schema/settings/settings.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { audit } from "./audited.js";
import { documentsConfig, sourceFileOf, sourcesOf } from "./document-calls.js";
import { type Call, route } from "./route.js";
import { checkCorrelationId, jobKeys, submit } from "./runs.js";
import { Bytes } from "./shapes.js";
import { measuredBody, placeFor } from "./uploads.js";

const uploadKeys = {
  tag: Type.Optional(Type.Array(Type.String(), { description: "A tag for the document. It may be given again." })),
  field: Type.Optional(Type.Array(Type.String(), { description: "`NAME=VALUE`. It may be given again." })),
  modified_at: Type.Optional(Type.String({ description: "The file's own time: a day, or a time with its zone." })),
  ...jobKeys,
};
type UploadCall = Call<Static<TObject<typeof uploadKeys>>>;

const Stored = section({ ...Accepted.properties, ...Upload.properties });
const upload = { query: uploadKeys, body: Bytes, statuses: [202], reply: Stored };
const REPLACING =
  "The earlier original is deleted. The document keeps its tags and fields; new bytes give it a new id.";

export const documentUploadRoutes = [
  route({
    at: "POST /v1/pipelines/{id}/documents/{name}",
    summary: "Add a document",
    description: "It is stored before the reply, and gets a run of its own. A name that exists gets 409.",
    scope: "harvester:upload",
    ...upload,
    async handle(call) {
      const { id, name } = call.params;
      const incoming = await incomingDocument(call, id, name);
      const { store, key, isNew, isHarvested, labels } = incoming;
      const label = async (isStored: boolean): Promise<void> =>
        labelNewUpload(await filesOf(call, id), incoming.arrival(), labels, isStored);
      if (
        isNew &&
        !isHarvested &&
        (await store.create(
          key,
          incoming.body("upload", () => label(false)),
        ))
      ) {
        await label(true);
        return incoming.submit();
      }
      // This may be a retry of a request whose server died after storing the file but before submitting its run.
      if (!isHarvested && !(await call.queue.list()).some(({ pipeline }) => pipeline === id)) await incoming.submit();
      throw new HarvesterError(
        "DOCUMENT_EXISTS",
        `The document ${quote(name)} exists`,
        "Choose another name, or send it with PUT to replace that document.",
      );
    },
  }),

  route({
    at: "PUT /v1/pipelines/{id}/documents/{name}",
    summary: "Add a document, or replace the one with this name",
    description: REPLACING,
    ...upload,
    handle: (call) => replace(call, call.params.id, call.params.name),
  }),

  route({
    at: "PUT /v1/documents/{document_id}/original",
    summary: "Replace a document",
    description: REPLACING,
    ...upload,
    async handle(call) {
      const { id, pipeline, source } = await sourceFileOf(call);
      return replace(call, pipeline, source.name, id);
    },
  }),
];

async function replace(call: UploadCall, pipeline: string, name: string, id?: string): Promise<Static<typeof Stored>> {
  const incoming = await incomingDocument(call, pipeline, name, id);
  const { store, key, isNew, isHarvested, labels } = incoming;
  const label = async (): Promise<void> => labelUploads(await filesOf(call, pipeline), [incoming.arrival()], labels);
  await store.put(key, incoming.body(isNew && !isHarvested ? "upload" : "replace", label));
  await label();
  return incoming.submit();
}

/** A request's body on its way into the store. */
interface IncomingDocument {
  store: ObjectStore;
  key: string;
  /** No upload has its name. */
  isNew: boolean;
  /** The log has a file with its name. */
  isHarvested: boolean;
  labels?: LabelChange;
  /** The bytes. The act is put on record and `label` is called after the last one, and so before the store has the file. */
  body(action: "upload" | "replace", label: () => Promise<void>): AsyncIterable<Buffer>;
  /** Call it once the body has been read. */
  arrival(): Arrival;
  /** Submits its run. */
  submit(): Promise<Static<typeof Stored>>;
}

async function incomingDocument(
  call: UploadCall,
  pipeline: string,
  name: string,
  id?: string,
): Promise<IncomingDocument> {
  const { tag, field, modified_at, ...jobOptions } = call.query;
  const config = await documentsConfig(call, pipeline);
  requireSetting(call.settings.documents.tikaUrl, "HARVESTER_TIKA_URL", "documents");
  checkCorrelationId(jobOptions.correlation_id);
  const labels = labelChangeOf(tag, field);
  const at = modified_at === undefined ? undefined : timeOf(modified_at);
  const { store, key, isNew } = await placeFor(call, config, name);
  const isHarvested = Boolean((await sourcesOf(call, pipeline)).get(name)?.files.length);
  const { chunks, summary } = measuredBody(call);
  const run_id = randomUUID();
  let measured: ReturnType<typeof summary> | undefined;
  return {
    store,
    key,
    isNew,
    isHarvested,
    labels,
    async *body(action, label) {
      yield* chunks;
      measured = summary();
      await audit(call, { action, pipeline, documents: [{ id, name }], run_id });
      await label();
    },
    arrival: () => ({ name, modified: at === undefined ? undefined : { sha256: measured!.sha256, at } }),
    async submit() {
      const accepted = await submit(call, "run", { config, only: name }, { ...jobOptions, run_id, isNewId: true });
      return { ...accepted, ...measured!, name };
    },
  };
}

async function filesOf(call: Call, pipeline: string): Promise<PipelineFiles> {
  return { store: call.store, pipeline, sources: await sourcesOf(call, pipeline) };
}

function timeOf(moment: string): string {
  const time = MOMENT.test(moment) ? startTimeOf(moment) : NaN;
  if (!Number.isNaN(time)) return new Date(time).toISOString();
  const hint = "Write 2027-01-31, or 2027-01-31T18:00:00Z. In a URL, write + as %2B.";
  throw new UsageError("USAGE", `modified_at: ${quote(moment)} is not a time`, hint);
}
