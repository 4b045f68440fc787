import kafkajs, { type Message, type Producer } from "kafkajs";
import type { KafkaSettings } from "../../schema/settings.js";
import { kafkaClient } from "./client.js";

/** Sends messages in order. A call resolves once every replica has them. */
export class KafkaProducer {
  private producer?: Producer;

  constructor(
    private readonly settings: KafkaSettings,
    private readonly options: { mayCreateTopics: boolean },
  ) {}

  async send(topic: string, messages: Message[]): Promise<void> {
    const patience = { connectionTimeout: 5000, retry: { retries: 4, initialRetryTime: 100 } };
    const producer = (this.producer ??= kafkaClient(this.settings, patience).producer({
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

/** Over a connection of its own. The brokers may create the topic. */
export function produce(settings: KafkaSettings, topic: string, messages: Message[]): Promise<void> {
  const producer = new KafkaProducer(settings, { mayCreateTopics: true });
  return producer.send(topic, messages).finally(() => producer.close());
}
