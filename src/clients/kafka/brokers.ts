import net from "node:net";
import tls from "node:tls";
import kafkajs, { type Broker, type Cluster, type ISocketFactory, type PartitionAssigner } from "kafkajs";
import { HarvesterError, messageOf } from "../../schema/problem.js";
import type { KafkaSettings } from "../../schema/settings.js";
import { guardedLookup } from "../address-guard.js";
import { kafkaClient, rootCauseOf } from "./client.js";
import { type FetchedPartition, fetchFrom, topicIdFrom } from "./wire.js";

/** The next offset of each partition. */
export type Offsets = Map<number, number>;

export interface TopicFacts {
  id?: string;
  partitions: number[];
}

const TIMEOUT_MS = 10_000;
const [EARLIEST, LATEST] = [-2, -1];

/**
 * The platform's or a config's brokers. A pipeline has one writer, which reads every partition, so this joins no group
 * and has no rebalance to sit out. Each call tries once; after a failure the next one connects anew.
 */
export class KafkaBrokers {
  private session?: { cluster: Promise<Cluster>; end(): void };
  private isClosed = false;
  private turn = 0;
  /** kafkajs keeps only the text of a socket's error. */
  private refusal?: HarvesterError;

  constructor(private readonly settings: KafkaSettings) {}

  countBrokers(): Promise<number> {
    return this.using(undefined, async (cluster) => (await cluster.metadata()).brokers.length);
  }

  describe(topic: string): Promise<TopicFacts> {
    return this.using(topic, async (cluster) => {
      await cluster.refreshMetadata();
      const partitions = partitionsOf(cluster, topic);
      const [leader] = await leadersOf(cluster, topic, partitions.slice(0, 1));
      return { id: await topicIdFrom(leader!.broker, topic), partitions };
    });
  }

  /** `latest` stops before a transaction that is still open. A time gives the first message from then on, or else the end. */
  offsets(topic: string, at: "earliest" | "latest" | number): Promise<Offsets> {
    return this.using(topic, async (cluster) => {
      const partitions = partitionsOf(cluster, topic).map((partition) => ({ partition }));
      const list = async (fromTimestamp: number): Promise<[number, number][]> => {
        const [found] = await cluster.fetchTopicsOffset([{ topic, partitions, fromTimestamp }]);
        return found!.partitions.map(({ partition, offset }) => [partition, Number(offset)]);
      };
      const bounds = await list(at === "earliest" ? EARLIEST : LATEST);
      const timed = typeof at === "number" ? await list(Math.max(0, at)) : [];
      return new Map([...bounds, ...timed.filter(([, offset]) => offset >= 0)]);
    });
  }

  /** Gives nothing if the topic is no longer the one with this id. */
  fetch(
    topic: string,
    id: string | undefined,
    offsets: Offsets,
    waitMs: number,
  ): Promise<FetchedPartition[] | undefined> {
    return this.using(topic, async (cluster) => {
      // A broker fills its reply in order, so the first place goes round.
      const all = [...offsets.keys()];
      const partitions = [...all.splice(this.turn++ % all.length), ...all];
      const fetchAt = async ({ broker, led }: Leader): Promise<FetchedPartition[] | undefined> => {
        const fetched = await fetchFrom(
          broker,
          topic,
          led.map((partition) => [partition, offsets.get(partition)!]),
          waitMs,
        );
        const failed = fetched.find(({ error }) => error && error !== "OFFSET_OUT_OF_RANGE");
        if (failed)
          throw Object.assign(new Error(`partition ${failed.partition} answers ${failed.error}`), {
            type: failed.error,
          });
        // A fetch goes by name, so only the same id before and after it shows whose messages these are.
        const hasNews = fetched.some(({ error, batches }) => error ?? batches.length > 0);
        return id && hasNews && ((await topicIdFrom(broker, topic)) ?? id) !== id ? undefined : fetched;
      };
      const results = await Promise.all((await leadersOf(cluster, topic, partitions)).map(fetchAt));
      return results.every((result) => result !== undefined) ? results.flat() : undefined;
    });
  }

  /** Sets a group's offsets from outside it, which a broker allows while the group has no members. */
  commit(topic: string, groupId: string, offsets: Offsets): Promise<void> {
    return this.using(topic, async (cluster) => {
      const partitions = [...offsets].map(([partition, offset]) => ({ partition, offset: String(offset) }));
      const coordinator = await cluster.findGroupCoordinator({ groupId });
      await coordinator.offsetCommit({ groupId, groupGenerationId: -1, memberId: "", topics: [{ topic, partitions }] });
    });
  }

