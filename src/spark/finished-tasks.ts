import { packageVersion } from "../lib/built-file.js";
import { digest } from "../lib/digest.js";
import { isStillStaged } from "../outputs/staging.js";
import type { Session } from "../run/session.js";
import type { FinishedTask } from "../schema/stored/log.js";
import type { TaskReport, Work } from "./orders.js";

/** One file's finished tasks, as its pending entries keep them for a later run. */
export class FinishedTasks {
  private readonly basis: string;
  private readonly earlier: Map<string, unknown>;
  private unlogged: FinishedTask[] = [];

  constructor(
    private readonly session: Pick<Session, "writer" | "store">,
    private readonly source: string,
    basis: string,
  ) {
    // A report is read only by the version that wrote it.
    this.basis = digest([basis, packageVersion()]);
    const { log, state } = session.writer;
    const tasks = this.isLogged ? log.cover.unseal(state.pending.get(source)!.tasks) : [];
    this.earlier = new Map(tasks?.map(({ order, report }) => [order, report]));
  }

  get hasNews(): boolean {
    return this.unlogged.length > 0;
  }

  /** Where an earlier run has begun the file's sequence numbers. */
  get firstSequence(): number | undefined {
    const [report] = this.earlier.values();
    return (report as TaskReport | undefined)?.firstSequence;
  }

  /** The report of an earlier run's task, if its files are still staged. */
  async find(work: Work): Promise<TaskReport | undefined> {
    const report = this.earlier.get(digest(work)) as TaskReport | undefined;
    return report && (await isStillStaged(this.session.store, report)) ? report : undefined;
  }

  add(work: Work, report: TaskReport): void {
    if (!report.hasOnlyCounted) this.unlogged.push({ order: digest(work), report });
  }

  /** Appends one entry with the tasks since the last. */
  async log(): Promise<void> {
    const { source, basis, isLogged } = this;
    if (isLogged && !this.hasNews) return;
    const tasks = this.unlogged;
    this.unlogged = [];
    const reports = tasks.map(({ report }) => report as TaskReport);
    const parts = reports.flatMap((report) => report.parts);
    const rejects = reports.flatMap((report) => report.rejects);
    const resume = { records: 0, rejects: 0 };
    await this.session.writer.keep({ source, basis, parts, rejects, tasks, read: 0, resume }, isLogged);
  }

  private get isLogged(): boolean {
    return this.session.writer.state.pending.get(this.source)?.basis === this.basis;
  }
}
