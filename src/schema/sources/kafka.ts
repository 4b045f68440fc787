import type { Static, TObject } from "@sinclair/typebox";
import { bytesOf } from "../../lib/units.js";
import { asList } from "../config/building-blocks.js";
import { placeholderFaults } from "../config/call-rules.js";
import type { Fault } from "../config/fault.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { brokersIn } from "../tenancy/addresses.js";
import { ExternalKafkaSource, KafkaSource, type TopicSource } from "./kafka-schema.js";
import { momentFaults, tlsFaults } from "./shared-rules.js";
import type { KeyedDestination, SourceSpec } from "./spec.js";

/** A pipeline may go from the platform's brokers to naming them itself, so both types share position and scope. */
const topics = {
  scope: ({ topic, start = "earliest", records_path }, { filter }) => ({
    "source.topic": topic,
    "source.start": start,
    "source.records_path": records_path,
    filter,
  }),
  isEndless: ({ until }) => until === undefined,
  takesUploads: false,
  extraKeys: [],
  messageOptions: ({ metadata = true }) => ({ metadata }),
  unstoppableStream: "topic",
  positionName: "kafka",
} satisfies Partial<SourceSpec<TObject, TopicSource>>;

export const kafkaSpec: SourceSpec<typeof KafkaSource> = {
  ...topics,
  schema: KafkaSource,
  check: topicFaults,
  // The operator's settings name the brokers and hold the login.
  destinations: () => [],
  credentialPaths: [],
  platformTopic: ({ topic }) => topic,
  fixedForTenants: (pipelineId) => ({ group_id: `harvester-${pipelineId}` }),
};

export const externalKafkaSpec: SourceSpec<typeof ExternalKafkaSource> = {
  ...topics,
  schema: ExternalKafkaSource,
  check: externalTopicFaults,
  destinations: ({ brokers }) => brokersIn(asList(brokers).join())!.map(brokerDestination),
  credentialPaths: ["ssl.key", "sasl.password"],
};

function brokerDestination(broker: string): KeyedDestination {
  const [host, port] = broker.split(":");
  return [["brokers"], { host: host!, port: Number(port) }];
}

function* topicFaults(source: TopicSource, { schedule }: PipelineKeys): Generator<Fault> {
  yield* momentFaults(source, /^\d/.test(source.start ?? "") ? ["end_date", "start"] : ["end_date"]);
  if (source.flush?.max_bytes && bytesOf(source.flush.max_bytes) === 0) {
    yield { at: ["source", "flush", "max_bytes"], message: "is too small", hint: "Give at least 1B." };
  }
  if (schedule && !source.until) {
    yield { at: ["schedule"], message: "needs runs that end", hint: 'Set source.until to "caught-up", or remove it.' };
  }
}

function* externalTopicFaults(source: Static<typeof ExternalKafkaSource>, pipeline: PipelineKeys): Generator<Fault> {
  yield* topicFaults(source, pipeline);
  const { brokers, ssl, sasl } = source;
  yield* placeholderFaults({ ssl, sasl }, ["source"], []);
  if (!brokersIn(asList(brokers).join())) {
    yield {
      at: ["source", "brokers"],
      message: "is not a list of brokers",
      hint: "Write each as host:port, with no scheme.",
    };
  }
  if (typeof ssl === "object") yield* tlsFaults(ssl, ["source", "ssl"]);
}
