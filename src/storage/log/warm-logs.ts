import { keys } from "../keys.js";
import type { ObjectStore } from "../stores/store.js";
import type { CommitLog } from "./commit-log.js";
import { NO_COVER } from "./cover.js";
import { indexesOf } from "./pipeline-state.js";

const MAX_PIPELINES = 64;
/** Every so many runs, all is looked up anew, which also finds what other processes have left without a claim. */
const MAX_RUNS_CARRIED = 20;

/** What a run knows from the run before it, if that was in this process and no other came between. */
export interface Carried {
  /** How many runs in a row have handed this on. */
  runs: number;
  /** The digest of the last run's config, as it is stored. */
  config?: string;
  hasNoTargets?: boolean;
  /** The last log entry whose events RabbitMQ has confirmed. */
  delivered?: number;
}

interface Warm {
  log: CommitLog;
  carried: Carried;
}

const byStore = new WeakMap<ObjectStore, Map<string, Warm>>();

/** What a run knows by the number of its claim alone. */
export function coldStart(claim: number): Carried {
  return claim === 1 ? { runs: 0, hasNoTargets: true, delivered: 0 } : { runs: 0 };
}

/** Keeps the log of a job that has finished cleanly, so that the pipeline's next job need not read it again. */
export function keepWarm(log: CommitLog, carried: Carried): void {
  const { store, id, state } = log;
  for (const index of indexesOf(state)) index.unload();
  state.sources.ignoresOlderPages = false;
  log.cover = NO_COVER;
  const kept = byStore.get(store) ?? new Map<string, Warm>();
  byStore.set(store, kept);
  kept.set(id, {
    log,
    carried: carried.runs < MAX_RUNS_CARRIED ? { ...carried, runs: carried.runs + 1 } : { runs: 0 },
  });
  if (kept.size > MAX_PIPELINES) kept.delete(kept.keys().next().value!);
}

/** The log may be behind. The caller's append finds that out. */
export async function takeWarm(store: ObjectStore, id: string): Promise<Warm | undefined> {
  const kept = byStore.get(store);
  const warm = kept?.get(id);
  kept?.delete(id);
  // If someone has deleted the pipeline's state by hand, an append would leave a gap in the new log.
  return warm && (await store.stat(keys.entry(id, warm.log.state.head))) && warm;
}
