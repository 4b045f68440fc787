import kafkajs, { type Message, type Producer, type SASLOptions } from "kafkajs";
import type { KafkaSettings } from "../../schema/settings.js";

/** Sends messages in order. A call resolves once every replica has them. */
export class KafkaProducer {
  private producer?: Producer;

  constructor(
    private readonly settings: KafkaSettings,
    private readonly options: { mayCreateTopics: boolean },
  ) {}

  async send(topic: string, messages: Message[]): Promise<void> {
    const { brokers, ssl, sasl } = this.settings;
    const producer = (this.producer ??= new kafkajs.Kafka({
      ...{ brokers, ssl, sasl: sasl as SASLOptions | undefined, clientId: "harvester" },
      ...{ connectionTimeout: 5000, retry: { retries: 4, initialRetryTime: 100 }, logLevel: kafkajs.logLevel.NOTHING },
    }).producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      allowAutoTopicCreation: this.options.mayCreateTopics,
    }));
    try {
      await producer.connect();
      await producer.send({ topic, messages, acks: -1 });
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    const { producer } = this;
    this.producer = undefined;
    await producer?.disconnect();
  }
}

/** The broker's name for an error, or else kafkajs's. */
export function typeOfFailure(error: unknown): string {
  let cause = error as Error & { type?: string };
  while (cause.cause instanceof Error) cause = cause.cause;
  return cause.type ?? cause.name;
}

/** Over a connection of its own. The brokers may create the topic. */
export function produce(settings: KafkaSettings, topic: string, messages: Message[]): Promise<void> {
  const producer = new KafkaProducer(settings, { mayCreateTopics: true });
  return producer.send(topic, messages).finally(() => producer.close());
}
