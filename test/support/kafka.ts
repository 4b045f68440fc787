import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Kafka, logLevel, Partitioners } from "kafkajs";
import { onTestFinished } from "vitest";
import { kcat } from "../../scripts/services/kafka.js";
import { runPipeline } from "../../src/index.js";
import { until } from "./cli.js";
import { newWorld, scratchFile, serverSettings } from "./world.js";

export const numbered = (count, first = 0) => Array.from({ length: count }, (_, i) => `{"n":${first + i}}`);
export const upTo = (count, first = 0) => Array.from({ length: count }, (_, i) => first + i);

/** A store, a topic of its own, and a pipeline between them. Messages come from kcat, and kafkajs only administers. */
export async function topicWorld({
  partitions = 1,
  kind,
  env,
  settings = {},
  brokers = serverSettings.HARVESTER_KAFKA_BROKERS,
} = {}) {
  const world = await newWorld(kind, { HARVESTER_KAFKA_BROKERS: brokers, ...env });
  const topic = `t-${world.id}`;
  const kafka = new Kafka({
    brokers: [brokers],
    logLevel: logLevel.NOTHING,
    connectionTimeout: 10_000,
    retry: { retries: 12 },
  });
  async function administer(action) {
    const admin = kafka.admin();
    await admin.connect();
    return action(admin).finally(() => admin.disconnect());
  }
  const isReady = (count) =>
    administer((admin) => admin.fetchTopicOffsets(topic)).then(
      (found) => found.length === count,
      () => false,
    );
  async function create() {
    const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
    await administer((admin) =>
      admin.createTopics({ waitForLeaders: false, topics: [{ topic, numPartitions: partitions, configEntries }] }),
    );
    await until(() => isReady(partitions), "the topic");
  }
  await create();

  const config = (source = {}, rest = {}) =>
    JSON.parse(
      JSON.stringify({ id: world.id, source: { type: "kafka", topic, until: "caught-up", ...source }, ...rest }),
    );
  const records = async () => (await world.lines()).map((line) => JSON.parse(line));
  return {
    ...world,
    topic,
    administer,
    create,
    isReady,
    config,
    records,
    numbers: async () => (await records()).map(({ n }) => n),
    configFile: (source, rest) => scratchFile("config.json", config(source, rest)),
    run: (source, rest, options) => runPipeline(config(source, rest), { settings: world.settings, ...options }),
    /** One message a line, or one for a Buffer. */
    async produce(messages, ...flags) {
      const isOne = Buffer.isBuffer(messages);
      const file = scratchFile("messages", isOne ? messages : `${messages.join("\n")}\n`);
      await promisify(execFile)(kcat(), [
        "-P",
        "-b",
        brokers,
        "-t",
        topic,
        ...flags,
        ...(isOne ? [file] : ["-l", file]),
      ]);
    },
    async transactor(name) {
      const options = { transactionalId: `${topic}-${name}`, idempotent: true, maxInFlightRequests: 1 };
      const producer = kafka.producer({ ...options, createPartitioner: Partitioners.DefaultPartitioner });
      onTestFinished(() => producer.disconnect());
      await producer.connect();
      return async () => {
        const transaction = await producer.transaction();
        return {
          ...transaction,
          send: (values, key) => transaction.send({ topic, messages: values.map((value) => ({ key, value })) }),
        };
      };
    },
    async groupOffsets(groupId = `harvester-${world.id}`) {
      const [found] = await administer((admin) => admin.fetchOffsets({ groupId, topics: [topic] }));
      return found.partitions.sort((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
    },
    /** Starts a run that follows the topic, and waits until it has connected. */
    async follow(source, rest, options) {
      const stop = new AbortController();
      const run = { progress: undefined, stop: () => (stop.abort(), run.done) };
      const onProgress = (progress) => (run.progress = progress);
      run.done = this.run({ until: undefined, ...source }, rest, { signal: stop.signal, onProgress, ...options });
      onTestFinished(() => run.stop());
      await until(() => Object.keys(run.progress?.lag ?? {}).length > 0, "the consumer");
      return run;
    },
  };
}

/** Real time, which a test can put forward. */
export function skippingClock() {
  let ahead = 0;
  const now = () => new Date(Date.now() + ahead);
  return {
    now,
    skip: (ms) => (ahead += ms),
    async sleep(ms, signal) {
      for (const end = now().getTime() + ms; now().getTime() < end; signal.throwIfAborted())
        await new Promise((resolve) => setTimeout(resolve, 10));
    },
  };
}
