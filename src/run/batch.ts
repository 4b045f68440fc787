import type { Clock } from "../schema/clock.js";
import type { Change, CommitContent, Lessons } from "../schema/log.js";
import type { Problem } from "../schema/problem.js";
import { LIST_LIMIT, type Notice } from "../schema/receipt.js";
import type { Writer } from "../storage/writer.js";

/** What came of one unit. */
export interface Outcome {
  change?: Change;
  lessons?: Lessons;
  notices?: Notice[];
  error?: Problem;
}

const MAX_UNITS = 200;
const MAX_AGE_MS = 2000;

/** Lets small units share a commit, since each commit costs several synced writes. */
export class Batch {
  /** Is told of each commit. */
  watcher?: { before(content: CommitContent): Promise<void>; after(): void };
  private readonly later: Problem[] = [];
  private content = emptyContent();
  private units = 0;
  private openedAt: number;

  constructor(
    private readonly writer: Writer,
    private readonly clock: Clock,
    private readonly onCommit: () => void,
  ) {
    this.openedAt = clock.now().getTime();
  }

  /** The number that the next commit will have. */
  get number(): number {
    return this.writer.state.head + 1;
  }

  async add(unit: Outcome): Promise<void> {
    const { content } = this;
    if (unit.change) content.changes.push(unit.change);
    if (unit.error) content.errors.push(unit.error);
    content.notices.push(...(unit.notices ?? []));
    content.lessons = unit.lessons ?? content.lessons;
    if (++this.units >= MAX_UNITS || this.clock.now().getTime() - this.openedAt >= MAX_AGE_MS) await this.commit();
  }

  /** For what goes on beside the run, and so cannot commit. The next commit takes it along. */
  addLater(error: Problem): void {
    if (this.later.length < LIST_LIMIT) this.later.push(error);
  }

  async commit(): Promise<void> {
    if (this.units === 0 && this.later.length === 0) return;
    const { content } = this;
    [this.content, this.units] = [emptyContent(), 0];
    await this.commitAlone(content);
  }

  /** For what is named by its commit's number. Nothing may be waiting. */
  async commitAlone(content: Partial<CommitContent>): Promise<void> {
    const whole = { ...emptyContent(), ...content, errors: [...(content.errors ?? []), ...this.later.splice(0)] };
    await this.watcher?.before(whole);
    await this.writer.commit(whole);
    this.watcher?.after();
    this.openedAt = this.clock.now().getTime();
    this.onCommit();
  }
}

function emptyContent(): CommitContent {
  return { changes: [], notices: [], errors: [] };
}
