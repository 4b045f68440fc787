import { answersSetBy } from "../formats/csv/readings.js";
import type { Reading } from "../formats/reading.js";
import type { Handler, HandlerContext, Unit } from "../handlers/handler.js";
import { type Config, outputOf, readOptionsOf } from "../schema/config.js";
import { digest } from "../schema/digest.js";
import type { CsvTable, Learned } from "../schema/learned.js";
import {
  type Change,
  type HarvestedFile,
  type Lessons,
  plainFile,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
  storedFilesOf,
} from "../schema/log.js";
import { type Problem, StoreError, toProblem } from "../schema/problem.js";
import { noCounts, type Notice } from "../schema/receipt.js";
import { plural } from "../schema/words.js";
import { checkBalance } from "../storage/balance.js";
import { checkKey, KeyBook } from "../storage/key-book.js";
import { keys } from "../storage/keys.js";
import type { Outcome } from "./batch.js";
import { type Assignment, type Converted, convertLocally } from "./conversion.js";
import { countsOf, recordsIn } from "./counts.js";
import { outputFingerprint } from "./fingerprint.js";
import { learnedUnder, lessonsOf, newReading } from "./new-reading.js";
import { extensionOf, harvestedFile } from "./output.js";
import { fetchAgain, goneProblem, type Refetched } from "./second-reading.js";
import type { Session } from "./session.js";
import type { Steps } from "./steps/apply-steps.js";
import { type Attempt, WaitingFiles } from "./waiting-files.js";

type Identity = Omit<SourceRecord, "files" | "rejects" | "table" | "deleted">;

const PROGRESS_MS = 100;

/** Takes each unit that the config's handler yields through the steps and into a commit. */
export class Harvest {
  private readonly fingerprint: string;
  private readonly keyBook: KeyBook;
  private readonly waiting: WaitingFiles;
  private learned: Learned;
  /** The digest of the lessons that the log or the open batch holds. */
  private lessonsDigest: string;
  private unsavedLessons?: Lessons;
  /** The files whose last conversion in this run has failed. */
  private readonly failed = new Set<string>();
  /** A run that was taken over has met some of its files before. */
  private readonly earlierErrors: Set<string>;
  private worked: boolean;
  private records = 0;
  /** How many files were converted again, and gave the output that was stored. */
  private sameResults = 0;

  constructor(
    private readonly config: Config,
    private readonly session: Session,
    private readonly steps: Steps,
  ) {
    const { state, run } = session.writer;
    this.fingerprint = outputFingerprint(config);
    this.keyBook = new KeyBook(state);
    this.learned = learnedUnder(config, state);
    this.lessonsDigest = digest(state.lessons ?? lessonsOf(config, {}));
    this.waiting = new WaitingFiles(this.learned, answersSetBy(readOptionsOf(config).csv));
    this.earlierErrors = new Set(run.tally.errors.map(({ message }) => message));
    this.worked = run.tally.totals.files > 0;
  }

  /** `follow` is awaited each time that the handler has all its units committed. */
  async run(handler: Handler, only?: string, follow?: () => Promise<void>): Promise<void> {
    const { config, session } = this;
    const { batch, writer } = session;
    const { sources, pending } = writer.state;
    const context: HandlerContext = {
      ...{ ...session, config, only, pending: new Set(pending.keys()), stored: sources },
      isHarvested: (name, version) => {
        const source = sources.get(name);
        return source?.version === version && (source.deleted ?? this.isUpToDate(source));
      },
      settle: async () => {
        await this.endWaiting(handler, context);
        await batch.commit();
        await writer.discardLeftovers();
        await follow?.();
      },
      fail: (error) => this.fail(error),
    };
    for await (const unit of handler(context)) {
      const attempt = await this.take(unit);
      if (!this.waiting.hold(attempt)) await this.add(attempt.outcome(), attempt.name);
    }
    await this.endWaiting(handler, context);
    // A run over all uploads has met every file that is still there.
    if (only === undefined) for (const name of pending.keys()) batch.release(name);
    if (this.worked) return;
    const converted = `Converted ${plural(this.sameResults, "file")} again, with the same result.`;
    const message = this.sameResults > 0 ? converted : "Everything was already harvested.";
    session.notify({ code: "NOTHING_NEW", message });
  }

  private isUpToDate(source: SourceRecord): boolean {
    return source.config === this.fingerprint && this.disproofOf(source) === undefined;
  }

  private disproofOf({ assumptions = [] }: SourceRecord): string | undefined {
    return this.waiting.proofs.disproofOf(assumptions);
  }

  private async fail(given: Problem): Promise<void> {
    const error = this.session.documents.names?.remark(given) ?? given;
    this.worked = true;
    this.session.onError?.(error);
    await this.session.batch.add({ error });
  }

