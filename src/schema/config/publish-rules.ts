import { expressionFaults } from "./expression.js";
import type { Fault } from "./fault.js";
import { splitsRecords } from "./partition-by.js";
import type { PipelineKeys } from "./pipeline-keys.js";
import { ID_HEADER, nameOfTarget, type Target } from "./publish.js";

/** SNS takes ten attributes, and one is the id. */
const MAX_SNS_HEADERS = 9;

/** A text in quotes, which is the same for every event. */
const FIXED_TEXT = /^\s*('[^']*'|"[^"]*")\s*$/;

/** Partitions put a batch's records into several files, and only lineage then keeps the order within a key. */
export function* orderFaults({ key, output, publish = [] }: PipelineKeys): Generator<Fault> {
  const keyOf = (target: Target): string | undefined => (target.type === "rabbitmq" ? target.routing_key : target.key);
  const isKeyed = publish.some((target) => key !== undefined || !FIXED_TEXT.test(keyOf(target) ?? "''"));
  if (!isKeyed || output?.lineage || !splitsRecords(output?.partition_by)) return;
  yield {
    at: ["output", "partition_by"],
    message: "would send the events of one key out of order without output.lineage",
    hint: "Set output.lineage to true.",
  };
}

export function* publishFaults(targets: Target[], sourceTopic?: string): Generator<Fault> {
  for (const [i, target] of targets.entries()) {
    const at = ["publish", i];
    const { headers = {}, body, key, routing_key } = target as Target & { key?: string; routing_key?: string };
    if (targets.findIndex((other) => nameOfTarget(other) === nameOfTarget(target)) < i)
      yield { at, message: "names a target for the second time", hint: "Keep one." };
    if (target.type === "kafka" && target.topic === sourceTopic)
      yield {
        at: [...at, "topic"],
        message: "is the source's topic, so each event would be read again",
        hint: "Name another.",
      };
    for (const [name, text] of Object.entries({ body, key, routing_key }))
      if (text) yield* expressionFaults(text, [...at, name]);
    for (const [name, text] of Object.entries(headers)) {
      const isAllowed = /^(?!aws\.|amazon\.|b?cc$)[\w-]{1,100}(\.[\w-]{1,100})?$/i.test(name) && name !== ID_HEADER;
      if (!isAllowed)
        yield {
          at: [...at, "headers", name],
          message: "cannot be a header's name",
          hint: `Use letters, digits, _ and -. Harvester sets ${ID_HEADER} itself.`,
        };
      yield* expressionFaults(text, [...at, "headers", name]);
    }
    if (target.type !== "sns") continue;
    if (Object.keys(headers).length > MAX_SNS_HEADERS)
      yield { at: [...at, "headers"], message: "has too many for SNS", hint: `Give up to ${MAX_SNS_HEADERS}.` };
    if (key && !target.topic_arn.endsWith(".fifo"))
      yield { at: [...at, "key"], message: "has no effect on a standard topic", hint: "Remove it." };
  }
}
