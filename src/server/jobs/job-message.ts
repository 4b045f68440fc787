import { SAMPLE_RECORDS } from "../../inspect/sample.js";
import { digest } from "../../lib/digest.js";
import { codeOf, type Problem, toProblem } from "../../lib/problem.js";
import { changeRefusal } from "../../lifecycle/changes/edits.js";
import { uncovered } from "../../lifecycle/erase/uncovered.js";
import { type Config, isEndless } from "../../schema/config/config.js";
import type { Fault } from "../../schema/config/fault.js";
import { isPipelineId } from "../../schema/config/pipeline-id.js";
import { configFaults } from "../../schema/config/validate.js";
import { operationFaults } from "../../schema/lifecycle/operation-rules.js";
import { NEEDS_YES, type Operation, READS_SOURCE } from "../../schema/lifecycle/operations.js";
import { keys as pipelineKeys } from "../../storage/keys.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import type { StoredPipeline } from "../pipelines.js";
import type { Platform } from "../platform.js";
import { checkTenantConfig, parseTenantJson } from "../tenant-config.js";
import { type JobKind, MAX_CORRELATION_BYTES, MAX_PRIORITY, operationKindOf, type Order, runKindOf } from "./job.js";

/** The placeholder pipeline id for a job whose own is unreadable. No real id starts with an underscore. */
const NO_PIPELINE = "_invalid";

/** The keys of a message that are the job's, and not the config's. */
export interface JobKeys {
  correlation_id?: string;
  priority: number;
  limit?: number;
  operation?: Operation & { yes?: boolean };
}

/** The job that a RabbitMQ message asks for. */
export interface Asked {
  pipeline: string;
  kind: JobKind;
  order: Order;
  /** Set if the message's config becomes the pipeline's. */
  stores?: { config: Config; earlier?: StoredPipeline };
}

export function refusalOf({ id, problems }: { id?: string; problems: Problem[] }): Asked {
  return { pipeline: id ?? NO_PIPELINE, kind: "refusal", order: { problems } };
}

/** Reads a message that holds a config, or only the `id` of a stored one. Fills in `keys`. */
export async function readJobMessage(body: Buffer, keys: JobKeys, platform: Platform): Promise<Asked> {
  const check = (value: unknown): Fault[] => (isReference(value) ? [] : configFaults(value));
  const parsed = await parseTenantJson(body, (value) => takeJobKeys(value, keys), check);
  if (parsed.faults.length === 0 && isReference(parsed.value)) return byReference(parsed.value.id, keys, platform);
  const read = await checkTenantConfig(parsed, platform);
  if (!read.ok) return refusalOf(read);
  const { config, earlier } = read;
  const asked = askedOf(config.id, config, keys);
  if (asked.kind === "sample" || asked.kind === "unconfirmed") return asked;
  const refusal = await refusedEdit(config, earlier, keys, platform);
  if (refusal) return refusalOf({ id: config.id, problems: [refusal] });
  // A job for one run leaves the stored schedule. Only a PUT takes it away.
  const schedule = config.schedule ?? (isEndless(config) ? undefined : earlier?.config.schedule);
  return { ...asked, stores: { config: schedule ? { ...config, schedule } : config, earlier } };
}

/** The job's run would be refused too, but by then its config would have taken the place of one that works. */
async function refusedEdit(
  config: Config,
  earlier: StoredPipeline | undefined,
  { operation }: JobKeys,
  { store, settings }: Platform,
): Promise<Problem | undefined> {
  const replacesAll = operation?.type === "rebuild" || operation?.type === "purge";
  if (replacesAll || (earlier && digest(earlier.config) === digest(config))) return undefined;
  // The run reports a log that cannot be read.
  const log = await CommitLog.open(store, config.id)
    .then((opened) => uncovered(opened, settings))
    .catch((error: unknown) => {
      if (codeOf(error) === "STORE_FAILED") throw error;
    });
  const refusal = log && (await changeRefusal(config, log, new Date(), operation?.type === "backfill"));
  return refusal ? toProblem(refusal) : undefined;
}

function isReference(value: unknown): value is { id: string } {
  return Object.keys(value ?? {}).join() === "id" && isPipelineId((value as { id: unknown }).id);
}

async function byReference(id: string, keys: JobKeys, { pipelines, store }: Platform): Promise<Asked> {
  const config = (await pipelines.getIfSound(id))?.config;
  const needsConfig = !keys.operation || READS_SOURCE.includes(keys.operation.type);
  if (config || (!needsConfig && (await store.stat(pipelineKeys.entry(id, 1))))) return askedOf(id, config, keys);
  const hint = `Send the whole config, or first PUT one to /v1/pipelines/${id}.`;
  return refusalOf({ id, problems: [{ code: "PIPELINE_UNKNOWN", message: `No config is stored for ${id}`, hint }] });
}

function askedOf(pipeline: string, config: Config | undefined, { operation: given, limit }: JobKeys): Asked {
  if (!given) return { pipeline, kind: limit === undefined ? runKindOf(config!) : "sample", order: { config, limit } };
  const { yes, ...operation } = given;
  const lacksYes = NEEDS_YES.includes(operation.type) && !yes;
  return { pipeline, kind: lacksYes ? "unconfirmed" : operationKindOf(operation), order: { config, operation } };
}

/** Moves the keys that are the job's, and not the config's, from `value` into `keys`. */
function takeJobKeys(value: Record<string, unknown>, keys: JobKeys): Fault[] {
  const faults: Fault[] = [];
  function take<T>(key: string, read: (given: unknown) => T | undefined, hint: string): T | undefined {
    const given = value[key] ?? undefined;
    delete value[key];
    const taken = given === undefined ? undefined : read(given);
    if (given !== undefined && taken === undefined) faults.push({ at: [key], message: "is not valid", hint });
    return taken;
  }
  const within = (given: unknown, least: number, most: number): number | undefined =>
    Number.isInteger(given) && Number(given) >= least && Number(given) <= most ? Number(given) : undefined;
  const sampled = (given: unknown): number | undefined =>
    typeof given === "boolean" ? Number(given) * SAMPLE_RECORDS.default : within(given, 1, SAMPLE_RECORDS.most);

  keys.correlation_id =
    take("correlation_id", asCorrelationId, `Give text of up to ${MAX_CORRELATION_BYTES} bytes.`) ??
    keys.correlation_id;
  keys.priority =
    take("priority", (given) => within(given, 0, MAX_PRIORITY), `Give 0 to ${MAX_PRIORITY}.`) ?? keys.priority;
  keys.limit = take("sample", sampled, `Give true, or up to ${SAMPLE_RECORDS.most} records.`) || undefined;
  const { operation } = value;
  delete value.operation;
  if (operation === undefined) return faults;
  keys.operation = operation as JobKeys["operation"];
  if (keys.limit) faults.push({ at: ["sample"], message: "cannot go with operation", hint: "Send two jobs." });
  return [...faults, ...operationFaults(operation)];
}

export function asCorrelationId(given: unknown): string | undefined {
  const text = Number.isSafeInteger(given) ? String(given) : given;
  return typeof text === "string" && text !== "" && Buffer.byteLength(text) <= MAX_CORRELATION_BYTES ? text : undefined;
}
