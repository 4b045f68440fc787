import { rereadCsv } from "../formats/csv/reread-csv.js";
import { type Block, BlockBuilder } from "../formats/reading.js";
import { type Config, outputOf } from "../schema/config.js";
import { type Change, plainFile, type SourceRecord } from "../schema/log.js";
import { HarvesterError, StoreError, toProblem } from "../schema/problem.js";
import type { Notice, Receipt } from "../schema/receipt.js";
import type { Origin, StoredReject } from "../schema/reject.js";
import { KeyBook } from "../storage/key-book.js";
import { keys } from "../storage/keys.js";
import { newReading } from "./new-reading.js";
import { encodeOutput, extensionOf } from "./output.js";
import { runSession, type Session, type SessionOptions } from "./session.js";
import { RejectFile } from "./staging.js";
import { compileSteps } from "./steps/apply-steps.js";
import { rejectsIn } from "./stored.js";

/** Puts every open reject through `config`. One commit adds those that pass and takes them off the list. */
export function retryRejects(config: Config, options: SessionOptions): Promise<Receipt> {
  return runSession(config.id, options, async (session) => {
    const { writer, batch, signal } = session;
    const keyBook = new KeyBook(writer.state);
    const sources = [...writer.state.sources.values()].filter(({ rejects }) => rejects.length > 0);
    if (sources.length === 0) session.notify({ code: "NOTHING_NEW", message: "There are no rejects." });
    for (const source of sources) {
      const notices: Notice[] = [];
      try {
        await batch.add({
          change: await retrySource(source, config, session, keyBook, notices),
          notices,
        });
      } catch (error) {
        if (error instanceof StoreError || signal.aborted) throw error;
        await batch.add({ error: toProblem(error, source.name), notices });
      }
    }
  });
}

async function retrySource(
  source: SourceRecord,
  config: Config,
  { store, stage, batch, signal }: Session,
  keyBook: KeyBook,
  notices: Notice[],
): Promise<Change> {
  const reading = newReading(config, source.name, {}, (notice) => notices.push(notice));
  if (reading.options.format === "other" || (reading.options.format === "csv") !== (source.table !== undefined)) {
    throw new HarvesterError(
      "FORMAT_MISMATCH",
      "its rejects are of another format than the config's",
      "Run the pipeline instead.",
    );
  }
  async function* all(): AsyncGenerator<StoredReject> {
    for await (const rejects of rejectsIn(store, source.rejects)) yield* rejects;
  }
  // Each is numbered by its place in the list, since two rejects can share a position in their source.
  async function* retryable(): AsyncGenerator<Origin> {
    let record = 0;
    for await (const { position, raw, retryable } of all()) {
      record++;
      if (retryable) yield { position: { ...position, record }, raw };
    }
  }
  const blocks = compileSteps(config)(
    source.table ? rereadCsv(retryable, source.table, reading) : asBlocks(retryable()),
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
      if (reason === undefined && next.value.retryable) consumed.push(next.value.id);
      else await remaining.add([{ ...next.value, reason: reason ?? next.value.reason }]);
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
    const output = outputOf(config);
    const data = await stage(encodeOutput(lines(), output));
    const left = await remaining.end();
    const rejectKey = (): string => keyBook.choose(source.name, keys.rejected(config.id) + source.name, ".jsonl");
    const rejects = left ? [{ key: rejectKey(), ...left }] : [];
    const stem = `${keys.harvest(config.id)}${source.name}.retry-${batch.number}`;
    const files =
      consumed.length > 0
        ? [{ key: keyBook.choose(source.name, stem, extensionOf(output)), records: consumed.length, ...data }]
        : [];
    const form = { commit: batch.number, content: output.format, gzip: output.compression === "gzip" };
    return {
      source: {
        ...source,
        files: [...source.files, ...files.map((file) => ({ ...plainFile(file), ...form }))],
        rejects: rejects.map(plainFile),
        table: left && source.table,
      },
      files,
      rejects,
      replaces: source.rejects.map(({ key }) => key),
      counts: { read: listed, written: consumed.length, rejected: remaining.count, skipped: 0 },
      consumed,
    };
  } finally {
    await Promise.all([remaining.abandon(), list.return(undefined)]);
  }
}

async function* asBlocks(records: AsyncIterable<Origin>): AsyncGenerator<Block> {
  const block = new BlockBuilder();
  for await (const origin of records) {
    block.add(origin.raw, () => origin);
    if (block.isFull) yield block.take();
  }
  yield block.take();
}
