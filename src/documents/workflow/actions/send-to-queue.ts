import { MIB } from "../../../lib/limits.js";
import { withShortNames } from "../../catalog/record.js";
import { isContainer } from "../../extract/parsed.js";
import { nameRedactorOf, withRedactedNames } from "../../redaction/names.js";
import type { Act } from "../work.js";

/** Half of RabbitMQ's default message size limit. */
const MAX_MESSAGE_BYTES = 8 * MIB;

export const sendToQueue: Act<"send-to-queue"> = async (
  { queue, content = true },
  { record, text, fields, progress, plan, redacted },
  tools,
) => {
  if (!tools.send) return `a test sends nothing to ${queue}`;
  // An unread member may yet show that a number in the file name is personal data, so redact every candidate until
  // then.
  const isWhollyRead = record.parent === undefined && !isContainer(record.attrs.mime_type);
  const shown = withRedactedNames(record, nameRedactorOf([plan], isWhollyRead ? redacted.known : "unread"));
  const { _id: document_id, revision, pipeline, file_name, parent: parent_id, attrs } = shown;
  const metadata = shown.metadata && withShortNames(shown.metadata);
  const id = `${document_id}.${revision}.${progress.at}`;
  const head = { id, document_id, pipeline, file_name, parent_id, attrs, metadata };
  const whole = Buffer.from(JSON.stringify({ ...head, fields, content: content ? text : undefined }));
  const isTooLarge = whole.length > MAX_MESSAGE_BYTES;
  await tools.send(
    queue,
    id,
    isTooLarge ? Buffer.from(JSON.stringify({ ...head, omitted: ["content", "fields"] })) : whole,
  );
  return `sent to ${queue}${isTooLarge ? ", without its text and fields, which are too large" : ""}`;
};