  private async add(taken: Outcome, name: string): Promise<void> {
    const { batch, documents, writer } = this.session;
    const outcome = (await documents.names?.outcome(taken)) ?? taken;
    this.worked ||= outcome.error !== undefined || outcome.change?.files.length !== 0;
    if (outcome.error) this.failed.add(name);
    else this.failed.delete(name);
    if (writer.state.pending.has(name)) batch.release(name);
    if (outcome.error && this.earlierErrors.has(outcome.error.message)) return;
    await batch.add({ ...outcome, lessons: this.takeUnsavedLessons() });
    if (outputOf(this.config).partBytes) await batch.commit();
  }

  private takeUnsavedLessons(): Lessons | undefined {
    const lessons = this.unsavedLessons;
    this.unsavedLessons = undefined;
    return lessons;
  }

  /** Takes in what a file has taught, and commits the waiting files whose guesses that confirms. */
  private async learn(learned: Learned): Promise<void> {
    const lessons = lessonsOf(this.config, learned);
    const lessonsDigest = digest(lessons);
    if (lessonsDigest === this.lessonsDigest) return;
    this.learned = learned;
    this.lessonsDigest = lessonsDigest;
    this.unsavedLessons = lessons;
    for (const attempt of this.waiting.learn(learned)) await this.add(attempt.outcome(), attempt.name);
  }

  /** Commits the waiting files that were read right. Reads the others again, with the stored files that were not. */
  private async endWaiting(handler: Handler, context: HandlerContext): Promise<void> {
    const { waiting, session } = this;
    for (const attempt of waiting.end()) await this.add(attempt.outcome(), attempt.name);
    if (waiting.toReadAgain.size === 0 && this.disprovedFiles().length === 0) return;
    await session.batch.commit();
    const due = new Set([...waiting.toReadAgain.keys(), ...this.disprovedFiles()]);
    if (due.size === 0) return;
    for await (const refetched of fetchAgain(due, handler, context)) {
      const outcome = await this.readAgain(refetched);
      waiting.toReadAgain.delete(refetched.name);
      await this.add(outcome, refetched.name);
    }
  }

  private disprovedFiles(): string[] {
    const isDue = (source: SourceRecord): boolean =>
      this.disproofOf(source) !== undefined && !source.deleted && !source.disproved && !this.failed.has(source.name);
    return [...this.session.writer.state.sources.values()].filter(isDue).map(({ name }) => name);
  }

  private async readAgain({ name, unit, error }: Refetched): Promise<Outcome> {
    if (unit) return (await this.take(unit)).outcome();
    if (error) return { error };
    const source = this.session.writer.state.sources.get(name);
    const disproof = source && this.disproofOf(source);
    // The mark keeps later runs from reporting the same file again.
    const marked = disproof === undefined ? {} : repeatOf(source!, { ...source!, disproved: true });
    return { ...marked, error: goneProblem(name, disproof) };
  }

  private async take(unit: Unit): Promise<Attempt> {
    this.session.signal.throwIfAborted();
    // This unit's pending parts will rest on what a waiting file has taught, so the log must hold that first.
    const { batch } = this.session;
    if (this.unsavedLessons) await batch.add({ lessons: this.takeUnsavedLessons() });
    if (outputOf(this.config).partBytes) await batch.commit();
    const attempt = await this.attempt(unit);
    if (attempt.learned) await this.learn(attempt.learned);
    return attempt;
  }

  private async attempt(unit: Unit): Promise<Attempt> {
    const { config, session, steps } = this;
    const { name } = unit;
    const earlier = session.writer.state.sources.get(name);
    const learned = earlier && session.writer.state.sources.size === 1 ? withoutMixed(this.learned) : this.learned;
    let assumedBefore = this.waiting.toReadAgain.get(name);
    let reading: Reading | undefined;
    let notices: Notice[] = [];
    const open = (bookmark?: unknown): Reading => {
      const now: Notice[] = (notices = []);
      return (reading = newReading(config, name, learned, (notice) => now.push(notice), {
        tuning: session.tuning,
        mayStartOver: true,
        bookmark,
        assumedBefore,
      }));
    };
    const failure = (error: unknown): Outcome => {
      if (error instanceof StoreError || session.signal.aborted) throw error;
      return { error: toProblem(error, name), notices };
    };
    const shownName = session.documents.names?.name(name) ?? name;
    const report = (): void => session.progress({ source: shownName, records: this.records, ...unit.progress() });
    const ticker = setInterval(report, PROGRESS_MS);

    try {
      const identity = {
        name,
        version: unit.version,
        config: this.fingerprint,
        content: await unit.content(),
        modified_at: unit.modifiedAt,
        ...unit.whereabouts,
      };
      const isUnchanged =
        earlier !== undefined &&
        (identity.content ? earlier.content === identity.content : earlier.version === identity.version);
      if (isUnchanged && identity.content && this.isUpToDate(earlier))
        return { name, outcome: () => repeatOf(earlier, identity) };
      if (isUnchanged) assumedBefore ??= earlier.assumptions;
      const disproof = isUnchanged ? this.disproofOf(earlier) : undefined;
      checkKey(keys.harvest(config.id) + name);
      const basis = digest([identity, { ...learned, assumedBefore }]);
      const converted = await this.convert({
        config,
        session,
        steps,
        unit,
        basis,
        open,
        onRecords: (count) => (this.records += count),
      });
      report();
      checkBalance({ counts: converted.counts, files: converted.parts });
      if (converted.notice) reading?.notify(converted.notice.code, converted.notice.message);
      if (disproof) reading?.notify("READING_CORRECTED", `It is converted again, because ${disproof}.`);
      if (recordsIn(converted.parts) === 0 && converted.counts.skipped === 0)
        reading?.notify("NO_RECORDS", "The file holds no records.");
      const assumptions = reading?.assumptions;
      const table = reading?.table;
      const outcome = (): Outcome => {
        try {
          return this.outcomeOf({ ...identity, assumptions, disproved: undefined }, converted, notices, table);
        } catch (error) {
          return failure(error);
        }
      };
      return { name, assumptions, learned: reading?.learned, outcome };
    } catch (error) {
      const outcome = failure(error);
      const needsEncoding = outcome.error?.code === "ENCODING_AMBIGUOUS";
      return { name, assumptions: reading?.assumptions, needsEncoding, outcome: () => outcome };
    } finally {
      clearInterval(ticker);
    }
  }

