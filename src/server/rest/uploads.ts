import { createHash, randomUUID } from "node:crypto";
import { Type } from "@sinclair/typebox";
import { isAuditedUnder } from "../../documents/audit/configs.js";
import { type Inbox, inboxOf } from "../../handlers/file.js";
import { HarvesterError, messageOf, type Problem, toProblem } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { Config, Source } from "../../schema/config/config.js";
import { Accepted, Upload } from "../../schema/rest/pipelines.js";
import { sourceTypesWhere } from "../../schema/sources/registry.js";
import { fileIdOf } from "../../schema/stored/health.js";
import { storedFilesOf } from "../../schema/stored/log.js";
import { PUSHED } from "../../storage/keys.js";
import { checkKey, foldersOf } from "../../storage/log/key-allocator.js";
import { loadSources } from "../../storage/log/stored-files.js";
import type { Job, Order } from "../jobs/job.js";
import { keyReused } from "../jobs/queue.js";
import { TaskToBlame } from "../runners/death.js";
import { inRunner } from "../runners/requests.js";
import { audit } from "./audited.js";
import { idempotency, keyedRunId, underKey } from "./idempotency.js";
import { openedPlace, uploadNameRedactor, withSealedNext } from "./redacted-names.js";
import { bodyBytes, bodyChunks, type Call, route, whileConnected } from "./route.js";
import { accepted, checkCorrelationId, jobKeys, queueJob } from "./runs.js";
import { Bytes, page, pageOf, paging } from "./shapes.js";

const TAKE_UPLOADS = sourceTypesWhere((spec) => spec.takesUploads);

