import { type Static, Type } from "@sinclair/typebox";
import { type Input, inputOf } from "../../formats/read-context.js";
import { draftSource, SAMPLE_RECORDS, sampleOf } from "../../inspect/sample.js";
import { Config } from "../../schema/config/config.js";
import { masked } from "../../schema/config/masking.js";
import { ConfigError } from "../../schema/config/validate.js";
import { Draft, Sample } from "../../schema/rest/pipelines.js";
import { MAX_CONFIG_BYTES, validateAgain } from "../tenant-config.js";
import { configIn } from "./pipelines.js";
import { bodyBytes, type Call, formWithFile, isForm, route, whileConnected } from "./route.js";
import { Bytes } from "./shapes.js";
import { keyFor } from "./uploads.js";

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
      const { config, input } = await configAndFileIn(call);
      return sample(config, call, input);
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
      const { config, input } = await configAndFileIn(call);
      const { settings, store } = call;
      const { source, notices } = await draftSource(config, { settings, store, input, signal: whileConnected(call) });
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
      return sample(config, call, bytes.length > 0 ? inputOf("sample", bytes) : undefined);
    },
  }),
];

async function configAndFileIn(call: Call): Promise<{ config: Config; input?: Input }> {
  if (!isForm(call)) return configIn(call, await bodyBytes(call, MAX_CONFIG_BYTES));
  const { json, name, bytes } = await formWithFile(call, "config");
  return { ...(await configIn(call, json)), input: inputOf(name, bytes) };
}

function sample(
  config: Config,
  call: Call<{ limit?: number; upload?: string }>,
  input?: Input,
): Promise<Static<typeof Sample>> {
  const { settings, store, query } = call;
  const only = query.upload && keyFor("", query.upload);
  return sampleOf(config, { settings, store, input, only, signal: whileConnected(call), limit: query.limit! });
}
