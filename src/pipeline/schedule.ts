import { sleepUntil, systemClock } from "../lib/clock.js";
import { StoreError, toProblem } from "../lib/problem.js";
import { UNIT_MS } from "../lib/units.js";
import { uncovered } from "../lifecycle/erase/uncovered.js";
import type { Config } from "../schema/config/config.js";
import { nextDue } from "../schema/config/cron.js";
import { validateConfig } from "../schema/config/validate.js";
import { readSettings } from "../schema/settings/settings.js";
import type { Receipt } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { PAUSED_LOOK_MS, pausedAt } from "../storage/log/paused.js";
import { AlreadyServed } from "../storage/log/writer.js";
import { encodeRecord, getRecord } from "../storage/records.js";
import { openStore } from "../storage/stores/open-store.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { type RunOptions, runValidated } from "./run-pipeline.js";

export interface ScheduleOptions extends RunOptions {
  /** Ends the schedule, and cancels a run that is under way. */
  signal: AbortSignal;
  onReceipt?: (receipt: Receipt) => void;
  /** Called with the next run's time, before sleeping until then. */
  onSleep?: (until: Date) => void;
}

/** How long to wait before retrying when the store is down, or another run holds the pipeline. */
const RETRY_MS = UNIT_MS.m;

/**
 * Runs a pipeline at the times of its `schedule`, one run after another, until the signal aborts. The log records which
 * scheduled times have had their run, and all missed times share one catch-up run. `files` get a run at once.
 * An edit that is refused ends the schedule with a failed receipt.
 */
export async function runOnSchedule(config: Config, { files = [], ...options }: ScheduleOptions): Promise<void> {
  const { signal, clock = systemClock, settings = readSettings({}) } = options;
  const validation = validateConfig(config);
  const scheduledSince = clock.now().toISOString();
  let isRefused = false;
  const run = async (more: RunOptions): Promise<void> => {
    const receipt = await runValidated(validation, { ...options, scheduledSince, ...more });
    isRefused = receipt.errors.some(({ code }) => code === "CONFIG_CHANGED" || code === "CONFIG_SUPERSEDED");
    options.onReceipt?.(receipt);
  };
  if (!validation.ok || !config.schedule) return run({ files });
  if (files.length > 0) await run({ files });
  if (isRefused) return;

  const { changeRefusal } = await import("../lifecycle/changes/edits.js");
  const store = options.store ?? (await openStore(settings.store));
  try {
    const since = await firstStart(store, config.id, clock.now());
    let lastTried = -Infinity;
    for (;;) {
      try {
        const log = await CommitLog.open(store, config.id);
        // A refused edit is reported now, and not at the next scheduled time.
        if (await changeRefusal(config, await uncovered(log, settings), clock.now())) return await run({});
        const due = nextDue(config.schedule, since, log.state.served);
        // The same scheduled time comes up again if its run could not claim the pipeline.
        const start = due <= lastTried ? clock.now().getTime() + RETRY_MS : due;
        if (start > clock.now().getTime()) options.onSleep?.(new Date(start));
        await sleepUntil(clock, start, signal);
        if (await waitOutPause(store, config.id, options)) continue;
        lastTried = due;
        await run({ due: new Date(due).toISOString() });
        if (isRefused) return;
      } catch (error) {
        if (error instanceof AlreadyServed) continue;
        if (!(error instanceof StoreError)) throw error;
        options.onError?.(toProblem(error));
        await clock.sleep(RETRY_MS, signal);
      }
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (!options.store) store.close();
  }
}

/** Returns whether the pipeline was paused. The scheduled time stays due meanwhile. */
async function waitOutPause(store: ObjectStore, id: string, { signal, onWaiting }: ScheduleOptions): Promise<boolean> {
  if (!(await pausedAt(store, id))) return false;
  const message = `Pipeline ${id} is paused. Its schedule goes on after \`harvester resume ${id}\`.`;
  onWaiting?.({ code: "PIPELINE_PAUSED", message });
  do await systemClock.sleep(PAUSED_LOOK_MS, signal);
  while (await pausedAt(store, id));
  return true;
}

/** When the schedule was first started. The first call stores that time. */
async function firstStart(store: ObjectStore, id: string, now: Date): Promise<string> {
  await store.prepare();
  await store.create(keys.schedule(id), encodeRecord({ since: now.toISOString() }));
  return (await getRecord<{ since: string }>(store, keys.schedule(id)))!.since;
}
