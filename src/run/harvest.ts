import { answersSetBy } from "../formats/csv/locale-inference.js";
import type { ArchiveStart, Handler, HandlerContext, PollEnd, SourceFile } from "../handlers/handler.js";
import { digest } from "../lib/digest.js";
import { type Problem, StoreError, toProblem } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import { type Config, isEndless, outputOf, readOptionsOf } from "../schema/config/config.js";
import { recordsIn } from "../schema/stored/counts.js";
import type { CsvTable, InferredSchema } from "../schema/stored/inferred-schema.js";
import type { SourceRecord, StoredInference } from "../schema/stored/log.js";
import type { Notice } from "../schema/stored/receipt.js";
import type { Steps } from "../steps/apply-steps.js";
import { keys } from "../storage/keys.js";
import { checkBalance } from "../storage/log/balance.js";
import { checkKey, foldersOf } from "../storage/log/key-allocator.js";
import { Archives } from "./archives.js";
import type { Outcome } from "./batch.js";
import type { Converted, Converter } from "./conversion.js";
import { Duplicates } from "./duplicates.js";
import { type ConversionPlan, FileConversion } from "./file-conversion.js";
import { archiveFingerprint, outputFingerprint } from "./fingerprint.js";
import { LookAhead } from "./look-ahead.js";
import { inferredUnder, storedInferenceOf } from "./new-read-context.js";
import { type FileIdentity, ReplacePolicy } from "./replace-policy.js";
import { fetchAgain, goneProblem, type Refetched } from "./second-reading.js";
import type { Session } from "./session.js";
import { SourceReporter } from "./source-reporter.js";
import { type Attempt, WaitingFiles } from "./waiting-files.js";

const PROGRESS_MS = 100;
/** The errors of a server that went away. The file keeps its pending parts. */
const INTERRUPTIONS = ["READ_INTERRUPTED", "SPARK_FAILED"];

/** What is to be done with a source file: it keeps the output of `kept`, or is converted. */
type Plan = { identity: FileIdentity } & ({ kept: SourceRecord } | (ConversionPlan & { disproof?: string }));

/** Takes each source file that the config's handler yields through the steps and into a commit. */
export class Harvest {
  private readonly fingerprint: string;
  private readonly archiveFingerprint: string;
  private policy: ReplacePolicy;
  private readonly archives: Archives;
  /** The archive of each member that is taken, and not yet in a commit. */
  private readonly archiveOf = new Map<string, string>();
  private readonly waiting: WaitingFiles;
  private readonly duplicates: Duplicates;
  private readonly reporter: SourceReporter;
  private readonly lookAhead?: LookAhead;
  private inferred: InferredSchema;
  /** The digest of the latest inferred schema, whether committed or still waiting for a commit. */
  private inferenceDigest: string;
  private unsavedInference?: StoredInference;
  /** The files whose last conversion in this run has failed. */
  private readonly failed = new Set<string>();
  /** The files whose server went away while they were read. They and their members keep their pending parts. */
  private readonly interrupted = new Set<string>();
  /** Error messages that this run logged before it was taken over, so that they are not logged twice. */
  private readonly earlierErrors: Set<string>;
  private worked: boolean;
  private records = 0;
  /** How many files were converted again, and gave the output that was stored. */
  private sameResults = 0;

  constructor(
    private readonly config: Config,
    private readonly session: Session,
    private readonly steps: Steps,
    private readonly converter: Converter,
  ) {
    const { state, run } = session.writer;
    this.fingerprint = outputFingerprint(config);
    this.archiveFingerprint = archiveFingerprint(config);
    this.archives = new Archives(() => state.sources, this.archiveFingerprint);
    this.policy = new ReplacePolicy({ config, session, steps });
    this.duplicates = new Duplicates(state.sources);
    this.reporter = new SourceReporter(session);
    this.inferred = inferredUnder(config, state);
    this.inferenceDigest = digest(state.inference ?? storedInferenceOf(config, {}));
    this.waiting = new WaitingFiles(this.inferred, answersSetBy(readOptionsOf(config).csv));
    this.earlierErrors = new Set(run.tally.errors.map(({ message }) => message));
    this.worked = run.tally.totals.files > 0;
    this.lookAhead =
      converter.sideBySide &&
      new LookAhead(converter.sideBySide, readOptionsOf(config).format, {
        inferred: () => this.inferred,
        plan: (sourceFile, content) => {
          const plan = this.planOf(sourceFile, content);
          return "kept" in plan ? undefined : plan;
        },
        start: (sourceFile, plan) => this.start(sourceFile, plan),
      });
  }

  /** `follow` is awaited after the commit that ends each poll. */
  async run(handler: Handler, only?: string, follow?: () => Promise<void>): Promise<void> {
    try {
      await this.takeAll(handler, only, follow);
    } finally {
      // The converter closes first, to log what the files that were started early have finished.
      await this.converter.close?.().finally(() => this.lookAhead?.close());
    }
  }

