import { FeedbackBroker } from "../clients/rabbitmq.js";
import type { StateChange } from "../schema/documents.js";
import { feedbackEvent } from "../schema/events.js";
import { messageOf } from "../schema/problem.js";
import type { Notice } from "../schema/receipt.js";
import type { Settings } from "../schema/settings.js";
import type { Catalog, StoredChange, Target } from "./catalog.js";
import type { DocumentRecord } from "./record.js";

const STATES_TOPIC = "processed-files-state";

/** Keeps each change of state in MongoDB, and tells RabbitMQ and Kafka of it at least once. Neither holds up the work. */
export class Announcer {
  private readonly senders = new Map<Target, (changes: StoredChange[]) => Promise<void>>();
  private readonly failures = new Map<Target, string>();
  private readonly broker?: FeedbackBroker;
  private sending?: Promise<void>;

  constructor(
    private readonly catalog: Catalog,
    private readonly run: { pipeline: string; run_id: string; now(): Date },
    { rabbitmqUrl, kafka }: Settings,
  ) {
    const told = ({ _id, unsent, ...change }: StoredChange): StateChange => change;
    if (rabbitmqUrl) {
      const broker = (this.broker = new FeedbackBroker(rabbitmqUrl));
      this.senders.set("rabbitmq", (changes) =>
        broker.publish(changes.map((change) => feedbackEvent("document.state", change._id, change.time, told(change)))),
      );
    }
    if (!kafka) return;
    this.senders.set("kafka", async (changes) => {
      const messages = changes.map((change) => ({
        key: `${change.pipeline}/${change.file_name}`,
        value: JSON.stringify({ id: change._id, ...told(change) }),
      }));
      await (await import("../clients/kafka/producer.js")).produce(kafka, STATES_TOPIC, messages);
    });
  }

  /** Call this before the records change, so that a crash repeats it. A repeat has the same id. */
  async add(records: DocumentRecord[]): Promise<void> {
    const { pipeline, run_id } = this.run;
    const changes = records.map(({ _id, revision, parent, file_name, file_state, reason, attrs }) => ({
      _id: `${_id}.${revision}.${file_state}`,
      ...{ pipeline, run_id, document_id: _id, parent_id: parent, file_name, file_state, reason },
      ...{
        file_last_modified_time: attrs.modified_at.toISOString(),
        file_mime_extension: attrs.extension,
        file_mime_type: attrs.mime_type,
      },
      ...{ file_storage_path: attrs.location, file_hdfs_path: attrs.hdfs_path },
      time: this.run.now().toISOString(),
      unsent: [...this.senders.keys()],
    }));
    await this.catalog.addChanges(changes);
    this.sending ??= this.send().finally(() => (this.sending = undefined));
  }

  /** Sends what is left. Returns a notice for each target that could not be told. */
  async flush(): Promise<Notice[]> {
    await this.sending;
    await this.send();
    return [...this.failures].map(([target, why]) => ({
      code: "FEEDBACK_DELAYED",
      message: `Documents' states did not reach ${target}: ${why}. They are kept, and the pipeline's next run sends them.`,
    }));
  }

  async close(): Promise<void> {
    await this.sending;
    await this.broker?.close();
  }

  private async send(): Promise<void> {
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
