import { brokersIn } from "./addresses.js";
import { asList } from "./building-blocks.js";
import { placeholderFaults } from "./call-rules.js";
import type { Config } from "./config.js";
import type { Fault } from "./fault.js";
import type { TopicSource } from "./kafka-source.js";
import { momentFaults, tlsFaults } from "./shared-rules.js";
import { bytesOf } from "./units.js";

export function* topicFaults(source: TopicSource, { schedule }: Config): Generator<Fault> {
  yield* momentFaults(source, /^\d/.test(source.start ?? "") ? ["end_date", "start"] : ["end_date"]);
  if (source.flush?.max_bytes && bytesOf(source.flush.max_bytes) === 0) {
    yield { at: ["source", "flush", "max_bytes"], message: "is too small", hint: "Give at least 1B." };
  }
  if (schedule && !source.until) {
    yield { at: ["schedule"], message: "needs runs that end", hint: 'Set source.until to "caught-up", or remove it.' };
  }
  if (source.type !== "external-kafka") return;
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
