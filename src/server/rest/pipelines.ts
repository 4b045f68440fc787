import { Readable } from "node:stream";
import { type Static, Type } from "@sinclair/typebox";
import pMap from "p-map";
import type { Input } from "../../formats/reading.js";
import { SAMPLE_RECORDS, sampleOf } from "../../run/sample.js";
import { pipelineIds, statusFrom } from "../../run/status.js";
import { section } from "../../schema/building-blocks.js";
import { Config, isEndless, isPipelineId } from "../../schema/config.js";
import { nextScheduled } from "../../schema/cron.js";
import { digest } from "../../schema/digest.js";
import { masked } from "../../schema/masking.js";
import { HarvesterError } from "../../schema/problem.js";
import { tenantFaults } from "../../schema/trust.js";
import { ConfigError, validationOf } from "../../schema/validate.js";
import { mayUse, requirePipeline } from "../auth.js";
import { claimsPipeline, type OpenJob } from "../jobs/job.js";
import type { StoredPipeline } from "../pipelines.js";
import { MAX_CONFIG_BYTES, readTenantConfig } from "../tenant-config.js";
import { bodyBytes, type Call, route, whileConnected } from "./route.js";
import { Bytes, page, pageOf, paging, Pipeline, Sample } from "./shapes.js";

const sampling = {
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: SAMPLE_RECORDS.most, default: SAMPLE_RECORDS.default })),
};

export const pipelineRoutes = [
  route({
    at: "GET /v1/pipelines",
    summary: "List pipelines",
    query: paging,
    reply: pageOf(Pipeline),
    async handle(call) {
      const { after = "", limit } = call.query;
      const [stored, run, jobs] = await Promise.all([call.pipelines.ids(), pipelineIds(call.store), call.queue.list()]);
      const ids = [...new Set([...stored, ...run])].filter((id) => id > after && mayUse(call.caller, id)).sort();
      const { items, next } = page(
        ids.map((id) => [id, id]),
        limit!,
      );
      return {
        items: await pMap(items, async (id) => viewOf(id, await call.pipelines.getIfSound(id), jobs, call), {
          concurrency: 8,
        }),
        next,
      };
    },
  }),

  route({
    at: "PUT /v1/pipelines/{id}",
    summary: "Store a pipeline's config",
    description:
      "This starts its schedule, and no run. A polling or Kafka run that is under way starts anew under a changed config. `[hidden]` keeps a stored credential.",
    body: Config,
    statuses: [200, 201],
    reply: Pipeline,
    async handle(call) {
      const { queue, pipelines, params } = call;
      const { config, earlier } = await configIn(call, params.id);
      const stored = await pipelines.put(config, earlier, earlier?.correlation_id);
      const jobs = await queue.list();
      for (const job of jobs) {
        if (job.pipeline !== config.id || job.kind !== "endless" || job.isCancelled) continue;
        if (digest([(await queue.orderOf(job))?.config ?? config]) === digest([config])) continue;
        const { correlation_id } = (await queue.job(job.run_id)) ?? {};
        if (isEndless(config)) await queue.submit({ pipeline: config.id, kind: "endless", correlation_id }, { config });
        else await queue.cancel(job);
      }
      void call.reply.code(earlier ? 200 : 201);
      return viewOf(config.id, stored, jobs, call);
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}",
    summary: "Get a pipeline's config and state",
    reply: Pipeline,
    async handle(call) {
      await requireKnown(call);
      return viewOf(call.params.id, await call.pipelines.get(call.params.id), await call.queue.list(), call);
    },
  }),

  route({
    at: "DELETE /v1/pipelines/{id}",
    summary: "Remove a pipeline's config and schedule, and cancel its runs",
    description: "Its uploads, data and receipts stay. A later config with this id goes on from them.",
    statuses: [204],
    async handle(call) {
      const { pipelines, queue, params } = call;
      await requireKnown(call);
      await pipelines.remove(params.id);
      for (const job of await queue.list()) if (job.pipeline === params.id) await queue.cancel(job);
    },
  }),

  route({
    at: "POST /v1/validate",
    summary: "Check a config",
    description: "One that is not valid gets 422, with each fault under `errors`.",
    body: Config,
    reply: section({ valid: Type.Literal(true) }),
    handle: (call) => configIn(call).then(() => ({ valid: true as const })),
  }),

  route({
    at: "POST /v1/preview",
    summary: "Show the records that a config would store",
    description: "It reads the pipeline's uploads, the first page of an API, or a topic. Nothing is stored.",
    query: sampling,
    body: Config,
    reply: Sample,
    handle: async (call) => sample((await configIn(call)).config, call),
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
      // The operator may have closed what was open when it was stored.
      const validation = validationOf(config, [...tenantFaults(config, settings, settings.trust)]);
      if (!validation.ok) throw new ConfigError(validation.problems);
      const bytes = await bodyBytes(call, settings.maxBodyBytes, "HARVESTER_MAX_BODY");
      return sample(config, call, bytes.length > 0 ? inputOf("sample", bytes) : undefined);
    },
  }),
];

