import { hash, randomUUID } from "node:crypto";
import { type Delivery, JOBS } from "../../clients/job-delivery.js";
import { recordPreview } from "../../documents/audit/previews.js";
import { type Backoff, backoffMs } from "../../lib/backoff.js";
import { messageOf, StoreError } from "../../lib/problem.js";
import type { Fault } from "../../schema/config/fault.js";
import { problemsOf } from "../../schema/config/validate.js";
import type { Actor } from "../../schema/documents/audit.js";
import { serviceKeys } from "../../storage/keys.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { Platform } from "../platform.js";
import { MAX_PRIORITY, runIdOf } from "./job.js";
import { asCorrelationId, type JobKeys, readJobMessage, refusalOf } from "./job-message.js";
import { restartUnder } from "./restart.js";

const MAX_DELIVERIES = 10;
/** A message carries no token, so the audit can name only its queue. */
const QUEUE_ACTOR: Actor = { actor: JOBS, via: "rabbitmq" };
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
  const { pipeline, kind, order, stores } =
    deliveries.count > MAX_DELIVERIES
      ? refusalOf({ problems: problemsOf([UNREADABLE]) })
      : await inStore(() => readJobMessage(delivery.body, keys, platform));
  const { correlation_id, priority } = keys;
  const name = delivery.messageId || correlation_id;
  // The same config may be sent every night, so a message with no message id or correlation id is a duplicate only if
  // RabbitMQ marks it as redelivered.
  const run_id = name ? runIdOf(name, body) : deliveries.run_id;
  if (!name && !delivery.isRedelivered) await saveDeliveries();

  let isRepeat = true;
  // A duplicate message is not prepared again, so it cannot overwrite a newer stored config.
  async function prepare(): Promise<void> {
    isRepeat = false;
    if (kind === "sample") await recordPreview(store, QUEUE_ACTOR, order.config!);
    if (stores) await pipelines.put(stores.config, stores.earlier, QUEUE_ACTOR, correlation_id);
  }
  if (order.operation) order.actor = QUEUE_ACTOR;
  await inStore(() => queue.submit({ run_id, correlation_id, priority, prepare, pipeline, kind }, order));
  // A polling run makes way for the operation, and must then go on under the config that came with it.
  if (stores && order.operation && !isRepeat) await inStore(() => restartUnder(stores.config, false, platform));
  if (isRepeat) log.info({ run_id, correlation_id }, "job.repeated");
  await delivery.ackOrDeadLetter(order.problems?.[0]!.message);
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
