import type { Reading } from "../formats/reading.js";
import type { Handler, HandlerContext, Unit } from "../handlers/handler.js";
import { type Config, outputOf, readOptionsOf } from "../schema/config.js";
import { digest } from "../schema/digest.js";
import type { Learned } from "../schema/learned.js";
import {
  type Change,
  type HarvestedFile,
  plainFile,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
  storedFilesOf,
} from "../schema/log.js";
import { StoreError, toProblem } from "../schema/problem.js";
import { noCounts, type Notice } from "../schema/receipt.js";
import { checkKey, KeyBook } from "../storage/key-book.js";
import { keys } from "../storage/keys.js";
import type { Outcome } from "./batch.js";
import { type Assignment, type Converted, convertLocally } from "./conversion.js";
import { countsOf, recordsIn } from "./counts.js";
import { outputFingerprint, readingFingerprint } from "./fingerprint.js";
import { learnedUnder, newReading } from "./new-reading.js";
import { extensionOf, harvestedFile } from "./output.js";
import type { Session } from "./session.js";
import type { Steps } from "./steps/apply-steps.js";

type Identity = Pick<SourceRecord, "name" | "version" | "config" | "content" | "modified_at" | "kept_at" | "moved_to">;

const PROGRESS_MS = 100;

/** Takes each unit that the config's handler yields through the steps and into a commit. */
export class Harvest {
  private readonly fingerprint: string;
  private readonly keyBook: KeyBook;
  private learned: Learned;
  private records = 0;

  constructor(
    private readonly config: Config,
    private readonly session: Session,
    private readonly steps: Steps,
  ) {
    this.fingerprint = outputFingerprint(config);
    this.keyBook = new KeyBook(session.writer.state);
    this.learned = learnedUnder(config, session.writer.state);
  }

  /** `follow` is awaited each time that the handler has all its units committed. */
  async run(handler: Handler, only?: string, follow?: () => Promise<void>): Promise<void> {
    const { config, session } = this;
    const { signal, batch, writer } = session;
    const { sources, pending } = writer.state;
    // A run that was taken over has met some of its files before.
    const earlierErrors = new Set(writer.run.tally.errors.map(({ message }) => message));
    let worked = writer.run.tally.totals.files > 0;
    const context: HandlerContext = {
      ...{ ...session, config, only, pending: pending?.source, stored: sources },
      isHarvested: (name, version) => {
        const source = sources.get(name);
        return source?.version === version && (source.deleted ?? source.config === this.fingerprint);
      },
      settle: () => batch.commit().then(follow),
      async fail(error) {
        worked = true;
        session.onError?.(error);
        await batch.add({ error });
      },
    };
    for await (const unit of handler(context)) {
      signal.throwIfAborted();
      const outcome = await this.take(unit);
      worked ||= outcome.change?.files.length !== 0;
      if (!outcome.error || !earlierErrors.has(outcome.error.message)) await batch.add(outcome);
      if (outputOf(config).partBytes) await batch.commit();
    }
    // Parts of a file that is gone are released by an empty commit.
    if (writer.state.pending) await batch.add({});
    if (!worked) session.notify({ code: "NOTHING_NEW", message: "Everything was already harvested." });
  }

  private async take(unit: Unit): Promise<Outcome> {
    const { config, session, steps } = this;
    const earlier = session.writer.state.sources.get(unit.name);
    const learned = earlier && session.writer.state.sources.size === 1 ? withoutMixed(this.learned) : this.learned;
    let reading: Reading | undefined;
    let notices: Notice[] = [];
    const open = (bookmark?: unknown): Reading => {
      const now: Notice[] = (notices = []);
      return (reading = newReading(config, unit.name, learned, (notice) => now.push(notice), {
        tuning: session.tuning,
        mayStartOver: true,
        bookmark,
      }));
    };
    const report = (): void => session.progress({ source: unit.name, records: this.records, ...unit.progress() });
    const ticker = setInterval(report, PROGRESS_MS);

    try {
      const identity = {
        name: unit.name,
        version: unit.version,
        config: this.fingerprint,
        content: await unit.content(),
        modified_at: unit.modifiedAt,
        ...unit.whereabouts,
      };
      if (identity.content && earlier?.content === identity.content && earlier.config === identity.config)
        return repeatOf(earlier, identity);
      checkKey(keys.harvest(config.id) + unit.name);
      const basis = digest([identity, learned]);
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
      // The same bytes again are no new data, and must not be announced or counted twice.
      const hashes = (files: { sha256: string }[]): string => files.map(({ sha256 }) => sha256).join();
      const isRepeat =
        earlier?.files[0]?.content === contentOf(config) &&
        hashes(storedFilesOf(earlier)) === hashes([...converted.parts, ...converted.rejects]);
      if (converted.notice) reading?.notify(converted.notice.code, converted.notice.message);
      if (recordsIn(converted.parts) === 0 && !converted.skipped)
        reading?.notify("NO_RECORDS", "The file holds no records.");
      const outcome = isRepeat
        ? repeatOf(earlier, identity)
        : { change: this.changeOf(identity, converted, reading), notices };
      if (!reading || digest(reading.learned) === digest(this.learned)) return outcome;
      this.learned = reading.learned;
      return { ...outcome, lessons: { settings: readingFingerprint(config), learned: reading.learned } };
    } catch (error) {
      if (error instanceof StoreError || session.signal.aborted) throw error;
      return { error: toProblem(error, unit.name), notices };
    } finally {
      clearInterval(ticker);
    }
  }

  private async convert(assignment: Assignment): Promise<Converted> {
    const { source } = this.config;
    if (readOptionsOf(this.config).format === "other") {
      const staged = await this.session.stage(assignment.unit.input.bytes());
      assignment.onRecords(1);
      return { parts: [{ ...staged, records: 1 }], rejects: [] };
    }
    if (source.type !== "very-large-file" || source.engine !== "spark") return convertLocally(assignment);
    return (await import("./spark/engine.js")).convertOnSpark(assignment);
  }

  private changeOf(identity: Identity, converted: Converted, reading?: Reading): Change {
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
        table: recordsIn(rejects) > 0 ? reading?.table : undefined,
      },
      files,
      rejects,
      replaces: earlier ? storedFilesOf(earlier).map(({ key }) => key) : [],
      counts: countsOf(recordsIn(files), recordsIn(rejects), converted.skipped ?? 0),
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
