import { Readable } from "node:stream";
import type { Handler } from "../handlers/handler.js";
import type { Problem } from "../lib/problem.js";
import { stagedBytes, storedRecords } from "../outputs/read-stored.js";
import { type CommitContent, stagedFilesOf, storedFilesOf } from "../schema/stored/log.js";
import { appendWithinLimit, LIST_LIMIT, type Notice } from "../schema/stored/receipt.js";
import type { FileChange, FilesProgress } from "../schema/stored/side-track.js";
import type { PipelineState } from "../storage/log/pipeline-state.js";
import { SourceIndex } from "../storage/log/source-index.js";
import type { Writer } from "../storage/log/writer.js";
import { encodeRecord } from "../storage/records.js";
import { Batch } from "./batch.js";
import type { Converter } from "./conversion.js";
import { Harvest } from "./harvest.js";
import type { SideTrack } from "./side-track.js";
import type { Engine } from "./stage-source.js";

/** A rebuild judges an old file by the columns of all files, so it would miss each column that came later. */
const TOLD_BEFORE = ["NOTHING_NEW", "DUPLICATE_UPLOAD", "DRIFT_MISSING_COLUMN"];

/**
 * Converts every source file onto a side track. It runs an ordinary `Harvest` that sees a pipeline with no output, and
 * whose commits only keep what it has staged.
 */
export class SideHarvest {
  private readonly changes = new Map<string, FileChange>();
  private readonly errors: Problem[] = [];
  /** The pipeline's state, but for its source files and inferred schema. */
  private readonly state: PipelineState;

  constructor(
    private readonly track: SideTrack<FilesProgress>,
    private readonly engine: Engine,
  ) {
    const live = engine.session.writer.state;
    this.state = Object.create(live) as PipelineState;
    this.state.sources = new SourceIndex();
    this.state.inference = track.progress?.inference ?? live.inference;
    // These keep what was removed or has expired from being converted again.
    for (const source of live.sources.values()) if (source.deleted) this.state.sources.set(source, 0);
  }

  /** Gives the staged output of each file by its name, and the errors of those that failed. */
  async run(
    handler: Handler,
    openConverter: (engine: Engine) => Promise<Converter>,
  ): Promise<{ changes: Map<string, FileChange>; errors: Problem[] }> {
    const { config, session, steps } = this.engine;
    for (const memo of this.track.staged.memos) {
      for await (const changes of storedRecords<FileChange>(memo.staged, stagedBytes(session.store, memo)))
        for (const change of changes) this.note(change);
    }
    const writer = this.sideWriter();
    const batch = new Batch(writer, session.clock, () => undefined);
    const sideSession = { ...session, writer, batch, notify: (notice: Notice) => this.tell(notice) };
    // The handler names a file by what is really stored.
    const readOnly: Handler = (context) =>
      handler({ ...context, stored: session.writer.state.sources, isReadOnly: true });
    try {
      const converter = await openConverter({ config, session: sideSession, steps });
      await new Harvest(config, sideSession, steps, converter).run(readOnly);
    } finally {
      if (session.writer.canAppend) await batch.commit();
    }
    return { changes: this.changes, errors: this.errors };
  }

  private sideWriter(): Writer {
    const { writer } = this.engine.session;
    const own: Partial<Writer> = { state: this.state, commit: (content) => this.keep(content) };
    return new Proxy(writer, {
      get(_, name) {
        const member: unknown = Reflect.get(name in own ? own : writer, name);
        return member instanceof Function ? (member.bind(writer) as unknown) : member;
      },
    });
  }

  private async keep({ changes: given, lessons, notices, errors }: CommitContent): Promise<void> {
    const changes = given as FileChange[];
    for (const notice of notices) this.tell(notice);
    appendWithinLimit(this.errors, errors);
    if (changes.length === 0 && !lessons) return;
    this.state.inference = lessons ?? this.state.inference;
    const memos = changes.length > 0 ? [await this.engine.session.stage(Readable.from(changes.map(encodeRecord)))] : [];
    // Keys are left out, since they hold the names of files and are not final.
    const [parts, rejects] = (["files", "rejects"] as const).map((list) =>
      changes.flatMap((change) => change[list].map(({ key, ...part }) => part)),
    );
    await this.track.add({ parts: parts!, rejects: rejects!, memos }, { inference: this.state.inference });
    for (const change of changes) this.note(change);
  }

  private note(change: FileChange): void {
    const { source } = change;
    this.state.sources.set(source, 0);
    // A change that keeps earlier files only gives them a new version.
    const keepsFiles = stagedFilesOf(change).length === 0 && (storedFilesOf(source).length > 0 || source.deleted);
    const output = keepsFiles && !source.is_archive ? this.changes.get(source.name) : change;
    if (output) this.changes.set(source.name, { ...output, source });
  }

  private tell(notice: Notice): void {
    const { batch, notify } = this.engine.session;
    if (!TOLD_BEFORE.includes(notice.code) && batch.waitingNotices.length < LIST_LIMIT) notify(notice);
  }
}
