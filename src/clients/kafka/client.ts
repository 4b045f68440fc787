import kafkajs, { type KafkaConfig, type SASLOptions } from "kafkajs";
import type { KafkaSettings } from "../../schema/settings/settings.js";

export function kafkaClient({ brokers, ssl, sasl }: KafkaSettings, options: Partial<KafkaConfig>): kafkajs.Kafka {
  const login = { brokers, ssl, sasl: sasl as SASLOptions | undefined };
  return new kafkajs.Kafka({ ...login, clientId: "harvester", logLevel: kafkajs.logLevel.NOTHING, ...options });
}

/** The innermost cause of a kafkajs error. `type` is Kafka's name for the error code. */
export function rootCauseOf(error: unknown): Error & { type?: string } {
  const { cause } = error as Error;
  return cause instanceof Error ? rootCauseOf(cause) : (error as Error);
}