  close(): void {
    this.isClosed = true;
    this.session?.end();
  }

  private async using<T>(topic: string | undefined, action: (cluster: Cluster) => Promise<T>): Promise<T> {
    if (this.isClosed) throw new Error("the connection to Kafka is closed");
    const session = (this.session ??= this.connect());
    try {
      const cluster = await session.cluster;
      if (topic !== undefined) await cluster.addTargetTopic(topic);
      return await action(cluster);
    } catch (error) {
      if (this.session === session) this.session = undefined;
      session.end();
      throw this.refusal ?? explain(error, this.settings, topic);
    }
  }

  private connect(): NonNullable<KafkaBrokers["session"]> {
    const { allowHosts } = this.settings;
    const sockets = new Set<net.Socket>();
    let hasEnded = false;
    this.refusal = undefined;
    // kafkajs would wait for a silent broker before it lets go of a connection.
    const socketFactory: ISocketFactory = ({ host, port, ssl, onConnect }) => {
      if (hasEnded) throw new Error("the connection has ended");
      const servername = net.isIP(host) ? undefined : host;
      // Brokers advertise addresses of their own choosing, so each connection is checked.
      const lookup = allowHosts && guardedLookup({ host, port }, allowHosts, (error) => (this.refusal = error));
      const socket = ssl
        ? tls.connect({ host, port, servername, lookup, ...ssl }, onConnect)
        : net.connect({ host, port, lookup }, onConnect);
      sockets.add(socket.on("close", () => sockets.delete(socket)));
      return socket.setKeepAlive(true, 60_000).setNoDelay();
    };
    let cluster!: Cluster;
    // An assigner is where kafkajs hands out its connections.
    const assigner: PartitionAssigner = (given) => (
      (cluster = given.cluster),
      kafkajs.PartitionAssigners.roundRobin(given)
    );
    kafkaClient(this.settings, { socketFactory, connectionTimeout: TIMEOUT_MS, retry: { retries: 0 } }).consumer({
      groupId: "unused",
      allowAutoTopicCreation: false,
      partitionAssigners: [assigner],
    });
    return {
      cluster: cluster.connect().then(() => cluster),
      end() {
        hasEnded = true;
        for (const socket of sockets) socket.destroy(new Error("the connection has ended"));
        cluster.disconnect().catch(() => undefined);
      },
    };
  }
}

interface Leader {
  broker: Broker;
  led: number[];
}

function partitionsOf(cluster: Cluster, topic: string): number[] {
  return cluster
    .findTopicPartitionMetadata(topic)
    .map(({ partitionId }) => partitionId)
    .sort((a, b) => a - b);
}

function leadersOf(cluster: Cluster, topic: string, partitions: number[]): Promise<Leader[]> {
  const leaders = Object.entries(cluster.findLeaderForPartitions(topic, partitions));
  return Promise.all(leaders.map(async ([nodeId, led]) => ({ broker: await cluster.findBroker({ nodeId }), led })));
}

function explain(error: unknown, { brokers, ssl }: KafkaSettings, topic?: string): HarvesterError {
  const cause = rootCauseOf(error);
  const [where, reason] = [brokers.join(", "), messageOf(cause).trim()];
  if (cause.type === "UNKNOWN_TOPIC_OR_PARTITION" || cause.type === "INVALID_TOPIC_EXCEPTION") {
    const hint = "Check source.topic, or create the topic. Harvester never creates one.";
    return new HarvesterError("KAFKA_TOPIC_MISSING", `The topic ${topic} does not exist at ${where}`, hint);
  }
  if (/SASL|AUTHORIZATION/.test(`${cause.name} ${cause.type}`) && !/Connection|Closed|timed? ?out/i.test(reason)) {
    const hint = "Check the SASL mechanism, user and password, and that the user may describe and read the topic.";
    return new HarvesterError("KAFKA_UNAUTHORIZED", `Kafka at ${where} refuses: ${reason}`, hint);
  }
  const security = ssl ? "that they speak TLS, their CA and any client certificate" : "whether they need TLS";
  const hint = `Check the brokers' addresses and those that they advertise, ${security}, and whether they need SASL.`;
  return new HarvesterError("KAFKA_UNREACHABLE", `Kafka at ${where} failed: ${reason}`, hint);
}