  private async takeAll(handler: Handler, only?: string, follow?: () => Promise<void>): Promise<void> {
    const { config, session } = this;
    const { batch, writer } = session;
    const { sources, pending } = writer.state;
    const context: HandlerContext = {
      ...session,
      config,
      only,
      pending: new Set(pending.keys()),
      stored: sources,
      isHarvested: (name, version) => {
        const source = sources.get(name);
        return source?.version === version && (source.deleted ?? this.isUpToDate(source));
      },
    };
    const items = handler(context);
    for await (const item of this.lookAhead?.through(items) ?? items) {
      if ("error" in item) await this.fail(item.error, item.archive);
      else if ("isPollEnd" in item) await this.endPoll(item, handler, context, follow);
      else if ("archiveStart" in item) await this.startArchive(item);
      else if ("archiveListing" in item) await this.retire(this.archives.list(item));
      else if ("archiveEnd" in item) this.archives.end(item);
      else await this.addOrHold(await this.take(item));
    }
    await this.endWaiting(handler, context);
    await this.completeArchives(context);
    if (!isEndless(config)) this.reporter.endUploads();
    // A run over all uploads has seen every file that still exists, so any remaining pending parts are obsolete.
    if (only === undefined) for (const name of pending.keys()) if (!this.mayResume(name)) batch.release(name);
    if (this.worked) return;
    const converted = `Converted ${plural(this.sameResults, "file")} again, with the same result.`;
    const message = this.sameResults > 0 ? converted : "Everything was already harvested.";
    const isTold = batch.waitingNotices.some(({ code }) => code === "NOTHING_NEW");
    if (!isTold) session.notify({ code: "NOTHING_NEW", message });
  }

  private mayResume(name: string): boolean {
    return [name, ...foldersOf(name)].some((one) => this.interrupted.has(one));
  }

  private async startArchive(item: ArchiveStart): Promise<void> {
    const { config, session, steps } = this;
    const { name } = item.archiveStart;
    const change = this.archives.start(item);
    this.reporter.file(name, undefined);
    await session.batch.add({ change });
    if (!change.replaces.includes(keys.harvest(config.id) + name)) return;
    // The archive was stored as it is, and its key must be gone before it can be its members' folder.
    await session.batch.commit();
    this.policy = new ReplacePolicy({ config, session, steps });
  }

  private async retire(outcome: Outcome): Promise<void> {
    if (!outcome.retired) return;
    this.noteRetired(outcome);
    await this.session.batch.add(outcome);
  }

  private noteRetired({ retired = [] }: Outcome): void {
    this.worked ||= retired.length > 0;
    for (const { source } of retired) this.duplicates.add(source as SourceRecord);
  }

  private async completeArchives({ isHarvested }: HandlerContext): Promise<void> {
    const { batch } = this.session;
    if (this.archives.hasEnded) await batch.commit();
    for (const change of this.archives.complete(isHarvested)) await batch.add({ change });
  }

  private async addOrHold(attempt: Attempt): Promise<void> {
    if (!this.waiting.hold(attempt)) await this.add(attempt.outcome(), attempt.name);
  }

  /**
   * Commits everything from a poll, then calls `follow`. An endless run reports a failure of `follow` and tries it
   * again.
   */
  private async endPoll(
    { present }: PollEnd,
    handler: Handler,
    context: HandlerContext,
    follow?: () => Promise<void>,
  ): Promise<void> {
    const { batch, writer, signal } = this.session;
    await this.endWaiting(handler, context);
    await this.completeArchives(context);
    this.reporter.endPoll(present);
    await batch.commit();
    await writer.discardLeftovers();
    try {
      await follow?.();
    } catch (error) {
      if (!isEndless(this.config) || error instanceof StoreError || signal.aborted) throw error;
      await this.fail(toProblem(error));
      await batch.commit();
      await follow?.();
    }
  }

  private isUpToDate(source: SourceRecord): boolean {
    const fingerprint = source.is_archive ? this.archiveFingerprint : this.fingerprint;
    return source.config === fingerprint && this.disproofOf(source) === undefined;
  }

  private disproofOf({ assumptions = [] }: SourceRecord): string | undefined {
    return this.waiting.proofs.disproofOf(assumptions);
  }

  private async fail(given: Problem, archive?: string): Promise<void> {
    const error = this.session.documents.names?.remark(given) ?? given;
    this.worked = true;
    this.reporter.failure(given, archive);
    if (given.code === "READ_INTERRUPTED") this.interrupted.add(archive ?? given.source!);
    if (given.source !== undefined && this.earlierErrors.has(error.message) && !isEndless(this.config)) return;
    this.session.onError?.(error);
    await this.session.batch.add({ error });
  }

