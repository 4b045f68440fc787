import type { Problem } from "../lib/problem.js";
import { fileIdOf } from "../schema/stored/health.js";
import type { Session } from "./session.js";

/** Tells the log which of a source's files and polls have failed, and which are well again. Good news is told only once. */
export class SourceReporter {
  /** The files whose last try in this run has failed. */
  private readonly failed = new Set<string>();
  private hasPollFailed = false;
  private hasPolled = false;

  constructor(private readonly session: Pick<Session, "writer" | "batch">) {}

  /** `error` is undefined for a file that was read. */
  file(name: string, error: Problem | undefined): void {
    const id = fileIdOf(name);
    if (!error) return this.forget([id]);
    this.failed.add(id);
    this.session.batch.report({ files: { [id]: error.code } });
  }

  /** A member's failure is told as its archive's, since that is the file which a user corrects or removes. */
  member(archive: string, error: Problem | undefined): void {
    if (error || !this.failed.has(fileIdOf(archive))) this.file(archive, error);
  }

  failure(error: Problem, archive?: string): void {
    if (error.source !== undefined) return this.file(archive ?? error.source, error);
    this.hasPollFailed = true;
    if (this.reads) this.session.batch.report({ poll: error.code });
  }

  /** `present` names the files that the source still has. */
  endPoll(present: string[] = []): void {
    if (!this.hasPollFailed) this.keepOnly(() => new Set(present.map(fileIdOf)));
    this.hasPollFailed = false;
    this.hasPolled = true;
  }

  /** A run over uploads has tried each one that is not stored, so any other that had failed is gone. */
  endUploads(): void {
    const { reads, failed } = this;
    if (!reads || this.hasPolled) return;
    if (!reads.upload) this.keepOnly(() => failed);
    else if (!failed.has(reads.upload)) this.forget([reads.upload]);
  }

  private get reads(): { upload?: string } | undefined {
    return this.session.writer.run.claim.reads || undefined;
  }

  /** Notes that the whole source was looked at, and that only these files can still have failed. */
  private keepOnly(idsOf: () => Set<string>): void {
    if (!this.reads) return;
    const { failure, failed_files } = this.session.writer.state.health;
    if (failure && failure.of !== "files") this.session.batch.report({ poll: null });
    const logged = Object.keys(failed_files);
    if (logged.length === 0) return;
    const kept = idsOf();
    this.forget(logged.filter((id) => !kept.has(id)));
  }

  private forget(ids: string[]): void {
    const { writer, batch } = this.session;
    for (const id of ids)
      if (this.failed.delete(id) || id in writer.state.health.failed_files) batch.report({ files: { [id]: null } });
  }
}