  private outcomeOf(identity: Identity, converted: Converted, notices: Notice[], table?: CsvTable): Outcome {
    const earlier = this.session.writer.state.sources.get(identity.name);
    // The same bytes again are no new data, and must not be announced or counted twice.
    const hashes = (files: { sha256: string }[]): string => files.map(({ sha256 }) => sha256).join();
    const isRepeat =
      earlier?.files[0]?.content === contentOf(this.config) &&
      hashes(storedFilesOf(earlier)) === hashes([...converted.parts, ...converted.rejects]);
    // A source with no digest of its content is converted whenever it is fetched, which is no news.
    if (isRepeat && (identity.content || !this.isUpToDate(earlier))) this.sameResults++;
    return isRepeat ? repeatOf(earlier, identity) : { change: this.changeOf(identity, converted, table), notices };
  }

  private async convert(assignment: Assignment): Promise<Converted> {
    const { source } = this.config;
    if (readOptionsOf(this.config).format === "other") {
      const staged = await this.session.stage(assignment.unit.input.bytes());
      assignment.onRecords(1);
      const parts = [{ ...staged, records: 1 }];
      return { parts, rejects: [], counts: countsOf(parts, [], { read: 1, skipped: 0 }) };
    }
    if (source.type !== "very-large-file" || source.engine !== "spark") return convertLocally(assignment);
    return (await import("./spark/engine.js")).convertOnSpark(assignment);
  }

  private changeOf(identity: Identity, converted: Converted, table?: CsvTable): Change {
    const { config, session } = this;
    const { name } = identity;
    const output = outputOf(config);
    const isCopy = readOptionsOf(config).format === "other";
    const [, stem = name, extension = extensionOf(output)] =
      (isCopy && /^([^]*?)((?<=[^/])\.[^./]*|)$/.exec(name)) || [];
    const prefix =
      config.documents && session.settings.store.originals ? keys.originals(config.id) : keys.harvest(config.id);
    const files = this.named(converted.parts, name, prefix + stem, extension);
    const rejects = this.named(converted.rejects, name, keys.rejected(config.id) + name, ".jsonl");
    const earlier = session.writer.state.sources.get(name);
    return {
      source: {
        ...identity,
        files: files.map((file) => ({
          ...harvestedFile(file, session.batch.number, output),
          content: contentOf(config),
        })),
        rejects: rejects.map(plainFile),
        table: recordsIn(rejects) > 0 ? table : undefined,
      },
      files,
      rejects,
      replaces: earlier ? storedFilesOf(earlier).map(({ key }) => key) : [],
      counts: converted.counts,
    };
  }

  private named(parts: StagedPart[], source: string, stem: string, extension: string): StagedFile[] {
    const { keyBook } = this;
    const chosen = outputOf(this.config).partBytes
      ? keyBook.chooseParts(source, stem, extension, parts.length)
      : parts.map(() => keyBook.choose(source, stem, extension));
    return parts.map((part, i) => ({ key: chosen[i]!, ...part }));
  }
}

function contentOf(config: Config): HarvestedFile["content"] {
  return readOptionsOf(config).format === "other" ? "bytes" : outputOf(config).format;
}

function repeatOf(earlier: SourceRecord, identity: Identity): Outcome {
  return { change: { source: { ...earlier, ...identity }, files: [], rejects: [], replaces: [], counts: noCounts() } };
}

/** When a pipeline's only file is corrected, its old stray values no longer make a column text. */
function withoutMixed(learned: Learned): Learned {
  return { ...learned, columns: learned.columns?.map((column) => (column.mixed ? { name: column.name } : column)) };
}