  private async add(taken: Outcome, name: string): Promise<void> {
    const { batch, documents, writer } = this.session;
    const outcome = (await documents.names?.outcome(taken)) ?? taken;
    this.worked ||=
      outcome.error !== undefined || outcome.change?.files.length !== 0 || outcome.change.replaces.length > 0;
    if (outcome.error) this.failed.add(name);
    else this.failed.delete(name);
    const archive = this.archiveOf.get(name) ?? (outcome.error && writer.state.sources.get(name)?.archive);
    this.archiveOf.delete(name);
    if (archive === undefined) this.reporter.file(name, outcome.error);
    else this.reporter.member(archive, outcome.error);
    if (outcome.error && INTERRUPTIONS.includes(outcome.error.code)) this.interrupted.add(name);
    else if (writer.state.pending.has(name)) batch.release(name);
    if (outcome.error && this.earlierErrors.has(outcome.error.message)) return;
    const superseded = outcome.change ? this.archives.supersede(outcome.change.source as SourceRecord) : {};
    this.noteRetired(superseded);
    const notices = [...(superseded.notices ?? []), ...(outcome.notices ?? [])];
    await batch.add({ ...superseded, ...outcome, notices, inference: this.takeUnsavedInference() });
    if (outputOf(this.config).partBytes) await batch.commitUnlessHeld();
  }

  private takeUnsavedInference(): StoredInference | undefined {
    const inference = this.unsavedInference;
    this.unsavedInference = undefined;
    return inference;
  }

  /** Adopts the inferred schema as a file has updated it, and commits the waiting files whose guesses it confirms. */
  private async adoptSchema(inferred: InferredSchema): Promise<void> {
    const inference = storedInferenceOf(this.config, inferred);
    const inferenceDigest = digest(inference);
    if (inferenceDigest === this.inferenceDigest) return;
    this.inferred = inferred;
    this.inferenceDigest = inferenceDigest;
    this.unsavedInference = inference;
    for (const attempt of this.waiting.adoptSchema(inferred)) await this.add(attempt.outcome(), attempt.name);
  }

