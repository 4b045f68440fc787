import type { Clock } from "../lib/clock.js";
import type { Problem } from "../lib/problem.js";
import type { SourceReport } from "../schema/stored/health.js";
import type { Change, CommitContent, StoredInference } from "../schema/stored/log.js";
import { appendWithinLimit, LIST_LIMIT, type Notice } from "../schema/stored/receipt.js";
import type { Writer } from "../storage/log/writer.js";

/** The result of processing one source file. */
export interface Outcome {
  change?: Change;
  /** Members of an archive that leave in the same commit. */
  retired?: Change[];
  inference?: StoredInference;
  notices?: Notice[];
  error?: Problem;
}

/** Has a say in when commits are made, and may make others before them. */
export interface CommitGate {
  /** Whether these commits should wait for more. */
  holds(contents: CommitContent[]): boolean;
  /** Is called before these commits are made, in this order. */
  prepare(contents: CommitContent[]): Promise<void>;
  /** Is called when `content` is complete, and is the next commit. It must give its files that commit's number. */
  conform(content: CommitContent): Promise<void>;
}

const MAX_FILES = 200;
const MAX_AGE_MS = 2000;

/** Groups small source files into one commit, since each commit costs several synced writes. */
export class Batch {
  /** Hooks that are called before and after each commit. */
  watcher?: { before(content: CommitContent): Promise<void>; after(): void };
  /** Adds the pipeline's widened schema, and the notices of its drift, to a commit. */
  widenSchema?: (content: CommitContent) => Promise<void>;
  /** Puts changes on record before they are committed. It is set for a pipeline with documents. */
  audit?: (changes: Change[]) => Promise<void>;
  /** Puts the lineage of the changes in order before they are committed. */
  sequencer?: { putInOrder(content: CommitContent): Promise<void> };
  /** Set for Parquet output. */
  gate?: CommitGate;
  /** Notices that belong to no source file. They go into the next commit, or else into the receipt. */
  readonly waitingNotices: Notice[] = [];
  /** What makes an edited config the baseline. It goes into the next commit that has changes or moves the position. */
  baseline?: Pick<CommitContent, "facts" | "notices">;
  private readonly waitingErrors: Problem[] = [];
  private content = emptyContent();
  /** The commits that wait at the gate. */
  private readonly held: CommitContent[] = [];
  private outcomes = 0;
  private openedAt: number;

  constructor(
    private readonly writer: Writer,
    private readonly clock: Clock,
    private readonly onCommit: (content: CommitContent) => void,
  ) {
    this.openedAt = clock.now().getTime();
  }

  /** The number that the next commit will have. */
  get number(): number {
    return this.writer.state.head + 1;
  }

  /** Whether a notice or an error waits for the next commit. */
  get hasWaiting(): boolean {
    return this.waitingNotices.length + this.waitingErrors.length > 0;
  }

  async add(outcome: Outcome): Promise<void> {
    const { content } = this;
    for (const change of outcome.retired ?? []) content.changes.push(change);
    if (outcome.change) content.changes.push(outcome.change);
    if (outcome.error) content.errors.push(outcome.error);
    content.notices.push(...(outcome.notices ?? []));
    content.lessons = outcome.inference ?? content.lessons;
    if (++this.outcomes >= MAX_FILES || this.clock.now().getTime() - this.openedAt >= MAX_AGE_MS)
      await this.commitUnlessHeld();
  }

  /** Makes the next commit discard a source's pending parts. */
  release(source: string): void {
    (this.content.releases ??= []).push(source);
    this.outcomes++;
  }

  /** Makes the next commit tell this of the source's health. */
  report({ files, poll }: SourceReport): void {
    const report = (this.content.source_report ??= {});
    if (files) Object.assign((report.files ??= {}), files);
    if (poll !== undefined) report.poll = poll;
    // A report on a file goes with that file's outcome, and so does not bring the commit nearer.
    this.outcomes ||= 1;
  }

  /** Queues an error for the next commit. For background work, which must not commit by itself. */
  addLater(error: Problem): void {
    appendWithinLimit(this.waitingErrors, [error]);
  }

  async commit(): Promise<void> {
    this.closeContent();
    await this.commitInTurn(this.held.splice(0));
  }

  /** For a caller that only needs later outcomes and pending parts to stay out of this commit. */
  async commitUnlessHeld(): Promise<void> {
    this.closeContent();
    if (this.held.length > 0 && this.gate?.holds(this.held)) this.openedAt = this.clock.now().getTime();
    else await this.commitInTurn(this.held.splice(0));
  }

  /** Commits `content` at once, for output that is named by its commit number. No added outcome may be uncommitted. */
  commitAlone(content: Partial<CommitContent>): Promise<void> {
    const { changes = [], notices = [], errors = [] } = content;
    return this.commitInTurn([{ ...content, changes, notices: [...notices], errors }]);
  }

  private closeContent(): void {
    const isDue = this.outcomes > 0 || this.waitingErrors.length > 0 || this.waitingNotices.length >= LIST_LIMIT;
    if (!isDue) return;
    this.held.push(this.content);
    this.content = emptyContent();
    this.outcomes = 0;
  }

  private async commitInTurn(contents: CommitContent[]): Promise<void> {
    if (this.gate) await this.gate.prepare(contents);
    for (const content of contents) await this.write(content);
  }

  private async write(content: CommitContent): Promise<void> {
    const noticesTaken = this.waitingNotices.length;
    const whole: CommitContent = {
      ...content,
      notices: [...content.notices, ...this.waitingNotices],
      errors: [...content.errors, ...this.waitingErrors.splice(0)],
    };
    if (this.baseline && (whole.advance ?? whole.changes.some(({ reason }) => reason !== "compacted"))) {
      whole.facts = { ...this.baseline.facts, ...whole.facts };
      whole.notices.unshift(...this.baseline.notices);
      this.baseline = undefined;
    }
    await this.sequencer?.putInOrder(whole);
    await this.widenSchema?.(whole);
    await this.gate?.conform(whole);
    await this.audit?.(whole.changes);
    await this.watcher?.before(whole);
    await this.writer.commit(whole);
    this.waitingNotices.splice(0, noticesTaken);
    this.watcher?.after();
    this.openedAt = this.clock.now().getTime();
    this.onCommit(whole);
  }
}

function emptyContent(): CommitContent {
  return { changes: [], notices: [], errors: [] };
}
