import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { Alarm } from "../../lib/alarm.js";
import { toProblem } from "../../lib/problem.js";
import { UNIT_MS } from "../../lib/units.js";
import type { Platform } from "../platform.js";
import { Heartbeat } from "./heartbeat.js";
import { HeldJob } from "./held-job.js";
import type { JobLease, OpenJob, WorkerDeath } from "./job.js";
import type { Lane } from "./kinds.js";
import { placesTakenBy, planOf, type Step } from "./plan.js";
import { Trials } from "./trials.js";
import { deathsAfter, startingRank } from "./worker-deaths.js";

const LOOK_EVERY_MS = 1000;
/** With this many jobs in wait for each place, the worker has a backlog. */
const BACKLOG_A_PLACE = 2;
const OTHERS_AT_ONCE = { sample: 4, chore: 8 };

/** Takes jobs from the queue in the store, up to each lane's limit. It also takes over the jobs of dead workers. */
export class Worker {
  private readonly heartbeat: Heartbeat;
  private readonly alarm = new Alarm();
  private readonly held = new Map<string, HeldJob>();
  private readonly active = new Map<HeldJob, { lane: Lane; done: Promise<void> }>();
  private readonly trials: Trials;
  private readonly limits: Record<Lane, number>;
  private open: OpenJob[] = [];
  /** Entries of the last listing that another worker has taken since, or that this one has closed. */
  private readonly outdated = new WeakSet<OpenJob>();
  private hasNews = true;
  /** A run has joined the end of the queue. It cannot start during a backlog, so it is no reason for a listing then. */
  private hasGrown = false;
  private hasBacklog = false;
  private isDraining = false;
  private looping?: Promise<void>;

  constructor(
    private readonly platform: Platform,
    private readonly isBrokerUp: () => boolean,
  ) {
    const { store, settings } = platform;
    this.trials = new Trials(platform.log);
    this.heartbeat = new Heartbeat(store, settings.leaseMs);
    this.limits = { short: settings.jobsAtOnce, endless: settings.endlessJobsAtOnce, ...OTHERS_AT_ONCE };
  }

  async start(): Promise<void> {
    await this.heartbeat.begin();
    this.looping = this.loop();
  }

  wake({ isLastInLine = false } = {}): void {
    if (isLastInLine) this.hasGrown = true;
    else this.hasNews = true;
    this.alarm.ring();
  }

