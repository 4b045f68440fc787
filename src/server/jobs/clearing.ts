import pMap from "p-map";
import { ignoring, toProblem } from "../../lib/problem.js";
import { UNIT_MS } from "../../lib/units.js";
import { serviceKeys } from "../../storage/keys.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { Platform } from "../platform.js";
import { JobArchive, shardOf } from "./archive.js";
import type { Deliveries } from "./intake.js";
import type { Job } from "./job.js";

const FIRST_AFTER_MS = 5 * UNIT_MS.m;
const EVERY_MS = UNIT_MS.h;
const JOB_AGE_MS = UNIT_MS.h;
/** Longer than RabbitMQ is likely to stay down with a message that is recorded and not yet acknowledged. */
const DELIVERY_AGE_MS = 7 * UNIT_MS.d;
const NAMES_AT_ONCE = 50_000;
/** A shard is rewritten whole, so it waits for one new job for each `bytes` that it holds, up to `jobs`. */
const REWRITE = { bytes: 4000, jobs: 100 };

/** Clears old records about once an hour. Every process does so, with no leader. Returns a function that stops it. */
export function keepClearing({ store, log }: Platform): () => void {
  const stopping = new AbortController();
  let timer: NodeJS.Timeout;
  function clearAfter(ms: number): void {
    // The random delay keeps processes that were started together from doing the same work at once.
    timer = setTimeout(() => void clear(), ms * (0.5 + Math.random()));
  }
  async function clear(): Promise<void> {
    clearAfter(EVERY_MS);
    try {
      await clearOldRecords(store, Date.now(), stopping.signal);
    } catch (error) {
      if (!stopping.signal.aborted) log.error(toProblem(error), "clearing.failed");
    }
  }
  clearAfter(FIRST_AFTER_MS);
  return () => {
    stopping.abort();
    clearTimeout(timer);
  };
}

/** Moves old jobs into the archive, and removes what crashes and deleted schedules have left. It may stop at any point. */
export async function clearOldRecords(store: ObjectStore, now: number, signal?: AbortSignal): Promise<void> {
  await clearDeliveries(store, now);
  await clearFirings(store);
  for (let after = ""; ;) {
    const names = await store.names(serviceKeys.jobs, after, NAMES_AT_ONCE);
    for (const [shard, keys] of keysByShard(names)) {
      signal?.throwIfAborted();
      await archiveOldJobs(store, shard, keys, now);
    }
    if (names.length < NAMES_AT_ONCE) return;
    after = names.at(-1)!;
  }
}

function keysByShard(names: string[]): Map<string, string[]> {
  const shards = new Map<string, string[]>();
  for (const name of names) {
    const shard = shardOf(name);
    if (shard === undefined) continue;
    if (!shards.has(shard)) shards.set(shard, []);
    shards.get(shard)!.push(serviceKeys.jobs + name);
  }
  return shards;
}

async function archiveOldJobs(store: ObjectStore, shard: string, keys: string[], now: number): Promise<void> {
  const archive = new JobArchive(store);
  if (keys.length < Math.min(REWRITE.jobs, Math.floor((await archive.bytesOf(shard)) / REWRITE.bytes))) return;
  const jobs = await pMap(keys, (key) => getIfSound<Job>(store, key), { concurrency: 8 });
  const old = jobs.filter((job) => job !== undefined).filter((job) => Date.parse(job.submitted_at) < now - JOB_AGE_MS);
  if (old.length === 0 || !(await archive.add(shard, old))) return;
  await store.removeMany(old.map(({ run_id }) => serviceKeys.job(run_id)));
}

/** A delivery count is left when a process dies just after it has acknowledged the message. */
async function clearDeliveries(store: ObjectStore, now: number): Promise<void> {
  for (const { key } of await store.list(serviceKeys.deliveries)) {
    const deliveries = await getIfSound<Deliveries>(store, key);
    if (!deliveries) continue;
    if (deliveries.at === undefined) await putRecord(store, key, { ...deliveries, at: new Date(now).toISOString() });
    else if (Date.parse(deliveries.at) < now - DELIVERY_AGE_MS) await store.remove(key);
  }
}

/** Removes the note of a schedule's last job once the schedule is gone. */
async function clearFirings(store: ObjectStore): Promise<void> {
  const fired = await store.names(serviceKeys.firings, "", Infinity);
  const scheduled = new Set(await store.names(serviceKeys.schedules, "", Infinity));
  await store.removeMany(fired.filter((name) => !scheduled.has(name)).map((name) => serviceKeys.firings + name));
}

/** A record that cannot be read stays where it is, and does not hold up the others. */
function getIfSound<T>(store: ObjectStore, key: string): Promise<T | undefined> {
  return getRecord<T>(store, key).catch(ignoring("STORE_DAMAGED", "STORE_FORMAT_UNKNOWN"));
}
