import { Readable } from "node:stream";
import { rereadCsv } from "../formats/csv/reread-csv.js";
import { rereadMessage } from "../formats/messages/read-messages.js";
import { withPartitionColumns } from "../formats/partition-columns.js";
import { type Block, BlockBuilder, type Reading, Unfit } from "../formats/reading.js";
import { type Config, isTopic, outputOf } from "../schema/config.js";
import type { Holding, Lessons, StagedPart } from "../schema/log.js";
import { HarvesterError } from "../schema/problem.js";
import type { Notice } from "../schema/receipt.js";
import type { Origin, StoredReject } from "../schema/reject.js";
import { learnedUnder, lessonsOf, newReading } from "./new-reading.js";
import { stageLines } from "./output.js";
import type { Session } from "./session.js";
import { RejectFile } from "./staging.js";
import type { Steps } from "./steps/apply-steps.js";
import { rejectsIn } from "./stored.js";

export interface Retried {
  /** Absent if no record passed. */
  data?: StagedPart;
  rejects?: StagedPart;
  /** How many rejects were read from the list. */
  read: number;
  /** The ids of those that are rejects no more. */
  consumed: string[];
  /** How many of those `filter` has left out. */
  skipped: number;
  lessons?: Lessons;
}

/** A reject, and what to put through the steps for it. */
interface Candidate {
  reject: StoredReject;
  record?: string;
}

/** Stages the rejects of one upload or stretch anew: as records if they now pass, else as rejects. */
export async function retryHolding(
  source: Holding,
  config: Config,
  { store, stage, signal, writer }: Session,
  steps: Steps,
  notices: Notice[],
): Promise<Retried> {
  const learned = learnedUnder(config, writer.state);
  const reading = newReading(config, source.name, { partitions: learned.partitions }, (notice) => notices.push(notice));
  const { format } = reading.options;
  if ("version" in source && (format === "other" || (format === "csv") !== (source.table !== undefined))) {
    throw new HarvesterError(
      "FORMAT_MISMATCH",
      "its rejects are of another format than the config's",
      "Run the pipeline instead.",
    );
  }
  const ofMessages = { ...reading, learned };
  async function* all(): AsyncGenerator<Candidate> {
    for await (const rejects of rejectsIn(store, source.rejects)) {
      for (const reject of rejects) {
        yield* reject.metadata
          ? await reopened(reject, config, ofMessages)
          : [{ reject, record: reject.retryable ? reject.raw : undefined }];
      }
    }
  }
  // XML messages get the shapes that all of them add up to.
  for await (const _surveyed of isTopic(config.source) && format === "xml" ? all() : []);
  // Each is numbered by its place in the list, since two rejects can share a position in their source.
  async function* retryable(): AsyncGenerator<Origin> {
    let number = 0;
    for await (const { reject, record } of all()) {
      number++;
      if (record !== undefined)
        yield { position: { ...reject.position, record: number }, raw: record, table: reject.table };
    }
  }
  const records = source.table ? rereadCsv(retryable, source.table, reading) : asBlocks(retryable(), reading);
  const isUpload = "version" in source;
  const blocks = steps(isUpload ? withPartitionColumns(source.name, records, reading) : records, reading);

  const remaining = new RejectFile(stage);
  const consumed: string[] = [];
  const list = all();
  let [listed, skipped] = [0, 0];
  /** Sorts the list's rejects up to number `last`: those with a new reason or no retry stay. Blocks come in the list's order. */
  async function settle(last: number, reasons: Map<number, string>): Promise<void> {
    while (listed < last) {
      const next = await list.next();
      if (next.done) return;
      const reason = reasons.get(++listed);
      const { reject, record } = next.value;
      if (reason === undefined && record !== undefined) consumed.push(reject.id);
      else await remaining.add([{ ...reject, reason: reason ?? reject.reason }]);
    }
  }
  async function* lines(): AsyncGenerator<Buffer> {
    for await (const block of blocks) {
      signal.throwIfAborted();
      const reasons = new Map(block.rejects.map(({ position, reason }) => [position.record!, reason]));
      skipped += block.skipped ?? 0;
      const lastPassed = block.count > 0 ? block.origin(block.count - 1).position.record! : 0;
      await settle(Math.max(lastPassed, block.rejects.at(-1)?.position.record ?? 0), reasons);
      yield block.lines;
    }
    await settle(Infinity, new Map());
  }

  try {
    const data = await stageLines(stage, lines(), outputOf(config));
    const lessons = isTopic(config.source) ? lessonsOf(config, ofMessages.learned) : undefined;
    const rejects = await remaining.end();
    return { data: data.records > 0 ? data : undefined, rejects, read: listed, consumed, skipped, lessons };
  } finally {
    await Promise.all([remaining.abandon(), list.return(undefined)]);
  }
}

/** A message that can now be read counts as a reject for each of its records. One that cannot stays as it is. */
async function reopened(reject: StoredReject, { source }: Config, reading: Reading): Promise<Candidate[]> {
  if (!isTopic(source)) return [{ reject }];
  const records = await rereadMessage(reject, reading, source.metadata ?? true);
  if (records instanceof Unfit) return [{ reject: { ...reject, reason: records.reason } }];
  if (records.length < 2)
    return [
      records.length === 1 ? { reject, record: records[0] } : { reject: { ...reject, reason: "it holds no records" } },
    ];
  const { metadata, raw_base64, ...rest } = reject;
  return records.map((raw, i) => ({
    reject: { ...rest, id: i === 0 ? reject.id : `${reject.id}.${i}`, raw },
    record: raw,
  }));
}

async function* asBlocks(records: AsyncIterable<Origin>, reading: Reading): AsyncGenerator<Block> {
  const block = new BlockBuilder();
  for await (const origin of records) {
    if (origin.table) {
      // The records before this row go first, which keeps the blocks in the list's order.
      yield block.take();
      reading.pinsApplied = true;
      // A row of a CSV reply brings its own header and types.
      yield* rereadCsv(() => Readable.from([origin]), origin.table, {
        ...reading,
        fields: undefined,
        notify: () => undefined,
      });
    } else {
      block.add(origin.raw, () => origin);
    }
    if (block.isFull) yield block.take();
  }
  yield block.take();
}
