import { Alarm } from "../../lib/alarm.js";
import { digest } from "../../lib/digest.js";
import { ignoring, toProblem } from "../../lib/problem.js";
import { nextDue } from "../../schema/config/cron.js";
import { serviceKeys } from "../../storage/keys.js";
import { PAUSED_LOOK_MS, pausedAt } from "../../storage/log/paused.js";
import { receiptOf } from "../../storage/log/receipts.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { StoredSchedule } from "../pipelines.js";
import type { Platform } from "../platform.js";
import { type Job, runIdOf, runKindOf } from "./job.js";

const LIST_EVERY_MS = 5000;
const WAIT_FOR_RUN_MS = 500;

type Fired = Pick<Job, "run_id" | "submitted_at">;

interface Entry extends StoredSchedule {
  version: string;
  last?: Fired;
  due: number;
  /** When it was last found paused. */
  foundPausedAt?: number;
}

/**
 * Submits a job at each scheduled time. Every process runs a scheduler, with no leader: a job's id is derived from its
 * due time, and the next due time from the job's stored `submitted_at`, so all processes submit the same jobs.
 */
export class Scheduler {
  private entries = new Map<string, Entry>();
  private readonly alarm = new Alarm();
  private listedAt = 0;
  private isStopped = false;

  constructor(private readonly platform: Platform) {}

  start(): void {
    void this.loop();
  }

  wake(): void {
    this.listedAt = 0;
    this.alarm.ring();
  }

  stop(): void {
    this.isStopped = true;
    this.alarm.ring();
  }

  private async loop(): Promise<void> {
    const failed = (error: unknown): void => this.platform.log.error(toProblem(error), "schedule.failed");
    while (!this.isStopped) {
      if (Date.now() >= this.listedAt + LIST_EVERY_MS) await this.list().catch(failed);
      let next = this.listedAt + LIST_EVERY_MS;
      for (const [id, entry] of this.entries) {
        const { due } = entry;
        if (due <= Date.now() && !this.isStopped) await this.fire(id, entry).catch(failed);
        const isStillDue = entry.due === due && due <= Date.now();
        next = Math.min(next, isStillDue ? Date.now() + WAIT_FOR_RUN_MS : entry.due);
      }
      await this.alarm.sleep(next - Date.now());
    }
  }

  private async list(): Promise<void> {
    const { store } = this.platform;
    const entries = new Map<string, Entry>();
    this.listedAt = Date.now();
    for (const { key, version } of await store.list(serviceKeys.schedules)) {
      const id = key.slice(serviceKeys.schedules.length, -".json".length);
      const known = this.entries.get(id);
      if (known?.version === version) {
        entries.set(id, known);
        continue;
      }
      const stored = await getRecord<StoredSchedule>(store, key);
      if (!stored) continue;
      const last = await getRecord<Fired>(store, serviceKeys.fired(id));
      const due = nextDue(stored.schedule, stored.since, last?.submitted_at);
      entries.set(id, { ...stored, version, last, due });
    }
    this.entries = entries;
  }

  private async fire(id: string, entry: Entry): Promise<void> {
    const { store, pipelines, queue } = this.platform;
    if (Date.now() < (entry.foundPausedAt ?? 0) + PAUSED_LOOK_MS) return;
    // Wait for the last scheduled run to finish. All the times that fall due meanwhile share one run after it.
    if (entry.last && !(await receiptOf(store, id, entry.last.run_id))) {
      // Its receipt may have expired.
      const last = await queue.job(entry.last.run_id);
      if (last && (await queue.isOpen(last))) return;
    }
    const { config, correlation_id } = (await pipelines.get(id)) ?? {};
    if (!config || digest([config.schedule]) !== digest([entry.schedule])) {
      this.entries.delete(id);
      return pipelines.setSchedule(id, config?.schedule);
    }
    // The time stays due. A log that cannot be read is left to the job, whose receipt reports it.
    if (await pausedAt(store, id).catch(ignoring("STORE_DAMAGED", "STORE_FORMAT_UNKNOWN"))) {
      entry.foundPausedAt = Date.now();
      return;
    }
    const draft = { run_id: runIdOf(id, entry.due), pipeline: id, kind: runKindOf(config), correlation_id };
    const { run_id, submitted_at } = await queue.submit(draft, { config });
    entry.last = { run_id, submitted_at };
    entry.due = nextDue(entry.schedule, entry.since, submitted_at);
    await putRecord(store, serviceKeys.fired(id), entry.last);
  }
}
