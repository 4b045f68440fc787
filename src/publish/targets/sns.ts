import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { PublishBatchCommand, type PublishBatchRequestEntry, SNSClient } from "@aws-sdk/client-sns";
import { type Backoff, backoffMs } from "../../lib/backoff.js";
import { messageOf } from "../../lib/problem.js";
import type { SnsSettings } from "../../schema/settings/settings.js";
import { batchesOf, type OutgoingEvent, type Sink, sizeOf, TargetRefused } from "./sink.js";

const MAX_ENTRIES = 10;
const MAX_BYTES = 256 * 1024;
const TYPE_BYTES = "String".length;
const TRIES = 4;
const BACKOFF: Backoff = { firstMs: 200, maxMs: 800 };
/** SNS error codes that blame the event, and not the topic. */
const OF_EVENT = /^(InvalidParameter|ParameterValueInvalid|BatchRequestTooLong|InvalidMessage|Validation)/;
const OF_TOPIC =
  /NotFound|Authorization|AccessDenied|InvalidClientTokenId|InvalidSecurity|SignatureDoesNotMatch|CredentialsProvider|^KMS(?!Throttl)/;

export class SnsSink implements Sink {
  private readonly client: SNSClient;
  private readonly isFifo: boolean;

  constructor(
    private readonly arn: string,
    { url, credentials }: SnsSettings,
    private readonly signal: AbortSignal,
  ) {
    this.isFifo = arn.endsWith(".fifo");
    const requestHandler = { connectionTimeout: 5000, socketTimeout: 15_000 };
    this.client = new SNSClient({
      region: arn.split(":")[3],
      endpoint: url?.href,
      credentials: credentials && { ...credentials },
      maxAttempts: 1,
      requestHandler,
    });
  }

  async send(events: OutgoingEvent[]): Promise<Map<string, string>> {
    const refused = new Map<string, string>();
    const extra = (event: OutgoingEvent): number =>
      TYPE_BYTES * Object.keys(event.headers).length - Buffer.byteLength(event.key);
    const fitting = events.filter((event) => {
      const size = sizeOf(event) + extra(event);
      if (size > MAX_BYTES) refused.set(event.id, `it has ${size} bytes, and SNS takes ${MAX_BYTES}`);
      return size <= MAX_BYTES;
    });
    // A FIFO batch holds one event per message group: if one entry failed and the next succeeded, their order would be
    // lost.
    const fits = (batch: OutgoingEvent[], bytes: number, next: OutgoingEvent): boolean =>
      batch.length < MAX_ENTRIES &&
      bytes <= MAX_BYTES - 100 * TYPE_BYTES &&
      !(this.isFifo && batch.some(({ key }) => key === next.key));
    for (const batch of batchesOf(fitting, fits)) await this.sendBatch(batch, refused);
    return refused;
  }

  close(): Promise<void> {
    return Promise.resolve(this.client.destroy());
  }

  private async sendBatch(batch: OutgoingEvent[], refused: Map<string, string>, attempt = 1): Promise<void> {
    const command = new PublishBatchCommand({
      TopicArn: this.arn,
      PublishBatchRequestEntries: batch.map((event, i) => this.entryOf(event, i)),
    });
    const failures = await this.client.send(command, { abortSignal: this.signal }).then(
      ({ Failed = [] }) =>
        Failed.map(({ Id, Code = "", Message = "" }) => ({
          event: batch[Number(Id)]!,
          code: Code,
          why: `${Code}: ${Message}`,
        })),
      (error: Error) => {
        if (!OF_EVENT.test(error.name) || /TopicArn/i.test(error.message))
          throw this.failure(error.name, messageOf(error));
        return batch.length > 1
          ? undefined
          : [{ event: batch[0]!, code: error.name, why: `${error.name}: ${error.message}` }];
      },
    );
    // A refusal of the whole batch does not say which event it is about.
    if (!failures) for (const event of batch) await this.sendBatch([event], refused);
    for (const { event, code, why } of failures ?? [])
      if (OF_EVENT.test(code)) refused.set(event.id, `SNS refuses it: ${why.slice(0, 200)}`);
    const left = (failures ?? []).filter(({ event }) => !refused.has(event.id));
    if (left.length === 0) return;
    if (attempt === TRIES) throw this.failure(left[0]!.code, left[0]!.why);
    await sleep(backoffMs(BACKOFF, attempt), undefined, { signal: this.signal });
    await this.sendBatch(
      batch.filter((event) => left.some((failure) => failure.event === event)),
      refused,
      attempt + 1,
    );
  }

  private entryOf({ id, key, headers, body }: OutgoingEvent, index: number): PublishBatchRequestEntry {
    // SNS takes no empty attribute, and only some characters in a group's name.
    const attributes = Object.entries(headers).flatMap(([name, StringValue]) =>
      StringValue ? [[name, { DataType: "String", StringValue }] as const] : [],
    );
    const group = /^[!-~]{1,128}$/.test(key) ? key : hash("sha256", key);
    return {
      Id: String(index),
      Message: body,
      MessageAttributes: Object.fromEntries(attributes),
      ...(this.isFifo && { MessageGroupId: group, MessageDeduplicationId: id }),
    };
  }

  private failure(code: string, why: string): Error {
    if (!OF_TOPIC.test(code) && !OF_EVENT.test(code)) return new Error(why);
    return new TargetRefused(
      `SNS refuses: ${why}`,
      "Check topic_arn, the HARVESTER_SNS_ settings, and the right to sns:Publish.",
    );
  }
}
