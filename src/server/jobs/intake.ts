import { createHash, randomUUID } from "node:crypto";
import type { Delivery } from "../../clients/job-broker.js";
import { SAMPLE_RECORDS } from "../../run/sample.js";
import type { Fault } from "../../schema/fault.js";
import { serviceKeys } from "../../storage/keys.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/store.js";
import type { Platform } from "../platform.js";
import { readTenantConfig } from "../tenant-config.js";
import { MAX_CORRELATION_BYTES, MAX_PRIORITY, runIdOf, runKindOf } from "./job.js";

/** The pipeline of a job whose id cannot be read. No real id starts so. */
const NO_PIPELINE = "_invalid";

interface JobKeys {
  correlation_id?: string;
  priority: number;
  limit?: number;
}

/** Records a job from RabbitMQ in the store, and then acknowledges it, so that no run holds a message. */
export async function takeIn(delivery: Delivery, platform: Platform): Promise<void> {
  const { store, queue, pipelines, log } = platform;
  const keys: JobKeys = {
    correlation_id: asCorrelationId(delivery.correlationId),
    priority: Math.min(MAX_PRIORITY, delivery.priority ?? 0),
  };
  const read = await readTenantConfig(delivery.body, platform, (value) => takeJobKeys(value, keys));
  const { correlation_id, priority, limit } = keys;
  const body = createHash("sha256").update(delivery.body).digest("hex");
  const name = delivery.messageId || correlation_id;
  const run_id = name ? runIdOf(name, body) : await namelessRunId(store, body, delivery.isRedelivered);
  const draft = { run_id, correlation_id, priority };

  const isRepeat = (await queue.job(run_id)) !== undefined;
  if (isRepeat) log.info({ run_id, correlation_id }, "job.repeated");
  if (!read.ok) {
    await queue.submit({ ...draft, pipeline: read.id ?? NO_PIPELINE, kind: "refusal" }, { problems: read.problems });
  } else {
    const { config, earlier } = read;
    // A repeat must not undo a later change.
    if (!isRepeat && limit === undefined) await pipelines.put(config, earlier, correlation_id);
    await queue.submit(
      { ...draft, pipeline: config.id, kind: limit === undefined ? runKindOf(config) : "sample" },
      { config, limit },
    );
  }
  await delivery.settle(read.ok ? undefined : read.problems[0]!.message);
  if (!name) await store.remove(serviceKeys.delivery(body));
}

/** The same config may be sent every night, so only a message that the broker marks as redelivered is a repeat. */
async function namelessRunId(store: ObjectStore, body: string, isRedelivered: boolean): Promise<string> {
  const key = serviceKeys.delivery(body);
  const earlier = isRedelivered ? await getRecord<{ run_id: string }>(store, key) : undefined;
  if (earlier) return earlier.run_id;
  const run_id = randomUUID();
  await putRecord(store, key, { run_id });
  return run_id;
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
  return faults;
}

function asCorrelationId(given: unknown): string | undefined {
  const text = Number.isSafeInteger(given) ? String(given) : given;
  return typeof text === "string" && text !== "" && Buffer.byteLength(text) <= MAX_CORRELATION_BYTES ? text : undefined;
}
