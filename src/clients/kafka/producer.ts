import kafkajs, { type SASLOptions } from "kafkajs";
import type { KafkaSettings } from "../../schema/settings.js";

/** Sends messages in order, and resolves once every replica has them. The brokers may create the topic. */
export async function produce(
  { brokers, ssl, sasl }: KafkaSettings,
  topic: string,
  messages: { key: string; value: string }[],
): Promise<void> {
  const producer = new kafkajs.Kafka({
    ...{ brokers, ssl, sasl: sasl as SASLOptions | undefined, clientId: "harvester" },
    ...{ connectionTimeout: 5000, retry: { retries: 4, initialRetryTime: 100 }, logLevel: kafkajs.logLevel.NOTHING },
  }).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  try {
    await producer.connect();
    await producer.send({ topic, messages, acks: -1 });
  } finally {
    await producer.disconnect();
  }
}
