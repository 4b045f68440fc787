import { createRequire } from "node:module";
import kafkajs, { type KafkaConfig, type SASLOptions } from "kafkajs";
import type { KafkaSettings } from "../../schema/settings/settings.js";

interface RequestQueue {
  pending: unknown[];
  scheduleCheckPendingRequests: (this: RequestQueue) => void;
}

// With no request pending, kafkajs sets a timer with a negative delay, over and over. That wakes each connection every
// millisecond, and Node 24 prints a warning. A request that has to wait schedules its own check.
const { prototype } = createRequire(import.meta.url)("kafkajs/src/network/requestQueue") as { prototype: RequestQueue };
const scheduleCheck = prototype.scheduleCheckPendingRequests;
prototype.scheduleCheckPendingRequests = function (): void {
  if (this.pending.length > 0) scheduleCheck.call(this);
};

export function kafkaClient({ brokers, ssl, sasl }: KafkaSettings, options: Partial<KafkaConfig>): kafkajs.Kafka {
  const login = { brokers, ssl, sasl: sasl as SASLOptions | undefined };
  return new kafkajs.Kafka({ ...login, clientId: "harvester", logLevel: kafkajs.logLevel.NOTHING, ...options });
}

/** The innermost cause of a kafkajs error. `type` is Kafka's name for the error code. */
export function rootCauseOf(error: unknown): Error & { type?: string } {
  const { cause } = error as Error;
  return cause instanceof Error ? rootCauseOf(cause) : (error as Error);
}
