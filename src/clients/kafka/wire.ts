import { createRequire } from "node:module";
import type { Broker } from "kafkajs";
import { HarvesterError } from "../../lib/problem.js";

// This file and client.ts depend on kafkajs internals, so its version is pinned. kafkajs's own fetch decoder can
// let an aborted record through and overflows the stack on a large batch, and kafkajs cannot ask for a topic's id.

export interface AbortedTransaction {
  producer: string;
  firstOffset: number;
}

export interface FetchedPartition {
  partition: number;
  /** The name of the broker's error. */
  error?: string;
  highWatermark: number;
  aborted: AbortedTransaction[];
  /** Record batches as the broker keeps them. The last may be cut short. */
  batches: Buffer;
}

interface Decoder {
  readInt16(): number;
  readInt32(): number;
  readInt64(): { toString(): string };
  readString(): string;
  readUVarInt(): number;
  readUVarIntString(): string;
  readBytes(length?: number): Buffer | null;
  readArray<T>(read: () => T): T[];
}

interface Encoder {
  writeBuffer(bytes: Buffer): Encoder;
  writeUVarIntString(text: string): Encoder;
}

interface Inside {
  brokerAddress: string;
  versions: Record<number, { minVersion: number; maxVersion: number } | undefined>;
  connectionPool: {
    send<T>(call: { request: object; response: { decode(reply: Buffer): T; parse(reply: T): T } }): Promise<T>;
  };
}

const require = createRequire(import.meta.url);
const inside = <T>(path: string): T => require(`kafkajs/src/${path}`) as T;
const Decoder = inside<new (bytes: Buffer) => Decoder>("protocol/decoder");
const Encoder = inside<new () => Encoder>("protocol/encoder");
const fetchRequests = inside<{ protocol(choice: { version: number }): (options: object) => { request: object } }>(
  "protocol/requests/fetch",
);
const { createErrorFromCode } = inside<{ createErrorFromCode: (code: number) => Error & { type: string } }>(
  "protocol/error",
);

const FETCH = 1;
/** Kafka 0.11 brought this version, and with it the reading of committed messages only. */
const OLDEST_FETCH = 4;
const NEWEST_FETCH = 11;
/** The version of Fetch from which a reply has each field. */
const FETCH_SINCE = { logStartOffset: 5, session: 7, preferredReplica: 11 };
const METADATA = 3;
const FIRST_WITH_TOPIC_ID = 10;
const PARTITION_BYTES = 1024 * 1024;
const FETCH_BYTES = 8 * 1024 * 1024;

// Unpatched, each connection wakes a thousand times a second to look at an empty queue.
const queue = inside<{ prototype: { pending: unknown[]; scheduleCheckPendingRequests: () => void } }>(
  "network/requestQueue",
).prototype;
const { scheduleCheckPendingRequests } = queue;
queue.scheduleCheckPendingRequests = function () {
  if (this.pending.length > 0) scheduleCheckPendingRequests.call(this);
};

function send<T>(broker: Broker, request: object, decode: (reply: Decoder) => T): Promise<T> {
  const response = { decode: (reply: Buffer) => decode(new Decoder(reply)), parse: (decoded: T) => decoded };
  return (broker as unknown as Inside).connectionPool.send({ request, response });
}

/** The newest version of the Fetch request that both sides know. Throws if there is none. */
export function fetchVersionOf(broker: Broker): number {
  const { versions, brokerAddress } = broker as unknown as Inside;
  const { minVersion, maxVersion } = versions[FETCH] ?? { minVersion: 0, maxVersion: 0 };
  const isTooOld = maxVersion < OLDEST_FETCH;
  if (!isTooOld && minVersion <= NEWEST_FETCH) return Math.min(maxVersion, NEWEST_FETCH);
  const offer = `it offers Fetch versions ${minVersion} to ${maxVersion}, and Harvester needs one from ${OLDEST_FETCH} to ${NEWEST_FETCH}`;
  throw new HarvesterError(
    "KAFKA_VERSION_UNSUPPORTED",
    `The Kafka broker at ${brokerAddress} is too ${isTooOld ? "old" : "new"}: ${offer}`,
    isTooOld ? "Upgrade the brokers to Kafka 0.11 or newer." : "Upgrade Harvester.",
  );
}

