import type { Logger } from "pino";
import type { HeldJob } from "./held-job.js";
import { isSuspect, trialMs } from "./worker-deaths.js";

/** Keeps at most one of a worker's jobs on trial. Its job lease says so, for the worker that takes over after a death. */
export class Trials {
  private current?: { held: HeldJob; until: number };
  private readonly passed = new WeakSet<HeldJob>();

  constructor(private readonly log: Logger) {}

  /** No other job may start while this is true. */
  get isUnderWay(): boolean {
    return this.current !== undefined && Date.now() < this.current.until;
  }

  /** Call it before each attempt. It ends the last trial, and begins one if the job is a suspect. */
  async admit(held: HeldJob): Promise<void> {
    await this.end();
    const { deaths = [] } = held.take;
    if (!isSuspect(deaths) || this.passed.has(held)) return;
    await held.updateLease({ isOnTrial: true });
    this.current = { held, until: Date.now() + trialMs(deaths) };
    const { pipeline, run_id } = held.job;
    const until = new Date(this.current.until).toISOString();
    this.log.warn({ pipeline, run_id, worker_deaths: deaths.length, others_wait_until: until }, "job.on_trial");
  }

  /** A job stays on trial past its time for as long as it is the only one that runs. */
  async review(active: HeldJob[]): Promise<void> {
    if (!this.current) return;
    const isOver = !active.includes(this.current.held) || (!this.isUnderWay && active.length > 1);
    if (isOver) await this.end();
  }

  /** For a job whose lease is gone. */
  forget(held: HeldJob): void {
    if (this.current?.held === held) this.current = undefined;
  }

  private async end(): Promise<void> {
    if (!this.current) return;
    const { held } = this.current;
    if (!this.isUnderWay) this.passed.add(held);
    await held.updateLease({ isOnTrial: false });
    this.current = undefined;
  }
}