export const uploadRoutes = [
  route({
    at: "PUT /v1/pipelines/{id}/uploads/{name}",
    summary: "Upload a file",
    description:
      "It replaces an upload of this name, whole or not at all, which needs `harvester:write`. The next run harvests it.",
    scope: "harvester:upload",
    body: Bytes,
    statuses: [201, 200],
    reply: Upload,
    async handle(call) {
      const { id: pipeline, name } = call.params;
      const config = await call.pipelines.configOf(pipeline);
      const { store, key, isNew } = await placeFor(call, config, name);
      await refuseUnlessAllowed(call, name, isNew);
      const { chunks, summary } = measuredBody(call);
      const body = (await isAuditedUnder(call.store, config)) ? auditedAtEnd(call, chunks, isNew) : chunks;
      if (mayReplace(call)) await store.put(key, body);
      else if (!(await store.create(key, body))) throw mayNotReplace(name);
      void call.reply.code(isNew ? 201 : 200);
      return summary();
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/uploads",
    summary: "List a pipeline's uploads",
    description: "If the pipeline redacts, only a token with `harvester:write` gets their true names.",
    query: paging,
    reply: pageOf(Upload),
    async handle(call) {
      const { caller, params, query } = call;
      const redact = caller.scopes.includes("harvester:write") ? undefined : await uploadNameRedactor(call, params.id);
      const after = (redact ? openedPlace(call, query.after) : query.after) ?? "";
      const { store, prefix } = inboxFor(call, await call.pipelines.configOf(call.params.id));
      const objects = await store.listPage(prefix, after && prefix + after, query.limit! + 1);
      const uploads = objects.map(({ key, size }) => ({ name: key.slice(prefix.length), bytes: size }));
      const listed = page(
        uploads.map((upload) => [upload.name, upload]),
        query.limit!,
      );
      if (!redact) return listed;
      const items = listed.items.map(({ name, bytes }) => ({ name: redact(name), bytes }));
      return withSealedNext(call, { ...listed, items });
    },
  }),

  route({
    at: "DELETE /v1/pipelines/{id}/uploads/{name}",
    summary: "Remove an upload",
    description: "What was harvested from it stays.",
    statuses: [204],
    async handle(call) {
      const { id, name } = call.params;
      const config = await call.pipelines.configOf(id);
      const { store, prefix } = inboxFor(call, config);
      if (!(await store.stat(keyFor(prefix, name))))
        throw new HarvesterError(
          "UPLOAD_UNKNOWN",
          `There is no upload ${quote(name)}`,
          `GET /v1/pipelines/${id}/uploads lists them.`,
        );
      if (await isAuditedUnder(call.store, config))
        await audit(call, { action: "withdraw", pipeline: id, documents: [{ name }] });
      await store.remove(prefix + name);
      // Only a run can tell the log that a failed file is gone.
      if (fileIdOf(name) in (await call.logs.current(id)).state.health.failed_files)
        await call.queue.submit({ pipeline: id, kind: "run" }, { config, only: name });
    },
  }),

  route({
    at: "POST /v1/pipelines/{id}/records",
    summary: "Push records to an external-api pipeline",
    description:
      "The body is a JSON object, an array or JSON Lines. It is stored before the reply, and gets a run of its own.",
    query: jobKeys,
    headers: idempotency,
    body: Type.Unknown(),
    statuses: [202],
    reply: Accepted,
    async handle(call) {
      const { settings, params, query } = call;
      const config = await call.pipelines.configOf(params.id);
      const { store, prefix } = inboxFor(call, config, ["external-api"]);
      checkCorrelationId(query.correlation_id);
      const bytes = await bodyBytes(call, settings.maxBodyBytes, "HARVESTER_MAX_BODY");
      const keyedId = keyedRunId(call, "records");
      const sha256 = createHash("sha256").update(bytes).digest("hex");
      // Validate before storing: an unreadable body in the store would fail every later run too.
      const fault = await faultIn(call, config, bytes);
      async function queueAs(run_id: string = randomUUID()): Promise<Job> {
        // A repeat gets its first reply, even if the config has changed since.
        const isRefused = fault && !(keyedId && (await call.queue.job(run_id)));
        if (isRefused) throw new HarvesterError("RECORDS_INVALID", fault.message, `Nothing was stored. ${fault.hint}`);
        const only = PUSHED + run_id;
        const order: Order = { config, only };
        async function prepare(): Promise<void> {
          const head = await call.logs.recentHead(params.id);
          if (await store.create(prefix + only, bytes)) order.newSince = head;
          else if (!(await store.get(prefix + only))?.equals(bytes)) throw keyReused();
        }
        return queueJob(call, "run", order, { ...query, run_id, isNewId: !keyedId, sha256, prepare });
      }
      return accepted(await underKey(call, "records", queueAs), call);
    },
  }),
];

/** Records the upload once its last byte has come, and before it is stored. A body that is cut off leaves no entry. */
async function* auditedAtEnd(call: Call, chunks: AsyncIterable<Buffer>, isNew: boolean): AsyncGenerator<Buffer> {
  const { id: pipeline, name } = call.params;
  yield* chunks;
  const action = isNew && !(await isHarvested(call, name)) ? "upload" : "replace";
  await audit(call, { action, pipeline, documents: [{ name }] });
}

export function mayReplace({ caller }: Call): boolean {
  return caller.scopes.includes("harvester:write");
}

/** A file whose upload is gone may still have its output, which a new upload of that name would replace. */
export async function refuseUnlessAllowed(call: Call, name: string, isNew: boolean): Promise<void> {
  if (!mayReplace(call) && (!isNew || (await isHarvested(call, name)))) throw mayNotReplace(name);
}

export function mayNotReplace(name: string): HarvesterError {
  return new HarvesterError(
    "FORBIDDEN",
    `${quote(name)} exists, and the token may only add files`,
    "Choose another name, or use a token with harvester:write.",
  );
}

async function isHarvested({ logs, params }: Call, name: string): Promise<boolean> {
  const source = (await loadSources(await logs.current(params.id))).get(name);
  if (source?.is_archive) return !source.deleted;
  return source !== undefined && storedFilesOf(source).length > 0;
}

/** Why a run would fail these pushed records whole. */
async function faultIn(call: Call, config: Config, bytes: Buffer): Promise<Problem | undefined> {
  const file = { name: "The body", bytes };
  try {
    return await inRunner(call.runners, "checkRecords", { config, file }, whileConnected(call));
  } catch (error) {
    if (error instanceof TaskToBlame) return toProblem(error);
    throw error;
  }
}

/** Refuses a name that would lead out of its prefix. */
export function keyFor(prefix: string, name: string): string {
  try {
    if (/[\p{Cc}\p{Cs}\\]/u.test(name)) throw new Error("it holds a backslash or a control character");
    checkKey(prefix + name);
    return prefix + name;
  } catch (error) {
    throw new HarvesterError(
      "NAME_INVALID",
      `${quote(name)} cannot be used: ${messageOf(error)}`,
      "Choose another name.",
    );
  }
}

function inboxFor({ store }: Call, config: Config, types = TAKE_UPLOADS): Inbox {
  if (types.includes(config.source.type)) return inboxOf(config, store);
  throw new HarvesterError(
    "WRONG_SOURCE",
    `The source of ${config.id} is "${config.source.type}"`,
    `This route is for: ${types.join(", ")}.`,
  );
}

/**
 * Resolves where an upload is stored. Refuses a name that would be both a file and a folder, which neither a file
 * system nor MinIO can hold.
 */
export async function placeFor(
  call: Call,
  config: Config,
  name: string,
  types?: Source["type"][],
): Promise<Inbox & { key: string; isNew: boolean }> {
  const inbox = inboxFor(call, config, types);
  const { store, prefix, bucket } = inbox;
  const key = keyFor(prefix, name);
  const clash = (what: string): HarvesterError =>
    new HarvesterError("NAME_CLASH", `${what} already`, "Choose another name.");
  if (bucket) await store.prepare();
  for (const folder of foldersOf(name))
    if (await store.stat(prefix + folder)) throw clash(`${quote(folder)} is a file`);
  const isNew = !(await store.stat(key));
  if (isNew && (await store.names(`${key}/`, "", 1)).length > 0) throw clash(`${quote(name)} is a folder`);
  return { ...inbox, key, isNew };
}

export function measuredBody(call: Call): {
  chunks: AsyncIterable<Buffer>;
  summary: () => { name: string; bytes: number; sha256: string };
} {
  const hash = createHash("sha256");
  let bytes = 0;
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const chunk of bodyChunks(call, call.settings.maxUploadBytes, "HARVESTER_MAX_UPLOAD")) {
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }
  return { chunks: chunks(), summary: () => ({ name: call.params.name, bytes, sha256: hash.digest("hex") }) };
}