  /**
   * Commits the waiting files that were read correctly. Reads the other waiting files again, along with the stored
   * files whose assumptions have been disproved.
   */
  private async endWaiting(handler: Handler, context: HandlerContext): Promise<void> {
    const { waiting, session } = this;
    for (const attempt of waiting.end()) await this.add(attempt.outcome(), attempt.name);
    if (waiting.toReadAgain.size === 0 && this.disprovedFiles().length === 0) return;
    await session.batch.commit();
    const due = new Set([...waiting.toReadAgain.keys(), ...this.disprovedFiles()]);
    if (due.size === 0) return;
    for await (const refetched of fetchAgain(due, handler, context, (error) => this.fail(error))) {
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

  private async readAgain({ name, sourceFile, error }: Refetched): Promise<Outcome> {
    if (sourceFile) return (await this.take(sourceFile)).outcome();
    if (error) return { error };
    const source = this.session.writer.state.sources.get(name);
    const disproof = source && this.disproofOf(source);
    // Marking the file `disproved` keeps later runs from reporting it again.
    const marked = disproof === undefined ? {} : { change: this.policy.keep(source!, { ...source!, disproved: true }) };
    return { ...marked, error: goneProblem(name, disproof) };
  }

  private async take(sourceFile: SourceFile): Promise<Attempt> {
    this.session.signal.throwIfAborted();
    if (sourceFile.archive !== undefined) this.archiveOf.set(sourceFile.name, sourceFile.archive);
    // This file's pending parts will depend on the schema inferred from a waiting file, so log that schema first.
    const { batch } = this.session;
    if (this.unsavedInference) await batch.add({ inference: this.takeUnsavedInference() });
    if (outputOf(this.config).partBytes) await batch.commitUnlessHeld();
    const attempt = await this.attempt(sourceFile);
    if (attempt.inferred) await this.adoptSchema(attempt.inferred);
    return attempt;
  }

  /** `content` is the file's SHA-256, if it has one. Throws if the file's name cannot be stored. */
  private planOf(sourceFile: SourceFile, content: string | undefined): Plan {
    const { name, version, modifiedAt, archive, whereabouts } = sourceFile;
    const { sources } = this.session.writer.state;
    const earlier = sources.get(name);
    const identity = {
      name,
      version,
      config: this.fingerprint,
      content,
      modified_at: modifiedAt,
      archive,
      ...whereabouts,
    };
    if (earlier?.deleted && earlier.version === version) return { identity, kept: earlier };
    const isUnchanged =
      earlier !== undefined &&
      !earlier.deleted &&
      (content ? earlier.content === content : earlier.version === version);
    if (isUnchanged && content && this.isUpToDate(earlier)) return { identity, kept: earlier };
    checkKey(keys.harvest(this.config.id) + name);

    const isOnlyFile = earlier && sources.size === (earlier.archive === undefined ? 1 : 2);
    const inferred = isOnlyFile ? withoutMixed(this.inferred) : this.inferred;
    const assumedBefore = this.waiting.toReadAgain.get(name) ?? (isUnchanged ? earlier.assumptions : undefined);
    const disproof = isUnchanged ? this.disproofOf(earlier) : undefined;
    return { identity, inferred, assumedBefore, disproof, basis: digest([identity, { ...inferred, assumedBefore }]) };
  }

  private start(sourceFile: SourceFile, plan: ConversionPlan): FileConversion {
    const { config, session, steps } = this;
    return new FileConversion({ config, session, steps }, this.converter, sourceFile, plan);
  }

  private async attempt(sourceFile: SourceFile): Promise<Attempt> {
    const { session } = this;
    const { name } = sourceFile;
    let conversion: FileConversion | undefined;
    const failure = (error: unknown): Outcome => {
      if (error instanceof StoreError || session.signal.aborted) throw error;
      return { error: toProblem(error, name), notices: conversion?.notices ?? [] };
    };
    const source = session.documents.names?.name(name) ?? name;
    const report = (): void => {
      const records = this.records + (conversion?.records ?? 0);
      session.progress({ source, records, ...sourceFile.progress(conversion?.bytes) });
    };
    const ticker = setInterval(report, PROGRESS_MS);

    try {
      const plan = this.planOf(sourceFile, await sourceFile.sha256());
      const { identity } = plan;
      if ("kept" in plan) return { name, outcome: () => ({ change: this.policy.keep(plan.kept, identity) }) };
      conversion = this.lookAhead?.claim(sourceFile, plan) ?? this.start(sourceFile, plan);
      this.lookAhead?.startLaterFiles();
      const converted = await (this.converter.sideBySide?.waitFor(conversion.result) ?? conversion.result);
      report();
      checkBalance({ counts: converted.counts, files: converted.parts });
      const { readContext, notices } = conversion;
      if (converted.notice) readContext?.notify(converted.notice.code, converted.notice.message);
      if (plan.disproof) readContext?.notify("READING_CORRECTED", `It is converted again, because ${plan.disproof}.`);
      if (recordsIn(converted.parts) === 0 && converted.counts.skipped === 0)
        readContext?.notify("NO_RECORDS", "The file holds no records.");
      const assumptions = readContext?.assumptions;
      const table = readContext?.table;
      const outcome = (): Outcome => {
        try {
          return this.outcomeOf({ ...identity, assumptions, disproved: undefined }, converted, notices, table);
        } catch (error) {
          return failure(error);
        }
      };
      return { name, assumptions, inferred: readContext?.inferred, outcome };
    } catch (error) {
      const outcome = failure(error);
      const needsEncoding = outcome.error?.code === "ENCODING_AMBIGUOUS";
      return { name, assumptions: conversion?.readContext?.assumptions, needsEncoding, outcome: () => outcome };
    } finally {
      clearInterval(ticker);
      this.records += conversion?.records ?? 0;
    }
  }

  private outcomeOf(identity: FileIdentity, converted: Converted, notices: Notice[], table?: CsvTable): Outcome {
    const { policy } = this;
    const earlier = this.session.writer.state.sources.get(identity.name);
    if (!earlier || earlier.deleted || !policy.isRepeat(earlier, converted)) {
      const change = policy.replace(identity, converted, table);
      return { change, notices: [...notices, ...this.duplicateNotices(change.source as SourceRecord, earlier)] };
    }
    // A source file with no content digest is converted on every fetch, so an identical result is not worth reporting.
    if (identity.content || !this.isUpToDate(earlier)) this.sameResults++;
    return { change: policy.keep(earlier, identity) };
  }

  /** A file that is only converted again was told of when it came. */
  private duplicateNotices(source: SourceRecord, earlier: SourceRecord | undefined): Notice[] {
    const other = this.duplicates.add(source);
    if (other === undefined || earlier?.version === source.version) return [];
    // The archive whose name this file takes loses its members in the same commit.
    if (earlier?.is_archive && other.startsWith(`${source.name}/`)) return [];
    const shown = this.session.documents.names?.name(other) ?? other;
    const message = `${source.name}: Its bytes are stored already as ${shown}, so its records are now there twice.`;
    return [{ code: "DUPLICATE_UPLOAD", message, source: source.name }];
  }
}

/**
 * Resets the `mixed` columns, so that when a pipeline's only file is corrected, its old stray values no longer make a
 * column text.
 */
function withoutMixed(inferred: InferredSchema): InferredSchema {
  return { ...inferred, columns: inferred.columns?.map((column) => (column.mixed ? { name: column.name } : column)) };
}