  /** Short jobs may finish until the deadline. Other jobs stop at a safe point, and their job leases are released. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.isDraining = true;
    this.alarm.ring();
    await this.looping;
    const handOver = async (held: HeldJob): Promise<void> => {
      const { lane, done } = this.active.get(held) ?? {};
      if (lane !== "endless")
        await Promise.race([
          done,
          sleep(UNIT_MS.d, undefined, { signal: deadline, ref: false }).catch(() => undefined),
        ]);
      held.suspend();
      await done;
      if (this.held.has(held.job.run_id)) await this.platform.queue.release(held.job, held.take);
    };
    await Promise.allSettled([...this.held.values()].map(handOver));
    await this.heartbeat.end();
  }

  private async loop(): Promise<void> {
    // A long queue is slow to list, so the pause between listings grows with their cost. Meanwhile jobs start from the
    // last listing.
    let listedAt = 0;
    let cost = 0;
    const isDue = (): boolean => this.hasNews || (this.hasGrown && !this.hasBacklog);
    const nextLook = (): number => listedAt + (isDue() ? 3 * cost : Math.max(LOOK_EVERY_MS, 10 * cost));
    for (; !this.isDraining; await this.alarm.sleep(nextLook() - Date.now())) {
      try {
        if (Date.now() >= nextLook()) {
          const start = Date.now();
          this.hasNews = false;
          this.hasGrown = false;
          const closed = new Set(this.held.keys());
          const listed = await this.platform.queue.list();
          for (const id of this.held.keys()) closed.delete(id);
          this.open = listed.filter(({ run_id }) => !closed.has(run_id));
          listedAt = Date.now();
          cost = Math.min(LOOK_EVERY_MS, Date.now() - start);
        }
        await this.dispatch();
      } catch (error) {
        this.platform.log.error(toProblem(error), "queue.failed");
        listedAt = Date.now();
        cost = 0;
        this.hasNews = false;
        this.hasGrown = false;
      }
    }
  }

  private async dispatch(): Promise<void> {
    const { trials, active } = this;
    const steps = planOf(this.open);
    this.steerHeldJobs(steps);
    await trials.review([...active.keys()]);
    for (const held of active.keys()) await held.reviewSuspicion();
    const busy = placesTakenBy([...active].map(([{ isWaiting }, { lane }]) => ({ lane, isWaiting })));
    const rankOf = ({ job }: Step): number => startingRank(this.deathsOf(job));
    for (const step of steps.filter(({ action }) => action !== "wait").sort((a, b) => rankOf(a) - rankOf(b))) {
      const { job, action, lane } = step;
      if (this.isDraining || busy[lane] >= this.limits[lane] || this.outdated.has(job)) continue;
      if (job.kind === "feedback" && !this.isBrokerUp()) continue;
      // A chore reads no source, so it needs no trial and does not disturb one.
      const readsSource = lane !== "chore";
      if (readsSource && trials.isUnderWay) continue;
      const held = this.held.get(job.run_id) ?? (await this.take(step));
      if (!held || active.has(held) || held.notBefore > Date.now()) continue;
      if (action === "cancel") held.cancel();
      if (readsSource) await trials.admit(held);
      busy[lane]++;
      active.set(held, { lane, done: this.attempt(held) });
    }
    const waiting = steps.filter(({ job, action, lane }) => lane === "short" && action !== "wait" && !job.take);
    this.hasBacklog = busy.short >= this.limits.short && waiting.length >= BACKLOG_A_PLACE * this.limits.short;
  }

  /** Stops the jobs that are cancelled, that must make way, or that another worker has taken. */
  private steerHeldJobs(steps: Step[]): void {
    const byId = new Map(steps.map((step) => [step.job.run_id, step]));
    for (const [id, held] of this.held) {
      const step = byId.get(id);
      const isLost = !step || (step.job.take?.number ?? 0) > held.take.number;
      if (isLost || (step.action === "wait" && step.lane === "endless")) held.suspend();
      else if (step.action === "cancel") held.cancel();
      if (isLost && !this.active.has(held)) this.forget(held);
    }
  }

  private deathsOf({ run_id, take }: OpenJob): WorkerDeath[] {
    const held = this.held.get(run_id);
    return held ? (held.take.deaths ?? []) : deathsAfter(take);
  }

  private async take({ job, action }: Step): Promise<HeldJob | undefined> {
    const { heartbeat, platform } = this;
    const last = job.take;
    // The job lease may already be this worker's, if the write succeeded but the store's reply was lost.
    if (last?.worker !== heartbeat.name) {
      if (last && !last.isReleased && (await heartbeat.isAlive(last.worker))) return undefined;
      const take: JobLease = {
        number: (last?.number ?? 0) + 1,
        worker: heartbeat.name,
        at: new Date().toISOString(),
        deaths: await this.withoutStalls(deathsAfter(last)),
        isWithdrawn: last ? last.isWithdrawn : action === "cancel",
      };
      if (!(await platform.queue.take(job, take))) return void this.outdated.add(job);
      job.take = take;
    }
    const held = new HeldJob(job, job.take!, platform, () => this.alarm.ring());
    this.held.set(job.run_id, held);
    return held;
  }

  /** A worker that is alive again had only stalled, which is no fault of its jobs. */
  private async withoutStalls(deaths: WorkerDeath[]): Promise<WorkerDeath[]> {
    const { heartbeat } = this;
    const areAlive = await pMap(deaths, async ({ worker }) => worker === heartbeat.name || heartbeat.isAlive(worker));
    return deaths.filter((_, i) => !areAlive[i]);
  }

  private forget(held: HeldJob): void {
    this.held.delete(held.job.run_id);
    this.trials.forget(held);
  }

  private async attempt(held: HeldJob): Promise<void> {
    const isClosed = await held.attempt();
    this.active.delete(held);
    if (isClosed) {
      this.forget(held);
      for (const job of this.open) if (job.run_id === held.job.run_id) this.outdated.add(job);
      this.open = this.open.filter(({ run_id }) => run_id !== held.job.run_id);
    } else setTimeout(() => this.alarm.ring(), held.notBefore - Date.now() + 1).unref();
    this.alarm.ring();
  }
}
