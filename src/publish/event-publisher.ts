import { textOf } from "../formats/json/tree.js";
import type { Tuning } from "../formats/read-context.js";
import type { Problem } from "../lib/problem.js";
import { ID_HEADER, nameOfTarget, type Target } from "../schema/config/publish.js";
import { requireSetting, type Settings } from "../schema/settings/settings.js";
import type { Notice } from "../schema/stored/receipt.js";
import { ExpressionList } from "../steps/expressions/expression-list.js";
import { Sandbox } from "../steps/expressions/sandbox.js";
import type { StoredRecord } from "./log-records.js";
import type { OutgoingEvent, Sink } from "./targets/sink.js";

export interface PublisherContext {
  settings: Settings;
  signal: AbortSignal;
  notify: (notice: Notice) => void;
  tuning?: Pick<Tuning, "fastPath">;
}

/** Turns stored records into one target's events, and sends them. */
export class EventPublisher {
  readonly name: string;
  private readonly sandbox: Sandbox;
  private readonly expressions: ExpressionList;
  /** Pairs of an event part (key, body or header) and its expression. A header's name is prefixed with a colon. */
  private readonly parts: [string, string][];
  /** Configured headers that no event has had a value for. Undefined until the first event. */
  private unused?: string[];

  private constructor(
    private readonly target: Target,
    private readonly pipeline: string,
    private readonly sink: Sink,
    private readonly context: PublisherContext,
  ) {
    const key = target.type === "rabbitmq" ? target.routing_key : target.key;
    const headers = Object.entries(target.headers ?? {}).map(([name, text]) => [`:${name}`, text]);
    this.name = nameOfTarget(target);
    this.sandbox = new Sandbox(context.signal);
    this.parts = [[target.type === "rabbitmq" ? "routing_key" : "key", key], ["body", target.body], ...headers].filter(
      (part): part is [string, string] => part[1] !== undefined,
    );
    const texts = this.parts.map(([, text]) => text);
    this.expressions = new ExpressionList(texts, this.sandbox, context.tuning?.fastPath ?? true);
  }

  static async open(target: Target, pipeline: string, context: PublisherContext): Promise<EventPublisher> {
    return new EventPublisher(target, pipeline, await sinkOf(target, context), context);
  }

  /** Gives a problem for each event that can never be sent. */
  async send(records: StoredRecord[]): Promise<Problem[]> {
    const outcomes = await this.expressions.evaluate(records.map(({ json }) => json));
    const faults = new Map<string, string>();
    const events = records.flatMap((record, i) => {
      const outcome = outcomes[i]!;
      const event = Array.isArray(outcome)
        ? this.eventOf(record, outcome)
        : `${this.partName(outcome.expression)} fails: ${outcome.failure}`;
      if (typeof event === "string") faults.set(record.id, event);
      return typeof event === "string" ? [] : event;
    });
    for (const { headers } of events)
      this.unused = (this.unused ?? Object.keys(this.target.headers ?? {})).filter(
        (name) => !Object.hasOwn(headers, name),
      );
    for (const [id, why] of await this.sink.send(events)) faults.set(id, why);
    return records.flatMap(({ id, file, number }) => {
      if (!faults.has(id)) return [];
      const message = `${this.name}: the event ${id}, record ${number} of ${file}, is not sent: ${faults.get(id)}`;
      return {
        code: "EVENT_REJECTED",
        message,
        hint: "The record is stored. Change the target's expressions, and run `harvester replay`.",
        source: this.name,
      };
    });
  }

  close(): Promise<void> {
    for (const name of this.unused ?? [])
      this.context.notify({
        code: "HEADER_GIVES_NOTHING",
        message: `${this.name}: no event had a value for the header ${name}. Check the names in its expression; fixed text needs single quotes.`,
      });
    this.sandbox.close();
    return this.sink.close();
  }

  /** Builds a record's event from its expression results, or returns the reason why that is impossible. */
  private eventOf({ id, json }: StoredRecord, results: (string | null)[]): OutgoingEvent | string {
    const event: OutgoingEvent = { id, key: this.pipeline, headers: { [ID_HEADER]: id }, body: json };
    for (const [i, [part]] of this.parts.entries()) {
      const result = results[i] === "null" ? null : results[i]!;
      if (result === null && !part.startsWith(":")) return `${this.partName(i)} has no value`;
      if (result === null) continue;
      if (part === "body") event.body = result;
      else if (part.startsWith(":")) event.headers[part.slice(1)] = textOf(result);
      // `7.0` and `7` are one key, so their events must keep one order.
      else event.key = textOf(result.replace(/^(-?\d+)\.0+$/, "$1"));
    }
    return event;
  }

  private partName(index?: number): string {
    return index === undefined ? "an expression" : `its ${this.parts[index]![0].replace(/^:/, "header ")}`;
  }
}

async function sinkOf(target: Target, { settings, signal, notify }: PublisherContext): Promise<Sink> {
  if (target.type === "sns")
    return new (await import("./targets/sns.js")).SnsSink(target.topic_arn, settings.sns, signal);
  if (target.type === "kafka")
    return new (await import("./targets/kafka.js")).KafkaSink(
      target.topic,
      requireSetting(settings.kafka, "HARVESTER_KAFKA_BROKERS", "publish"),
    );
  let isTold = false;
  const onUnrouted = (): void => {
    if (!isTold)
      notify({
        code: "EVENTS_UNROUTED",
        message: `No queue is bound to ${target.exchange} for some of the events, so RabbitMQ has dropped those.`,
      });
    isTold = true;
  };
  const url = requireSetting(settings.rabbitmqUrl, "HARVESTER_RABBITMQ_URL", "publish");
  return new (await import("./targets/rabbitmq.js")).RabbitSink(target.exchange, url, onUnrouted);
}
