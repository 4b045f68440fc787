import type { Logger } from "pino";
import type { ServiceSettings } from "../schema/settings/service-settings.js";
import { prepareForWriting } from "../storage/records.js";
import { openStore } from "../storage/stores/open-store.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { EventHub } from "./event-hub.js";
import { JobQueue } from "./jobs/queue.js";
import { Keyring } from "../storage/keyring.js";
import { Pipelines } from "./pipelines.js";
import { RunnerPool } from "./runners/runner-pool.js";

/** What all parts of one server or worker share. */
export interface Platform {
  settings: ServiceSettings;
  store: ObjectStore;
  keyring: Keyring;
  pipelines: Pipelines;
  queue: JobQueue;
  events: EventHub;
  runners: RunnerPool;
  log: Logger;
}

export async function openPlatform(settings: ServiceSettings, log: Logger): Promise<Platform> {
  const store = await openStore(settings.store);
  try {
    await prepareForWriting(store, { alwaysRace: true });
    const keyring = await Keyring.open(store, settings);
    return {
      settings,
      store,
      keyring,
      log,
      events: new EventHub(),
      pipelines: new Pipelines(store, keyring),
      queue: new JobQueue(store, keyring),
      runners: new RunnerPool(settings, log),
    };
  } catch (error) {
    store.close();
    throw error;
  }
}
