import { setTimeout as sleep } from "node:timers/promises";
import { HASHED_BYTES, type SourceFile } from "../handlers/handler.js";
import { MIB } from "../lib/limits.js";
import type { ConversionTask, Converted, Converter, SideBySide } from "../run/conversion.js";
import type { Engine } from "../run/stage-source.js";
import { Dispatcher } from "./dispatcher.js";
import { checked, fileRefOf, FileTasks, SEQUENCES_A_BYTE } from "./file-tasks.js";
import { FinishedTasks } from "./finished-tasks.js";

/** How often finished tasks are logged while the run waits for a file. A killed run loses those since. */
const LOG_EVERY_MS = 2000;
const FILES_A_SLOT = 2;
/** The run has fetched a file of this size whole, to see whether it is a ZIP. */
const HASHED_HERE_BYTES = MIB;

/** Converts a run's files on a Spark cluster. */
export class SparkConverter implements Converter, SideBySide {
  readonly sideBySide = this;
  private readonly dispatcher: Dispatcher;
  /** The conversions whose turn has not ended, in the order in which they started. */
  private readonly open = new Map<Promise<Converted>, FinishedTasks>();

  /** The first of the sequence numbers that are reserved for a file. */
  private readonly firstSequences = new WeakMap<SourceFile, number>();

  constructor(private readonly engine: Engine) {
    this.dispatcher = new Dispatcher(engine);
  }

  convert(task: ConversionTask): Promise<Converted> {
    const finished = new FinishedTasks(task.session, task.sourceFile.name, task.basis);
    const converted = this.convertByTasks(task, finished);
    this.open.set(converted, finished);
    task.signal.addEventListener("abort", () => this.open.delete(converted));
    return converted;
  }

  async width(): Promise<number> {
    return FILES_A_SLOT * (await this.dispatcher.slots());
  }

  async detach(sourceFile: SourceFile): Promise<SourceFile> {
    const detached = await this.withHash(sourceFile);
    // Files are detached in the order of their turns, and may start in another.
    this.firstSequenceOf(detached);
    return detached;
  }

  private async withHash(sourceFile: SourceFile): Promise<SourceFile> {
    const { size } = sourceFile.input;
    if (size > HASHED_BYTES) return sourceFile;
    const sha256 = size > HASHED_HERE_BYTES ? this.hashOnCluster(sourceFile) : sourceFile.sha256();
    // A failure is reported at the file's turn.
    const settled = sha256.catch(() => undefined);
    if (size <= HASHED_HERE_BYTES) await settled;
    return { ...(sourceFile.archive === undefined ? sourceFile : withoutBytes(sourceFile)), sha256: () => sha256 };
  }

  async waitFor(converted: Promise<Converted>): Promise<Converted> {
    const ended = new AbortController();
    const end = (): void => ended.abort();
    converted.then(end, end);
    try {
      while (await sleep(LOG_EVERY_MS, true, { signal: ended.signal }).catch(() => false))
        await this.logFinishedTasks();
      return await converted.catch(async (error: unknown) => {
        await this.logFinishedTasks();
        throw error;
      });
    } finally {
      this.open.delete(converted);
    }
  }

  async close(): Promise<void> {
    try {
      await this.logFinishedTasks();
    } finally {
      await this.dispatcher.close();
    }
  }

  private async convertByTasks(task: ConversionTask, finished: FinishedTasks): Promise<Converted> {
    this.dispatcher.check();
    const firstSequence = finished.firstSequence ?? this.firstSequenceOf(task.sourceFile);
    return new FileTasks(task, this.dispatcher, finished, firstSequence).convert();
  }

  /** Reserves the file's numbers at the first call. Undefined without lineage. */
  private firstSequenceOf(sourceFile: SourceFile): number | undefined {
    const { config, session } = this.engine;
    if (config.output?.lineage && !this.firstSequences.has(sourceFile))
      this.firstSequences.set(sourceFile, session.sequencer.reserve(SEQUENCES_A_BYTE * sourceFile.input.size));
    return this.firstSequences.get(sourceFile);
  }

  private async hashOnCluster(sourceFile: SourceFile): Promise<string | undefined> {
    return checked(await this.dispatcher.run({ kind: "hash", file: fileRefOf(sourceFile) })).sha256;
  }

  /** A later run takes pending files first. To keep their order, those before the last with news get an entry too. */
  private async logFinishedTasks(): Promise<void> {
    const { writer } = this.engine.session;
    const open = [...this.open.values()];
    const due = open.slice(0, open.findLastIndex(({ hasNews }) => hasNews) + 1);
    if (due.length === 0 || !writer.canAppend) return;
    for (const finished of due) await finished.log();
  }
}

/** Lets go of a member's unpacked bytes. Its task unpacks them again. */
function withoutBytes(member: SourceFile): SourceFile {
  const { name, size } = member.input;
  return { ...member, input: { name, size, bytes: refuseToRead }, records: refuseToRead };
}

function refuseToRead(): never {
  throw new Error("a member of an archive is read by its task");
}
