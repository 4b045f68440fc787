import type { Logger } from "pino";
import { JobBroker } from "../clients/job-broker.js";
import type { ServiceSettings } from "../schema/service-settings.js";
import type { Front } from "./front.js";
import { takeIn } from "./jobs/intake.js";
import { Scheduler } from "./jobs/scheduler.js";
import { Worker } from "./jobs/worker.js";
import { openPlatform } from "./platform.js";

export interface Service {
  /** Absent for a worker. */
  url?: string;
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
  const { store, queue, pipelines, events, broker } = platform;
  const worker = settings.jobsAtOnce > 0 ? new Worker(platform, () => link?.isConnected ?? false) : undefined;
  const scheduler = new Scheduler(platform);
  const link: JobBroker | undefined = settings.rabbitmqUrl
    ? new JobBroker(settings.rabbitmqUrl, {
        onJob: (delivery) => takeIn(delivery, platform),
        onWake: () => worker?.wake(),
        onEvent: serves ? (body) => events.hear(body) : undefined,
        onChange: (failure) => (failure ? log.warn({ failure }, "rabbitmq.down") : log.info("rabbitmq.connected")),
      })
    : undefined;
  pipelines.onSchedule = () => scheduler.wake();
  queue.onChange = () => {
    worker?.wake();
    link?.wake();
  };

  let front: Front | undefined;
  try {
    // The port comes first, so that a server which cannot have it takes no job.
    front = serves ? await (await import("./front.js")).openFront(platform, link) : undefined;
    await worker?.start();
  } catch (error) {
    await front?.close(AbortSignal.abort());
    store.close();
    throw error;
  }
  await link?.start();
  scheduler.start();

  return {
    url: front?.url,
    async drain() {
      const deadline = AbortSignal.timeout(settings.drainWaitMs);
      scheduler.stop();
      await Promise.allSettled([front?.leave(), link?.stopTakingJobs(), worker?.drain(deadline)]);
      await front?.close(deadline);
      await Promise.all([link?.close(), broker?.close()]);
      store.close();
    },
  };
}