/** Reads committed messages from these offsets on. */
export async function fetchFrom(
  broker: Broker,
  topic: string,
  offsets: [number, number][],
  waitMs: number,
): Promise<FetchedPartition[]> {
  const partitions = offsets.map(([partition, offset]) => ({
    partition,
    fetchOffset: String(offset),
    maxBytes: PARTITION_BYTES,
  }));
  const version = fetchVersionOf(broker);
  const { request } = fetchRequests.protocol({ version })({
    replicaId: -1,
    maxWaitTime: waitMs,
    minBytes: 1,
    maxBytes: FETCH_BYTES,
    topics: [{ topic, partitions }],
  });
  const { fetched } = await send(broker, request, (reply) => {
    const offset = (): number => Number(reply.readInt64().toString());
    const clientSideThrottleTime = reply.readInt32();
    if (version >= FETCH_SINCE.session) {
      const code = reply.readInt16();
      const _sessionId = reply.readInt32();
      if (code !== 0) throw createErrorFromCode(code);
    }
    const readPartition = (): FetchedPartition => {
      const partition = reply.readInt32();
      const code = reply.readInt16();
      const highWatermark = offset();
      const _lastStableOffset = offset();
      if (version >= FETCH_SINCE.logStartOffset) offset();
      const aborted = reply.readArray(() => ({ producer: reply.readInt64().toString(), firstOffset: offset() }));
      if (version >= FETCH_SINCE.preferredReplica) reply.readInt32();
      const error = code === 0 ? undefined : createErrorFromCode(code).type;
      return { partition, error, highWatermark, aborted, batches: reply.readBytes() ?? Buffer.alloc(0) };
    };
    const topics = reply.readArray(() => (reply.readString(), reply.readArray(readPartition)));
    return { clientSideThrottleTime, fetched: topics.flat() };
  });
  return fetched;
}

/** The topic's id, which changes when the topic is recreated. Undefined from a broker before Kafka 2.8. */
export async function topicIdFrom(broker: Broker, topic: string): Promise<string | undefined> {
  if (((broker as unknown as Inside).versions[METADATA]?.maxVersion ?? 0) < FIRST_WITH_TOPIC_ID) return undefined;
  // No tags in the header; one topic, by name and not by id; no tags, no creation, no lists of rights, no tags.
  const body = new Encoder()
    .writeBuffer(Buffer.from([0, 2]))
    .writeBuffer(Buffer.alloc(16))
    .writeUVarIntString(topic)
    .writeBuffer(Buffer.alloc(5));
  const request = { apiKey: METADATA, apiVersion: FIRST_WITH_TOPIC_ID, apiName: "Metadata", encode: () => body };
  const { id } = await send(broker, request, (reply) => {
    const skipTags = (): void => {
      for (let tags = reply.readUVarInt(); tags > 0; tags--)
        reply.readBytes((reply.readUVarInt(), reply.readUVarInt()));
    };
    skipTags();
    const clientSideThrottleTime = reply.readInt32();
    for (let brokers = reply.readUVarInt() - 1; brokers > 0; brokers--) {
      void [reply.readInt32(), reply.readUVarIntString(), reply.readInt32(), reply.readUVarIntString(), skipTags()];
    }
    const _cluster = reply.readUVarIntString();
    const _controller = reply.readInt32();
    const _topics = reply.readUVarInt();
    const code = reply.readInt16();
    if (code !== 0) throw createErrorFromCode(code);
    reply.readUVarIntString();
    return { clientSideThrottleTime, id: reply.readBytes(16)! };
  });
  return id.some(Boolean) ? id.toString("base64url") : undefined;
}
