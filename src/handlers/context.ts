import type { Clock } from "../schema/clock.js";
import type { Waiting } from "../schema/events.js";
import type { Notice } from "../schema/receipt.js";
import type { Settings } from "../schema/settings.js";
import type { ObjectStore } from "../storage/store.js";

/** The context that every call to an external system is given. */
export interface Surroundings {
  settings: Settings;
  store: ObjectStore;
  clock: Clock;
  signal: AbortSignal;
  /** Adds a notice that belongs to no file. */
  notify: (notice: Notice) => void;
  onWait: (waiting: Waiting) => void;
}
