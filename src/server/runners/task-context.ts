import type { Logger } from "pino";
import type { FeedbackBroker } from "../../clients/rabbitmq.js";
import type { Clock } from "../../lib/clock.js";
import type { ServiceSettings } from "../../schema/settings/service-settings.js";
import type { FeedbackEvent } from "../../schema/stored/events.js";
import type { ObjectStore } from "../../storage/stores/store.js";

/** What a task is given in a runner. The store and the broker last as long as the runner. */
export interface TaskContext {
  settings: ServiceSettings;
  store: ObjectStore;
  broker?: FeedbackBroker;
  log: Logger;
  /** Tells the worker when the task sleeps, so that another job can have its place. */
  clock: Clock;
  signal: AbortSignal;
  /** Aborts only for a cancel, where `signal` also aborts when the task is suspended. */
  cancelled: AbortSignal;
  /** For a task that serves until it is stopped: tells that it has begun to. */
  onStarted: () => void;
  onEvent: (event: FeedbackEvent) => void;
}
