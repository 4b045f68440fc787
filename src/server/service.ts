import type { Logger } from "pino";
import { JobBroker } from "../clients/job-broker.js";
import { UsageError } from "../lib/problem.js";
import { quote, quoteAll } from "../lib/words.js";
import { ACTION_TYPES, type ActionType } from "../schema/documents/workflow.js";
import type { ServiceSettings } from "../schema/settings/service-settings.js";
import { requireSetting } from "../schema/settings/settings.js";
import { openStore } from "../storage/stores/open-store.js";
import { type HealthServer, openHealthServer, Readiness } from "./health.js";
import type { HttpServer } from "./http-server.js";
import { keepClearing } from "./jobs/clearing.js";
import { takeIn } from "./jobs/intake.js";
import { Scheduler } from "./jobs/scheduler.js";
import { Worker } from "./jobs/worker.js";
import { openPlatform } from "./platform.js";
import { keepActionsRunning } from "./runners/actions.js";
import { StaleWatcher } from "./stale-watcher.js";

export interface Service {
  /** The HTTP server's URL. Absent for a worker. */
  url?: string;
  /** Where a worker answers health checks, if it does. */
  healthUrl?: string;
  /** Takes no more work, lets what is under way finish for a while, and hands the rest to other processes. */
  drain(): Promise<void>;
}

/** A worker with its scheduler, and with `serves` the HTTP server too. All state is in the store. */
export async function startService(
  settings: ServiceSettings,
  log: Logger,
  { serves }: { serves: boolean },
): Promise<Service> {
  const platform = await openPlatform(settings, log);
  const { store, queue, pipelines, events, runners } = platform;
  const worker = settings.jobsAtOnce > 0 ? new Worker(platform, () => link?.isConnected ?? false) : undefined;
  const scheduler = new Scheduler(platform);
  const staleWatcher = new StaleWatcher(platform);
  const link: JobBroker | undefined = settings.rabbitmqUrl
    ? new JobBroker(settings.rabbitmqUrl, {
        onJob: (delivery) => takeIn(delivery, platform),
        onWake: () => worker?.wake(),
        onEvent: serves ? (body) => events.hear(body) : undefined,
        onChange: (failure) => (failure ? log.warn({ failure }, "rabbitmq.down") : log.info("rabbitmq.connected")),
        onBlockChange: (reason) =>
          reason === undefined ? log.info("rabbitmq.unblocked") : log.warn({ reason }, "rabbitmq.blocked"),
      })
    : undefined;
  pipelines.onSchedule = () => scheduler.wake();
  pipelines.onFreshness = () => staleWatcher.wake();
  queue.onChange = (change) => {
    worker?.wake(change);
    link?.wake();
  };

  let httpServer: HttpServer | undefined;
  let health: HealthServer | undefined;
  try {
    // Listen first, so that a process which cannot bind its port takes no job.
    if (serves) httpServer = await (await import("./http-server.js")).openHttpServer(platform, link);
    else health = await openHealthServer(settings, new Readiness(store, link));
    if (worker) runners.warmUp();
    await worker?.start();
  } catch (error) {
    await runners.close();
    await httpServer?.close(AbortSignal.abort());
    health?.close();
    store.close();
    throw error;
  }
  await link?.start();
  const drainActions =
    worker && link && settings.documents.tikaUrl ? await keepActionsRunning(runners, log) : undefined;
  scheduler.start();
  staleWatcher.start();
  const stopClearing = keepClearing(platform);

  return {
    url: httpServer?.url,
    healthUrl: health?.url,
    async drain() {
      const deadline = AbortSignal.timeout(settings.drainWaitMs);
      health?.leave();
      scheduler.stop();
      staleWatcher.stop();
      stopClearing();
      await Promise.allSettled([httpServer?.leave(), link?.stopTakingJobs(), worker?.drain(deadline)]);
      await Promise.all([httpServer?.close(deadline), drainActions?.(deadline)]);
      await Promise.all([link?.close(), runners.close()]);
      health?.close();
      store.close();
    },
  };
}

/** A worker for some actions of workflows, and for nothing else. */
export async function startActionService(settings: ServiceSettings, log: Logger, named: string[]): Promise<Service> {
  const { rabbitmqUrl, documents } = settings;
  const unknown = named.find((type) => !ACTION_TYPES.includes(type as ActionType));
  if (unknown !== undefined)
    throw new UsageError("USAGE", `${quote(unknown)} is not an action`, `Use any of: ${quoteAll(ACTION_TYPES)}.`);
  requireSetting(rabbitmqUrl, "HARVESTER_RABBITMQ_URL", "--actions");
  if (named.includes("speech")) requireSetting(documents.speech, "HARVESTER_SPEECH_URL", "the action speech");
  if (named.includes("extract") || named.includes("ocr"))
    requireSetting(documents.tikaUrl, "HARVESTER_TIKA_URL", "extract and ocr");
  const store = await openStore(settings.store);
  const { ActionWorker } = await import("../documents/workflow/tasks/action-worker.js");
  const actions = new ActionWorker([...new Set(named)] as ActionType[], { settings, store, log });
  await actions.start();
  let health: HealthServer | undefined;
  async function drain(): Promise<void> {
    health?.leave();
    try {
      await actions.drain(AbortSignal.timeout(settings.drainWaitMs));
    } finally {
      health?.close();
      store.close();
    }
  }
  try {
    health = await openHealthServer(settings, new Readiness(store, actions));
  } catch (error) {
    await drain();
    throw error;
  }
  return { healthUrl: health?.url, drain };
}
