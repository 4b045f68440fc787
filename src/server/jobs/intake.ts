import { hash, randomUUID } from "node:crypto";
import type { Delivery } from "../../clients/job-delivery.js";
import { SAMPLE_RECORDS } from "../../inspect/sample.js";
import { type Backoff, backoffMs } from "../../lib/backoff.js";
import { messageOf, StoreError } from "../../lib/problem.js";
import type { Fault } from "../../schema/config/fault.js";
import { validationOf } from "../../schema/config/validate.js";
import { serviceKeys } from "../../storage/keys.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { Platform } from "../platform.js";
import { readTenantConfig, type TenantConfig } from "../tenant-config.js";
import { MAX_CORRELATION_BYTES, MAX_PRIORITY, runIdOf, runKindOf } from "./job.js";

/** The placeholder pipeline id for a job whose own is unreadable. No real id starts with an underscore. */
const NO_PIPELINE = "_invalid";

const MAX_DELIVERIES = 10;
const STORE_BACKOFF: Backoff = { firstMs: 250, maxMs: 5000 };
const UNREADABLE: Fault = {
  at: [],
  message: `was delivered ${MAX_DELIVERIES} times, and no worker lived to record it`,
  hint: "Look at their logs.",
};

/**
 * A RabbitMQ message's delivery count, and its run id if it has no id of its own. It is stored under the SHA-256 of the
 * body until the message is acknowledged. The first delivery of a message with an id needs no such record.
 */
export interface Deliveries {
  run_id: string;
  count: number;
  /** The time of the last one. */
  at?: string;
}

interface JobKeys {
  correlation_id?: string;
  priority: number;
  limit?: number;
}

/**
 * Stores a job from RabbitMQ and then acknowledges the message, so that no message stays unacknowledged during a run.
 */
export async function takeIn(delivery: Delivery, platform: Platform): Promise<void> {
  try {
    await record(delivery, platform);
  } catch (error) {
    platform.log.warn({ correlation_id: delivery.correlationId, failure: messageOf(error) }, "job.not_recorded");
    throw error;
  }
}

async function record(delivery: Delivery, platform: Platform): Promise<void> {
  const { store, queue, pipelines, log } = platform;
  const inStore = <T>(step: () => Promise<T>): Promise<T> => holdUntilDone(delivery, log, step);
  const keys: JobKeys = {
    correlation_id: asCorrelationId(delivery.correlationId),
    priority: Math.min(MAX_PRIORITY, delivery.priority ?? 0),
  };
  const body = hash("sha256", delivery.body);
  const deliveriesKey = serviceKeys.delivery(body);
  const earlier = delivery.isRedelivered ? await inStore(() => getRecord<Deliveries>(store, deliveriesKey)) : undefined;
  const count = delivery.isRedelivered ? (earlier?.count ?? 1) + 1 : 1;
  const deliveries: Deliveries = { run_id: earlier?.run_id ?? randomUUID(), count, at: new Date().toISOString() };
  const saveDeliveries = (): Promise<void> => inStore(() => putRecord(store, deliveriesKey, deliveries));
  // Count a repeated delivery before parsing the message, since parsing may be what crashes the process.
  if (delivery.isRedelivered) await saveDeliveries();
  const read: TenantConfig =
    deliveries.count > MAX_DELIVERIES
      ? validationOf(undefined, [UNREADABLE])
      : await inStore(() => readTenantConfig(delivery.body, platform, (value) => takeJobKeys(value, keys)));
  const { correlation_id, priority, limit } = keys;
  const name = delivery.messageId || correlation_id;
  // The same config may be sent every night, so a message with no message id or correlation id is a duplicate only if
  // RabbitMQ marks it as redelivered.
  const run_id = name ? runIdOf(name, body) : deliveries.run_id;
  if (!name && !delivery.isRedelivered) await saveDeliveries();

  let isRepeat = true;
  // A duplicate message is not prepared again, so it cannot overwrite a newer stored config.
  async function prepare(): Promise<void> {
    isRepeat = false;
    if (read.ok && limit === undefined) await pipelines.put(read.config, read.earlier, correlation_id);
  }
  const draft = { run_id, correlation_id, priority, prepare };
  if (!read.ok) {
    const pipeline = read.id ?? NO_PIPELINE;
    await inStore(() => queue.submit({ ...draft, pipeline, kind: "refusal" }, { problems: read.problems }));
  } else {
    const { config } = read;
    const kind = limit === undefined ? runKindOf(config) : "sample";
    await inStore(() => queue.submit({ ...draft, pipeline: config.id, kind }, { config, limit }));
  }
  if (isRepeat) log.info({ run_id, correlation_id }, "job.repeated");
  await delivery.ackOrDeadLetter(read.ok ? undefined : read.problems[0]!.message);
  if (!name || delivery.isRedelivered) await inStore(() => store.remove(deliveriesKey));
}

/** Retries a step for as long as the store is unavailable. The step must be idempotent. */
async function holdUntilDone<T>(delivery: Delivery, log: Platform["log"], step: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await step();
    } catch (error) {
      const isOutage = error instanceof StoreError && error.isTransient;
      if (!isOutage) throw error;
      if (attempt === 1) log.warn({ correlation_id: delivery.correlationId, failure: error.message }, "job.held");
      await delivery.hold(backoffMs(STORE_BACKOFF, attempt));
    }
  }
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
