import { Readable } from "node:stream";
import { rereadCsv } from "../formats/csv/reread-csv.js";
import { rereadMessage } from "../formats/messages/read-messages.js";
import { type Block, BlockBuilder, type Reading, Unfit } from "../formats/reading.js";
import { type Config, isTopic, outputOf } from "../schema/config.js";
import {
  type Change,
  type Holding,
  type Lessons,
  plainFile,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
} from "../schema/log.js";
import { HarvesterError, StoreError, toProblem } from "../schema/problem.js";
import type { Notice, Receipt } from "../schema/receipt.js";
import type { Origin, StoredReject } from "../schema/reject.js";
import { feedRejects } from "../storage/feed-files.js";
import { KeyBook } from "../storage/key-book.js";
import { keys } from "../storage/keys.js";
import { recordsIn } from "./conversion.js";
import { feedChange } from "./feed/change.js";
import { readingFingerprint } from "./fingerprint.js";
import { learnedUnder, newReading } from "./new-reading.js";
import { encodeOutput, extensionOf, harvestedFile } from "./output.js";
import { runSession, type Session, type SessionOptions } from "./session.js";
import { RejectFile } from "./staging.js";
import type { Steps } from "./steps/apply-steps.js";
import { withSteps } from "./steps/with-steps.js";
import { rejectsIn } from "./stored.js";

/** Puts every open reject through `config`. One commit adds those that pass and takes them off the list. */
export function retryRejects(config: Config, options: SessionOptions): Promise<Receipt> {
  return runSession(config.id, options, (session) =>
    withSteps(config, session, async (steps) => {
      const { store, writer, batch, signal } = session;
      const keyBook = new KeyBook(writer.state);
      let retries = 0;
      async function retry(source: Holding, changeOf: (retried: Retried) => Change): Promise<void> {
        const notices: Notice[] = [];
        retries++;
        try {
          const retried = await retryHolding(source, config, session, steps, notices);
          await batch.add({ change: changeOf(retried), lessons: retried.lessons, notices });
        } catch (error) {
          if (error instanceof StoreError || signal.aborted) throw error;
          await batch.add({ error: toProblem(error, source.name), notices });
        }
      }
      for (const source of [...writer.state.sources.values()].filter(({ rejects }) => rejects.length > 0)) {
        await retry(source, (retried) => uploadChange(source, retried, config, batch.number, keyBook));
      }
      for await (const source of feedRejects(store, config.id, writer.state)) {
        // A feed's files are named by their commit, so each retry has one to itself.
        await batch.commit();
        await retry(source, (retried) => ({
          ...feedChange(config, batch.number, source.name, retried),
          ...settled(source, retried),
        }));
      }
      if (retries === 0) session.notify({ code: "NOTHING_NEW", message: "There are no rejects." });
    }),
  );
}

interface Retried {
  /** Absent if no record passed. */
  data?: StagedPart;
  rejects?: StagedPart;
  consumed: string[];
  lessons?: Lessons;
}

/** A reject, and what to put through the steps for it. */
interface Candidate {
  reject: StoredReject;
  record?: string;
}

function settled(
  source: Holding,
  { data, rejects, consumed }: Retried,
): Pick<Change, "replaces" | "counts" | "consumed" | "retried"> {
  const [written, rejected] = [data?.records ?? 0, rejects?.records ?? 0];
  const counts = { read: written + rejected, written, rejected, skipped: 0 };
  return { replaces: source.rejects.map(({ key }) => key), counts, consumed, retried: recordsIn(source.rejects) };
}

function uploadChange(source: Holding, retried: Retried, config: Config, commit: number, keyBook: KeyBook): Change {
  const { name } = source;
  const output = outputOf(config);
  const named = (part: StagedPart | undefined, stem: string, extension: string): StagedFile[] =>
    part ? [{ key: keyBook.choose(name, stem, extension), ...part }] : [];
  const rejects = named(retried.rejects, keys.rejected(config.id) + name, ".jsonl");
  const files = named(retried.data, `${keys.harvest(config.id)}${name}.retry-${commit}`, extensionOf(output));
  return {
    source: {
      ...(source as SourceRecord),
      files: [...source.files, ...files.map((file) => harvestedFile(file, commit, output))],
      rejects: rejects.map(plainFile),
      table: retried.rejects && source.table,
    },
    files,
    rejects,
    ...settled(source, retried),
  };
}

async function retryHolding(
  source: Holding,
  config: Config,
  { store, stage, signal, writer }: Session,
  steps: Steps,
  notices: Notice[],
): Promise<Retried> {
  const reading = newReading(config, source.name, {}, (notice) => notices.push(notice));
  const { format } = reading.options;
  if ("version" in source && (format === "other" || (format === "csv") !== (source.table !== undefined))) {
    throw new HarvesterError(
      "FORMAT_MISMATCH",
      "its rejects are of another format than the config's",
      "Run the pipeline instead.",
    );
  }
  const ofMessages = { ...reading, learned: learnedUnder(config, writer.state) };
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
  const blocks = steps(
    source.table ? rereadCsv(retryable, source.table, reading) : asBlocks(retryable(), reading),
    reading,
  );

  const remaining = new RejectFile(stage);
  const consumed: string[] = [];
  const list = all();
  let listed = 0;
  /** Sorts the list's rejects up to number `last`: those with a new reason or no retry stay. */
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
      const lastPassed = block.count > 0 ? block.origin(block.count - 1).position.record! : 0;
      await settle(Math.max(lastPassed, block.rejects.at(-1)?.position.record ?? 0), reasons);
      yield block.lines;
    }
    await settle(Infinity, new Map());
  }

  try {
    const data = await stage(encodeOutput(lines(), outputOf(config)));
    const lessons = isTopic(config.source)
      ? { settings: readingFingerprint(config), learned: ofMessages.learned }
      : undefined;
    const passed = consumed.length > 0 ? { ...data, records: consumed.length } : undefined;
    return { data: passed, rejects: await remaining.end(), consumed, lessons };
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
