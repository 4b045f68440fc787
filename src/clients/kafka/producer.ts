import kafkajs, { type Message, type Producer } from "kafkajs";
import type { KafkaSettings } from "../../schema/settings/settings.js";
import { bootstrap } from "./bootstrap.js";
import { kafkaClient } from "./client.js";

/** Sends messages in order. A call resolves once every replica has them. */
export class KafkaProducer {
  private producer?: Producer;

  constructor(
    private readonly settings: KafkaSettings,
    private readonly options: { mayCreateTopics: boolean },
  ) {}

  async send(topic: string, messages: Message[]): Promise<void> {
    const producer = (this.producer ??= await this.open());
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

  private async open(): Promise<Producer> {
    const kafka = kafkaClient(this.settings, {
      brokers: await liveBrokerFirst(this.settings),
      connectionTimeout: 5000,
      retry: { retries: 4, initialRetryTime: 100 },
    });
    return kafka.producer({
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
      allowAutoTopicCreation: this.options.mayCreateTopics,
    });
  }
}

/** The bootstrap list, led by a broker that answers. If none does, the producer meets that fault and reports it. */
async function liveBrokerFirst(settings: KafkaSettings): Promise<string[]> {
  const { brokers } = settings;
  if (brokers.length === 1) return brokers;
  const connection = await bootstrap(settings).catch(() => undefined);
  if (!connection) return brokers;
  connection.end();
  return [connection.seed, ...brokers.filter((broker) => broker !== connection.seed)];
}

/** Sends messages over a one-off connection. The brokers may create the topic. */
export function produce(settings: KafkaSettings, topic: string, messages: Message[]): Promise<void> {
  const producer = new KafkaProducer(settings, { mayCreateTopics: true });
  return producer.send(topic, messages).finally(() => producer.close());
}
