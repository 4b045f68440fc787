import { addAbortListener } from "node:events";
import { KafkaBrokers } from "../../clients/kafka/brokers.js";
import { batchesOf } from "../../formats/messages/batches.js";
import { MessageCursor } from "../../formats/messages/cursor.js";
import { TopicCursor } from "../../handlers/kafka/cursor.js";
import { codeOf } from "../../lib/problem.js";
import type { Session } from "../../run/session.js";
import type { Actor } from "../../schema/documents/audit.js";
import type { KafkaSettings } from "../../schema/settings/settings.js";
import type { TopicPosition } from "../../schema/stored/topic.js";
import { keys } from "../../storage/keys.js";
import { requireEntry } from "../../storage/log/commit-log.js";
import { getRecord, putRecord } from "../../storage/records.js";
import { recordAct } from "../audit/record.js";
import { leaveRequest } from "./requests.js";
import { documentIdOf, sourceOfDocument } from "./sources.js";

const OPERATIONS_TOPIC = "files-processed-operations";
/** A message carries no token, so the audit can name only its topic. */
const TOPIC_ACTOR: Actor = { actor: OPERATIONS_TOPIC, via: "kafka" };

/** Turns the deletes that the operations topic has for this pipeline into requests. */
export async function takeOperations(kafka: KafkaSettings, id: string, session: Session): Promise<void> {
  const { store } = session;
  const brokers = new KafkaBrokers(kafka);
  const cancel = addAbortListener(session.signal, () => brokers.close());
  const key = keys.follower(id, "operations");
  try {
    const stored = await getRecord<TopicPosition>(store, key);
    const cursor = new TopicCursor(brokers, { type: "kafka", topic: OPERATIONS_TOPIC }, stored);
    await cursor.refresh();
    const ends = [...(await brokers.offsets(OPERATIONS_TOPIC, "latest"))];
    while (ends.some(([partition, end]) => cursor.offsets.get(partition)! < end)) {
      session.signal.throwIfAborted();
      const fetched = await brokers.fetch(OPERATIONS_TOPIC, cursor.id, cursor.offsets, 100);
      if (!fetched) return;
      await cursor.recover(fetched.filter(({ error }) => error).map(({ partition }) => partition));
      for (const found of fetched) {
        for await (const { records, damage, baseOffset, baseTime, hasAppendTime, nextOffset } of batchesOf(found)) {
          for (const message = new MessageCursor(records); !damage && message.next();) {
            if (baseOffset + message.offsetDelta < cursor.offsets.get(found.partition)!) continue;
            await take(String(message.value()), baseTime + (hasAppendTime ? 0 : message.timeDelta), id, session);
          }
          cursor.offsets.set(found.partition, nextOffset);
        }
      }
    }
    for (const { code, message } of cursor.takeGaps())
      session.notify({ code, message: `${OPERATIONS_TOPIC}: ${message}.` });
    if (JSON.stringify(stored) !== JSON.stringify(cursor.position)) await putRecord(store, key, cursor.position);
  } catch (error) {
    if (codeOf(error) !== "KAFKA_TOPIC_MISSING") throw error;
  } finally {
    cancel[Symbol.dispose]();
    brokers.close();
  }
}

async function take(
  text: string,
  sentAt: number,
  id: string,
  { store, writer, notify, documents }: Session,
): Promise<void> {
  let message: { pipeline?: unknown; file_name?: unknown; document_id?: unknown; operation?: unknown };
  try {
    message = { ...(JSON.parse(text) as object) };
  } catch {
    return;
  }
  const { pipeline, file_name, document_id, operation = "delete" } = message;
  if (pipeline !== id) return;
  const ignore = (why: string): void => {
    // Serialize the message again before redacting, since an escape such as \u0040 would hide an email address.
    const plain = JSON.stringify(message);
    const shown = documents.names?.name(plain) ?? plain;
    notify({ code: "OPERATION_IGNORED", message: `${OPERATIONS_TOPIC}: ${shown.slice(0, 200)} ${why}.` });
  };
  const isNamed = typeof document_id === "string" || typeof file_name === "string";
  if (!isNamed || !/^delete$/i.test(String(operation)))
    return ignore("is not a delete with a file_name or a document_id");
  const source =
    typeof document_id === "string"
      ? sourceOfDocument(writer.state.sources, id, document_id)
      : writer.state.sources.get(file_name as string);
  const commit = source?.files[0]?.commit;
  if (!source || commit === undefined) return ignore("names no file of the pipeline");
  if (Date.parse((await requireEntry(store, id, commit)).at) > sentAt)
    return ignore("is older than the file that has this name now");
  const documentsToDelete = [{ id: documentIdOf(id, source), name: source.name }];
  const { run_id } = writer.run.claim;
  // A message may be read twice, and a document is deleted once.
  const act = { pipeline: id, documents: documentsToDelete, run_id, repeatKey: OPERATIONS_TOPIC };
  await recordAct(store, TOPIC_ACTOR, { action: "delete", ...act });
  // Match the upload by version only, not by hash: the same bytes may have been uploaded again after the message.
  await leaveRequest(store, id, { type: "delete", name: source.name, commit, upload: { version: source.version } });
}
