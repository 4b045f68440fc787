import { type Static, Type } from "@sinclair/typebox";
import { recordPreview } from "../../documents/audit/previews.js";
import { MAX_SECONDS, SAMPLE_RECORDS, TIMED_OUT } from "../../inspect/sample.js";
import { ExactJson } from "../../lib/exact-json.js";
import { toProblem } from "../../lib/problem.js";
import { Config } from "../../schema/config/config.js";
import { masked } from "../../schema/config/masking.js";
import { ConfigError } from "../../schema/config/validate.js";
import { Draft, Sample } from "../../schema/rest/pipelines.js";
import { TaskToBlame } from "../runners/death.js";
import { inRunner } from "../runners/requests.js";
import type { SentFile, TaskInput, TaskOutput } from "../runners/tasks.js";
import { MAX_CONFIG_BYTES, validateAgain } from "../tenant-config.js";
import { actorOf } from "./audited.js";
import { configIn } from "./pipelines.js";
import { bodyBytes, type Call, formWithFile, isForm, route, whileConnected } from "./route.js";
import { Bytes } from "./shapes.js";
import { keyFor } from "./uploads.js";

/** A sample keeps its own time limit. This later one is for a sample that is stuck in a loop. */
const STUCK_MS = 1000 * (MAX_SECONDS + 5);

const sampling = {
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: SAMPLE_RECORDS.most, default: SAMPLE_RECORDS.default })),
};

export const sampleRoutes = [
  route({
    at: "POST /v1/preview",
    summary: "Show the records that a config would store",
    description:
      "It reads a form's file, the pipeline's uploads, the first page of an API, or a topic. Nothing is stored.",
    query: { ...sampling, upload: Type.Optional(Type.String({ description: "Only the upload of this name." })) },
    body: Config,
    formPart: "config",
    reply: Sample,
    async handle(call) {
      const { config, file } = await configAndFileIn(call);
      return sample(config, call, file);
    },
  }),

  route({
    at: "POST /v1/draft",
    summary: "Guess a source's format, records_path and pagination",
    description: "It reads a form's file, the pipeline's first upload, or the first page of an API. Nothing is stored.",
    body: Config,
    formPart: "config",
    reply: Draft,
    async handle(call) {
      const { config, file } = await configAndFileIn(call);
      const { source, notices } = await inTime(call, "draft", { config, file });
      return { source: masked({ ...config, source }).source, notices };
    },
  }),

  route({
    at: "POST /v1/pipelines/{id}/preview",
    summary: "Show the records that a stored pipeline would store",
    description: "A body is read as a file, in place of the source.",
    query: sampling,
    body: Bytes,
    isBodyOptional: true,
    reply: Sample,
    async handle(call) {
      const { settings } = call;
      const config = await call.pipelines.configOf(call.params.id);
      const validation = validateAgain(config, settings);
      if (!validation.ok) throw new ConfigError(validation.problems);
      const bytes = await bodyBytes(call, settings.maxBodyBytes, "HARVESTER_MAX_BODY");
      return sample(config, call, bytes.length > 0 ? { name: "sample", bytes } : undefined);
    },
  }),
];

async function configAndFileIn(call: Call): Promise<{ config: Config; file?: SentFile }> {
  if (!isForm(call)) return configIn(call, await bodyBytes(call, MAX_CONFIG_BYTES));
  const { json, name, bytes } = await formWithFile(call, "config");
  return { ...(await configIn(call, json)), file: { name, bytes } };
}

async function sample(
  config: Config,
  call: Call<{ limit?: number; upload?: string }>,
  file?: SentFile,
): Promise<Static<typeof Sample>> {
  const { limit, upload } = call.query;
  const only = upload && keyFor("", upload);
  if (!file) await recordPreview(call.store, actorOf(call), config, only);
  try {
    const { records, ...remarks } = await inTime(call, "preview", { config, file, only, limit: limit! });
    return { records: records.map((text) => new ExactJson(text)), ...remarks };
  } catch (error) {
    if (!(error instanceof TaskToBlame)) throw error;
    return { records: [], rejects: [], notices: [], errors: [toProblem(error)] };
  }
}

async function inTime<Name extends "preview" | "draft">(
  call: Call,
  name: Name,
  input: TaskInput<Name>,
): Promise<TaskOutput<Name>> {
  const stuck = new AbortController();
  const timedOut = new TaskToBlame(TIMED_OUT.code, TIMED_OUT.message, TIMED_OUT.hint);
  const timer = setTimeout(() => stuck.abort(timedOut), STUCK_MS);
  try {
    const output = await inRunner(call.runners, name, input, AbortSignal.any([whileConnected(call), stuck.signal]));
    // A sample that was stopped gives what it had by then, and no error.
    stuck.signal.throwIfAborted();
    return output;
  } finally {
    clearTimeout(timer);
  }
}
