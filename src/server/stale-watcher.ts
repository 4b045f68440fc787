import { summaryFrom } from "../inspect/status.js";
import { Alarm } from "../lib/alarm.js";
import { toProblem } from "../lib/problem.js";
import { announceStaleness } from "../publish/staleness.js";
import { type HealthSigns, staleTimeOf } from "../schema/stored/health.js";
import { keys } from "../storage/keys.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { storedSummary } from "../storage/log/summary.js";
import { runIdOf } from "./jobs/job.js";
import { signsUnder } from "./pipeline-health.js";
import type { StoredPipeline } from "./pipelines.js";
import type { Platform } from "./platform.js";

const LOOK_MS = { least: 1000, most: 30_000 };

interface Known {
  version?: string;
  signs?: HealthSigns;
  /** The time of going stale that has been announced. */
  toldOf?: number;
}

/** Announces each pipeline that goes stale, whether or not a run is under way. Every process has one, with no leader. */
export class StaleWatcher {
  private known = new Map<string, Known>();
  private readonly alarm = new Alarm();
  private isStopped = false;

  constructor(private readonly platform: Platform) {}

  start(): void {
    void this.loop();
  }

  wake(): void {
    this.alarm.ring();
  }

  stop(): void {
    this.isStopped = true;
    this.alarm.ring();
  }

  /** Announces what has gone stale, and returns how long it is until the next look. */
  async look(): Promise<number> {
    const { store, pipelines, log } = this.platform;
    const [configs, listed] = await Promise.all([pipelines.list(), store.list(keys.summaries)]);
    const summaries = listed.filter(({ key }) => key.endsWith(".json"));
    const versions = new Map(
      summaries.map(({ key, version }) => [key.slice(keys.summaries.length, -".json".length), version]),
    );
    const ids = new Set([...configs.keys(), ...versions.keys()]);
    this.known = new Map([...this.known].filter(([id]) => ids.has(id)));
    let waitMs = LOOK_MS.most;
    for (const id of ids) {
      if (this.isStopped) break;
      try {
        waitMs = Math.min(waitMs, await this.lookAt(id, versions.get(id), await configs.get(id)?.()));
      } catch (error) {
        log.error({ pipeline: id, ...toProblem(error) }, "freshness.failed");
      }
    }
    return Math.max(LOOK_MS.least, waitMs);
  }

  private async loop(): Promise<void> {
    await this.alarm.sleep(LOOK_MS.most);
    while (!this.isStopped) {
      const waitMs = await this.look().catch((error: unknown) => {
        this.platform.log.error(toProblem(error), "freshness.failed");
        return LOOK_MS.most;
      });
      await this.alarm.sleep(waitMs);
    }
  }

  /** Returns how long it takes at least until the pipeline goes stale anew. */
  private async lookAt(id: string, version: string | undefined, stored: StoredPipeline | undefined): Promise<number> {
    const known = this.known.get(id) ?? {};
    this.known.set(id, known);
    if (known.version !== version) {
      known.signs = (await storedSummary(this.platform.store, id))?.signs;
      known.version = version;
    }
    const signs = signsUnder(stored, known.signs);
    const staleTime = staleTimeOf(signs);
    if (Date.now() >= staleTime && known.toldOf !== staleTime) await this.announce(id, stored, known);
    return Math.min(signs.freshness_ms ?? Infinity, staleTime > Date.now() ? staleTime - Date.now() : Infinity);
  }

  /** A summary may be behind, so the log decides. */
  private async announce(id: string, stored: StoredPipeline | undefined, known: Known): Promise<void> {
    const { store, events, queue, settings, log } = this.platform;
    const commits = await CommitLog.open(store, id);
    const summary = commits.state.head > 0 ? await summaryFrom(commits) : undefined;
    known.signs = summary?.signs;
    const signs = signsUnder(stored, known.signs);
    const now = new Date();
    if (now.getTime() < staleTimeOf(signs)) return;
    const run_id = summary?.run?.claim.run_id ?? summary?.last_run?.run_id ?? runIdOf(id, "stale");
    const correlation_id = summary?.run?.claim.correlation_id ?? stored?.correlation_id;
    const event = await announceStaleness(store, { pipeline: id, run_id, correlation_id }, signs, now);
    if (event) {
      events.tell(event);
      log.warn({ pipeline: id }, "pipeline.stale");
    }
    // The event may also be that of a process which died before it could send it.
    if (settings.rabbitmqUrl && (await store.names(keys.outbox(id), "", 1)).length > 0)
      await queue.submit({ pipeline: id, kind: "feedback" }, {});
    known.toldOf = staleTimeOf(signs);
  }
}
