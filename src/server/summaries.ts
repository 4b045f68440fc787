import pMap from "p-map";
import { idsWithState, type LiveSummary, summaryFrom, withLiveness } from "../inspect/status.js";
import { systemClock } from "../lib/clock.js";
import { feedbackBacklog } from "../publish/feedback.js";
import type { UnclaimedFailure } from "../schema/stored/health.js";
import type { Summary } from "../schema/stored/summary.js";
import { keys } from "../storage/keys.js";
import { leaseOf } from "../storage/log/lease.js";
import { storedSummary } from "../storage/log/summary.js";
import { unclaimedFailureOf } from "../storage/log/unclaimed-failure.js";
import { Heartbeat } from "./jobs/heartbeat.js";
import { claimsPipeline, type OpenJob } from "./jobs/job.js";
import type { LogViews } from "./log-views.js";
import type { Platform } from "./platform.js";

const READS_AT_ONCE = 8;
/** How many summaries each request checks against their logs in turn, to find one that a dying run left behind. */
const SPOT_CHECKS = 2;

interface Known {
  /** The version of the stored summary when this was read. */
  version?: string;
  /** Undefined if the pipeline has no log. */
  summary?: Summary;
  /** Its run had died, and the log was read after that. */
  isInterrupted?: boolean;
  checkedAt: number;
  /** An entry at which no feedback was waiting. */
  deliveredAt?: number;
}

/** What one listing has shown. */
export interface Overview {
  /** The ids that may have a log, in order. */
  ids: string[];
  /** The summaries of some ids. An id with no log is left out, and `onUnreadable` is told of a damaged one. */
  summariesOf(ids: string[], onUnreadable?: (id: string) => void): Promise<Map<string, LiveSummary>>;
  /** It makes a request only if the failure is new. */
  unclaimedFailureOf(id: string): Promise<UnclaimedFailure | undefined>;
}

/** Every pipeline's summary. One listing gives their versions, and only those that have changed are read again. */
export class Summaries {
  private readonly known = new Map<string, Known>();
  private readonly failures = new Map<string, { version: string; failure?: UnclaimedFailure }>();
  private readonly workers: Heartbeat;
  private checks = 0;
  private isStopped = false;

  constructor(
    private readonly platform: Platform,
    private readonly logs: LogViews,
  ) {
    this.workers = new Heartbeat(platform.store, platform.settings.leaseMs);
  }

  /** Reads every config and summary, so that the first list or scrape finds them known. */
  async readAhead(): Promise<void> {
    const overview = await this.overview([]);
    const reads: (() => Promise<unknown>)[] = [
      ...overview.ids.map((id) => () => overview.summariesOf([id], () => undefined)),
      ...overview.ids.map((id) => () => overview.unclaimedFailureOf(id)),
      ...(await this.platform.pipelines.list()).values(),
    ];
    await pMap(reads, (read) => (this.isStopped ? undefined : read()), { concurrency: READS_AT_ONCE });
  }

  stop(): void {
    this.isStopped = true;
  }

  async overview(jobs: OpenJob[]): Promise<Overview> {
    const { store } = this.platform;
    const [listed, ids] = await Promise.all([store.list(keys.summaries), idsWithState(store)]);
    const versions = new Map(listed.map(({ key, version }) => [key, version]));
    const present = new Set(ids);
    for (const id of this.known.keys()) if (!present.has(id)) this.known.delete(id);
    const held = new Map<string, OpenJob[]>();
    for (const job of jobs) {
      if (job.take && !job.take.isReleased && claimsPipeline(job.kind))
        held.set(job.pipeline, [...(held.get(job.pipeline) ?? []), job]);
    }

    const summariesOf: Overview["summariesOf"] = async (wanted, onUnreadable) => {
      const found = new Map<string, LiveSummary>();
      const logged = wanted.filter((id) => present.has(id));
      const spotChecked = this.longestUnchecked(logged);
      const read = async (id: string): Promise<void> => {
        try {
          const summary = await this.current(id, versions.get(keys.summary(id)), held.get(id), spotChecked.has(id));
          if (summary && !summary.is_purged) found.set(id, summary);
        } catch (error) {
          if (!onUnreadable) throw error;
          onUnreadable(id);
        }
      };
      await pMap(logged, read, { concurrency: READS_AT_ONCE });
      return found;
    };
    return {
      ids,
      summariesOf,
      unclaimedFailureOf: (id) => this.failureOf(id, versions.get(keys.unclaimedFailure(id))),
    };
  }

  /** How much RabbitMQ has yet to be told. `hasJob` says that a job is waiting to tell it. */
  async backlogOf(id: string, { entry, delivered }: Summary, hasJob: boolean): Promise<number> {
    const known = this.known.get(id);
    if (!hasJob && (delivered === entry || known?.deliveredAt === entry)) return 0;
    const backlog = await feedbackBacklog(this.platform.store, id, entry);
    if (known && backlog === 0) known.deliveredAt = entry;
    return backlog;
  }

  private async failureOf(id: string, version: string | undefined): Promise<UnclaimedFailure | undefined> {
    const { failures } = this;
    if (version === undefined) failures.delete(id);
    else if (failures.get(id)?.version !== version)
      failures.set(id, { version, failure: await unclaimedFailureOf(this.platform.store, id) });
    return failures.get(id)?.failure;
  }

  private longestUnchecked(ids: string[]): Set<string> {
    const checkedAt = (id: string): number => this.known.get(id)!.checkedAt;
    const known = ids.filter((id) => this.known.has(id));
    return new Set(known.sort((a, b) => checkedAt(a) - checkedAt(b)).slice(0, SPOT_CHECKS));
  }

  private async current(
    id: string,
    version: string | undefined,
    held: OpenJob[] = [],
    isSpotChecked: boolean,
  ): Promise<LiveSummary | undefined> {
    const { store } = this.platform;
    let known = this.known.get(id);
    if (!known || known.version !== version) {
      const summary = version === undefined ? undefined : await storedSummary(store, id);
      if (!summary?.signs) return this.fromLog(id, version);
      known = { version, summary, checkedAt: known?.checkedAt ?? 0 };
      this.known.set(id, known);
    }
    const { summary, isInterrupted } = known;
    const run = summary?.run;
    const job = held.find(({ run_id }) => run_id === run?.claim.run_id);
    // A short job writes its summary only at its end, and any run may be a second ahead of it.
    const isAtWork = held.some((each) => each !== job || each.kind !== "endless") || (run && !job && !isInterrupted);
    if (isAtWork || isSpotChecked) {
      known.checkedAt = ++this.checks;
      if (await store.stat(keys.entry(id, (summary?.entry ?? 0) + 1))) return this.fromLog(id, version);
    }
    if (!summary || !run || run.is_released) return summary && withLiveness(summary, undefined);
    if (job && (await this.workers.isAlive(job.take!.worker))) return withLiveness(summary, run);
    if (isInterrupted && !isSpotChecked) return withLiveness(summary, undefined);
    const lease = await leaseOf(store, id, run, systemClock);
    return lease ? withLiveness(summary, lease) : this.fromLog(id, version);
  }

  private async fromLog(id: string, version: string | undefined): Promise<LiveSummary | undefined> {
    const log = await this.logs.current(id);
    const summary = log.state.head > 0 ? await summaryFrom(log) : undefined;
    this.known.set(id, { version, summary, isInterrupted: summary?.state === "interrupted", checkedAt: ++this.checks });
    return summary;
  }
}
