import type { FeedbackBroker } from "../../clients/rabbitmq.js";
import { Follower } from "../../lib/follower.js";
import { messageOf } from "../../lib/problem.js";
import type { StateChange } from "../../schema/documents/documents.js";
import type { KafkaSettings } from "../../schema/settings/settings.js";
import { type FeedbackEvent, feedbackEvent, type OfRun } from "../../schema/stored/events.js";
import type { Notice } from "../../schema/stored/receipt.js";
import { type Catalog, stateNamesOf, type StoredChange, type Target } from "../catalog/catalog.js";
import type { DocumentRecord } from "../catalog/record.js";

const STATES_TOPIC = "processed-files-state";

export interface Audience {
  broker?: FeedbackBroker;
  kafka?: KafkaSettings;
  onEvent?: (event: FeedbackEvent) => void;
}

/**
 * Stores each document state change in MongoDB, and publishes it to RabbitMQ and Kafka at least once. Publishing never
 * blocks document processing.
 */
export class Announcer extends Follower {
  private readonly senders = new Map<Target, (changes: StoredChange[]) => Promise<void>>();
  private readonly failures = new Map<Target, string>();

  constructor(
    private readonly catalog: Catalog,
    private readonly run: OfRun & { now(): Date; redacts(): Promise<boolean> },
    private readonly audience: Audience,
  ) {
    super();
    const { broker, kafka } = audience;
    if (broker) this.senders.set("rabbitmq", (changes) => broker.publish(changes.map(eventOf)));
    if (!kafka) return;
    this.senders.set("kafka", async (changes) => {
      // Key by document id if the pipeline redacts: redacted names are not unique, and may change once the document is
      // read.
      const isKeyedById = await run.redacts();
      const messages = changes.map((change) => ({
        key: `${change.pipeline}/${isKeyedById ? change.document_id : change.file_name}`,
        value: JSON.stringify({ id: change._id, ...told(change) }),
      }));
      await (await import("../../clients/kafka/producer.js")).produce(kafka, STATES_TOPIC, messages);
    });
  }

  /** Call this before updating the records, so that a crash repeats the change. A repeated change has the same id. */
  async add(records: DocumentRecord[]): Promise<void> {
    const { pipeline, run_id, correlation_id } = this.run;
    const changes = records.map((record) => ({
      _id: `${record._id}.${record.revision}.${record.file_state}`,
      pipeline,
      run_id,
      correlation_id,
      document_id: record._id,
      parent_id: record.parent,
      file_state: record.file_state,
      reason: record.reason,
      ...stateNamesOf(record),
      file_last_modified_time: record.attrs.modified_at.toISOString(),
      file_mime_type: record.attrs.mime_type,
      time: this.run.now().toISOString(),
      unsent: [...this.senders.keys()],
    }));
    await this.catalog.addChanges(changes);
    for (const change of changes) this.audience.onEvent?.(eventOf(change));
    this.wake();
  }

  /** Sends what is left. Returns a notice for each target that could not be told. */
  async flush(): Promise<Notice[]> {
    await this.drain();
    return [...this.failures].map(([target, why]) => ({
      code: "FEEDBACK_DELAYED",
      message: `Documents' states did not reach ${target}: ${why}. They are kept, and the pipeline's next run sends them.`,
    }));
  }

  async close(): Promise<void> {
    await this.running;
  }

  /** A target that fails does not hold the other back. */
  protected async catchUp(): Promise<void> {
    for (const [target, send] of this.senders) {
      try {
        for (let changes; (changes = await this.catalog.unsentChanges(this.run.pipeline, target)).length > 0;) {
          await send(changes);
          await this.catalog.markSent(changes, target);
        }
        this.failures.delete(target);
      } catch (error) {
        this.failures.set(target, messageOf(error));
      }
    }
  }
}

function told({ _id, unsent, ...change }: StoredChange): StateChange {
  return change;
}

function eventOf(change: StoredChange): FeedbackEvent {
  return feedbackEvent("document.state", change._id, change.time, told(change));
}
