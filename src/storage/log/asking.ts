import { keys } from "../keys.js";
import type { ObjectStore } from "../stores/store.js";
import { isPresent } from "./presence.js";

// An operation that finds its pipeline held leaves a request under `keys.askings`, and an endless run then makes way.

const LOOK_EVERY_MS = 2000;

interface Watch {
  listeners: Set<{ id: string; onAsked: () => void }>;
  timer: NodeJS.Timeout;
}

const watches = new WeakMap<ObjectStore, Watch>();

/** Those of `ids` that a live operation is waiting for. */
export async function askedFor(store: ObjectStore, ids: string[]): Promise<Set<string>> {
  const asked = new Set<string>();
  for (const name of await store.names(keys.askings, "", Infinity)) {
    const id = name.slice(0, name.indexOf("."));
    if (ids.includes(id) && (await isPresent(store, keys.askings + name))) asked.add(id);
  }
  return asked;
}

/**
 * Calls `onAsked` when an operation waits for the pipeline. One listing serves all runs of a process. Returns a function
 * that ends the watch.
 */
export function watchAskings(store: ObjectStore, id: string, onAsked: () => void): () => void {
  const watch = watches.get(store) ?? startWatch(store);
  const listener = { id, onAsked };
  watch.listeners.add(listener);
  return () => {
    if (!watch.listeners.delete(listener) || watch.listeners.size > 0) return;
    clearInterval(watch.timer);
    watches.delete(store);
  };
}

function startWatch(store: ObjectStore): Watch {
  const listeners: Watch["listeners"] = new Set();
  let looking: Promise<void> | undefined;
  async function look(): Promise<void> {
    const present = [...listeners];
    const asked = await askedFor(
      store,
      present.map(({ id }) => id),
    );
    for (const { id, onAsked } of present) if (asked.has(id)) onAsked();
  }
  // A failure is left to the runs, which meet it at their next write.
  const timer = setInterval(() => {
    looking ??= look()
      .catch(() => undefined)
      .finally(() => (looking = undefined));
  }, LOOK_EVERY_MS).unref();
  const watch = { listeners, timer };
  watches.set(store, watch);
  return watch;
}
