import type { Reading } from "../formats/reading.js";
import type { Unit } from "../handlers/handler.js";
import { HANDLERS } from "../handlers/registry.js";
import { type Config, outputOf } from "../schema/config.js";
import type { Learned } from "../schema/learned.js";
import {
  type Change,
  type HarvestedFile,
  plainFile,
  type StagedFile,
  stagedFilesOf,
  storedFilesOf,
} from "../schema/log.js";
import { StoreError, toProblem } from "../schema/problem.js";
import { noCounts, type Notice } from "../schema/receipt.js";
import type { Reject, StoredReject } from "../schema/reject.js";
import { KeyBook } from "../storage/key-book.js";
import { keys } from "../storage/keys.js";
import { digest, outputFingerprint, readingFingerprint } from "./fingerprint.js";
import { learnedUnder, newReading } from "./new-reading.js";
import { encodeOutput, extensionOf } from "./output.js";
import { RejectLimit } from "./reject-limit.js";
import type { Session } from "./session.js";
import { RejectFile } from "./staging.js";
import { compileSteps, type Steps } from "./steps/apply-steps.js";

interface Converted {
  file: StagedFile;
  rejects?: StagedFile;
  form: Pick<HarvestedFile, "content" | "gzip">;
}

/** Takes each unit that the config's handler yields through the steps and into a commit. */
export class Harvest {
  private readonly fingerprint: string;
  private readonly steps: Steps;
  private readonly keyBook: KeyBook;
  private learned: Learned;
  private records = 0;

  constructor(
    private readonly config: Config,
    private readonly session: Session,
  ) {
    this.fingerprint = outputFingerprint(config);
    this.steps = compileSteps(config);
    this.keyBook = new KeyBook(session.writer.state);
    this.learned = learnedUnder(config, session.writer.state);
  }

  async run(): Promise<void> {
    const { config, session } = this;
    const { store, signal, batch, writer } = session;
    const harvested = new Map([...writer.state.sources].filter(([, source]) => source.config === this.fingerprint));
    let worked = false;
    for await (const unit of HANDLERS[config.source.type]({ config, store, signal, harvested })) {
      signal.throwIfAborted();
      const outcome = await this.take(unit);
      worked ||= outcome.change?.files.length !== 0;
      await batch.add(outcome);
    }
    if (!worked) session.notify({ code: "NOTHING_NEW", message: "Everything was already harvested." });
  }

  private async take(unit: Unit): Promise<Parameters<Session["batch"]["add"]>[0]> {
    const { config, session } = this;
    const notices: Notice[] = [];
    const reading = newReading(config, unit.name, this.learned, (notice) => notices.push(notice));
    try {
      const converted = await (reading.options.format === "other"
        ? this.copy(unit, reading)
        : this.convert(unit, reading));
      const change = this.changeOf(unit, converted, reading);
      const changed = digest(reading.learned) !== digest(this.learned);
      this.learned = reading.learned;
      const lessons = changed ? { settings: readingFingerprint(config), learned: reading.learned } : undefined;
      return { change, lessons, notices: change.files.length > 0 ? notices : [] };
    } catch (error) {
      if (error instanceof StoreError || session.signal.aborted) throw error;
      return { error: toProblem(error, unit.name), notices };
    }
  }

  private async copy(unit: Unit, reading: Reading): Promise<Converted> {
    const [, stem = "", extension = ""] = /^([^]*?)((?<=[^/])\.[^./]*)?$/.exec(unit.name)!;
    const key = this.keyBook.choose(unit.name, keys.harvest(this.config.id) + stem, extension);
    const report = (): void => this.report(unit, reading, 0);
    async function* bytes(): AsyncGenerator<Buffer> {
      for await (const chunk of unit.bytes()) {
        report();
        yield chunk;
      }
    }
    const staged = await this.session.stage(bytes());
    this.report(unit, reading, 1);
    return { file: { key, records: 1, ...staged }, form: { content: "bytes", gzip: false } };
  }

  private async convert(unit: Unit, reading: Reading): Promise<Converted> {
    const { config, session, keyBook } = this;
    const output = outputOf(config);
    const key = keyBook.choose(unit.name, keys.harvest(config.id) + unit.name, extensionOf(output));
    const limit = new RejectLimit(config.max_rejects);
    const rejectFile = new RejectFile(session.stage);
    const blocks = this.steps(unit.records(reading), reading);
    const report = (records: number): void => this.report(unit, reading, records);

    async function* lines(): AsyncGenerator<Buffer> {
      for await (const block of blocks) {
        session.signal.throwIfAborted();
        limit.add(block.count, block.rejects);
        await rejectFile.add(block.rejects.map((reject, i) => storedReject(unit.name, rejectFile.count + i, reject)));
        report(block.count);
        yield block.lines;
      }
      limit.end();
    }
    // A first pass yields no blocks, and must still show progress.
    const ticker = setInterval(report, 200, 0);
    try {
      const file = { key, ...(await session.stage(encodeOutput(lines(), output))), records: limit.written };
      const staged = await rejectFile.end();
      if (limit.written === 0) reading.notify("NO_RECORDS", "The file holds no records.");
      const rejectKey = (): string => keyBook.choose(unit.name, keys.rejected(config.id) + unit.name, ".jsonl");
      const rejects = staged && { key: rejectKey(), records: limit.rejected, ...staged };
      return { file, rejects, form: { content: output.format, gzip: output.compression === "gzip" } };
    } finally {
      clearInterval(ticker);
      await rejectFile.abandon();
    }
  }

  private changeOf({ name, version }: Unit, { file, rejects, form }: Converted, { table }: Reading): Change {
    const { batch, writer } = this.session;
    const earlier = writer.state.sources.get(name);
    const identity = { name, version, config: this.fingerprint };
    const written = file.records;
    const rejected = rejects?.records ?? 0;
    const change: Change = {
      source: {
        ...identity,
        files: [{ ...plainFile(file), ...form, commit: batch.number }],
        rejects: rejects && plainFile(rejects),
        table: rejects && table,
      },
      files: [file],
      rejects,
      replaces: earlier ? storedFilesOf(earlier).map(({ key }) => key) : [],
      counts: { read: written + rejected, written, rejected, skipped: 0 },
    };
    // The same bytes again are no new data, and must not be announced or counted twice.
    const isRepeat =
      earlier && digest(storedFilesOf(earlier).map(plainFile)) === digest(stagedFilesOf(change).map(plainFile));
    return isRepeat ? { source: { ...earlier, ...identity }, files: [], replaces: [], counts: noCounts() } : change;
  }

  private report(unit: Unit, reading: Reading, records: number): void {
    this.records += records;
    this.session.progress({ source: unit.name, records: this.records, ...unit.progress(reading) });
  }
}

function storedReject(source: string, index: number, { position, reason, raw, retryable }: Reject): StoredReject {
  return { format: 1, id: digest([source, index, position, raw]), source, position, reason, raw, retryable };
}