/** It has a stored config, or a log. */
export async function requireKnown({ params: { id }, pipelines, logs }: Call): Promise<void> {
  if ((await pipelines.has(id)) || (await logs.current(id)).state.head > 0) return;
  throw new HarvesterError("PIPELINE_UNKNOWN", `There is no pipeline ${id}`, "GET /v1/pipelines lists them.");
}

export function inputOf(name: string, bytes: Buffer): Input {
  return { name, size: bytes.length, bytes: (start, end) => Readable.from([bytes.subarray(start, end)]) };
}

/** With `id`, the config may leave its own out. */
async function configIn(call: Call, id?: string): Promise<{ config: Config; earlier?: StoredPipeline }> {
  const read = await readTenantConfig(await bodyBytes(call, MAX_CONFIG_BYTES), call, (value) => {
    if (id !== undefined && (value.id ??= id) !== id)
      return [{ at: ["id"], message: "differs from the id in the address", hint: "Leave it out." }];
    if (isPipelineId(value.id)) requirePipeline(call.caller, value.id);
    return [];
  });
  if (!read.ok) throw new ConfigError(read.problems);
  return read;
}

function sample(config: Config, call: Call<{ limit?: number }>, input?: Input): Promise<Static<typeof Sample>> {
  return sampleOf(config, {
    settings: call.settings,
    store: call.store,
    input,
    signal: whileConnected(call),
    limit: call.query.limit!,
  });
}

async function viewOf(
  id: string,
  stored: StoredPipeline | undefined,
  jobs: OpenJob[],
  { logs }: Call,
): Promise<Static<typeof Pipeline>> {
  const log = await logs.current(id);
  const status = log.state.head > 0 ? await statusFrom(log) : undefined;
  const { state = "new", files = 0, records = 0, bytes = 0, rejects = 0, last_commit = 0 } = { ...status };
  const lastRunId = status?.last_receipt?.run_id;
  const isQueued = jobs.some(
    ({ pipeline, kind, run_id }) => pipeline === id && claimsPipeline(kind) && run_id !== lastRunId,
  );
  const schedule = stored?.config.schedule;
  const nextRun = schedule && nextScheduled(schedule, Date.now());
  return {
    ...{
      id,
      state: isQueued && state !== "running" ? "queued" : state,
      waiting: status?.waiting,
      targets: status?.targets ?? [],
    },
    ...{ config: stored && masked(stored.config), created_at: stored?.created_at, updated_at: stored?.updated_at },
    ...{ last_success_at: status?.last_success_at, next_run_at: nextRun ? new Date(nextRun).toISOString() : undefined },
    ...{ last_run_id: lastRunId, last_commit, files, records, bytes, rejects },
  };
}
