import { randomUUID } from "node:crypto";
import pMap from "p-map";
import { serviceKeys } from "../../storage/keys.js";
import { receiptOf } from "../../storage/log/receipts.js";
import { encodeRecord, getRecord, putRecord } from "../../storage/records.js";
import type { ObjectInfo, ObjectStore } from "../../storage/stores/store.js";
import type { Keyring, Sealed } from "../keyring.js";
import type { Job, JobKind, JobLease, OpenJob, Order } from "./job.js";

export type Draft = Pick<Job, "pipeline" | "kind"> &
  Partial<Pick<Job, "run_id" | "priority" | "correlation_id" | "sha256">>;

type Entry = Omit<Job, "correlation_id">;

const ENTRY = /^(\d+)\.([\w-]+)\.([\w-]+)\.(\w+)\.(\d)(?:\.(cancel|take-(\d+)))?$/;

/**
 * The jobs that have no final state yet. A job's object key holds everything needed to schedule it, and its job leases
 * and cancel marker use that key as their prefix, so one listing shows the whole queue.
 */
export class JobQueue {
  onChange?: () => void;
  private lastTime = 0;
  /** A cache of job leases, by object key and version. */
  private takes = new Map<string, JobLease>();

  constructor(
    private readonly store: ObjectStore,
    private readonly keyring: Keyring,
  ) {}

  job(runId: string): Promise<Job | undefined> {
    return getRecord<Job>(this.store, serviceKeys.job(runId));
  }

  /** A repeat with the same `run_id` adds nothing, and completes what a crash left half done. */
  async submit({ run_id = randomUUID(), priority = 0, ...draft }: Draft, order: Order): Promise<Job> {
    // Jobs that come within a millisecond keep their order.
    this.lastTime = Math.max(Date.now(), this.lastTime + 1);
    let job: Job = { run_id, ...draft, priority, submitted_at: new Date(this.lastTime).toISOString() };
    if (!(await this.store.create(serviceKeys.job(run_id), encodeRecord(job)))) {
      job = (await this.job(run_id))!;
      if (await receiptOf(this.store, job.pipeline, run_id)) return job;
    }
    await this.store.create(keyOf(job), encodeRecord(this.keyring.encrypt(order)));
    this.onChange?.();
    return job;
  }

  async cancel(job: Entry): Promise<void> {
    await putRecord(this.store, `${keyOf(job)}.cancel`, {});
    this.onChange?.();
  }

  /** In the order of submission. */
  async list(): Promise<OpenJob[]> {
    const jobs = new Map<string, OpenJob>();
    const lastTakes = new Map<OpenJob, [number, ObjectInfo]>();
    const litter: string[] = [];
    for (const object of await this.store.list(serviceKeys.queue)) {
      const [, time, run_id = "", pipeline = "", kind, priority, mark, take] =
        ENTRY.exec(object.key.slice(serviceKeys.queue.length)) ?? [];
      const job = jobs.get(run_id);
      if (time === undefined) continue;
      if (mark === undefined) {
        const submitted_at = new Date(Number(time)).toISOString();
        jobs.set(run_id, {
          run_id,
          pipeline,
          kind: kind as JobKind,
          priority: Number(priority),
          submitted_at,
          isCancelled: false,
        });
      } else if (!job) litter.push(object.key);
      else if (mark === "cancel") job.isCancelled = true;
      else if (Number(take) > (lastTakes.get(job)?.[0] ?? 0)) lastTakes.set(job, [Number(take), object]);
    }
    const known = this.takes;
    const takes = new Map<string, JobLease>();
    const read = async ([job, [, { key, version }]]: [OpenJob, [number, ObjectInfo]]): Promise<void> => {
      job.take = known.get(key + version) ?? (await getRecord<JobLease>(this.store, key));
      if (job.take) takes.set(key + version, job.take);
    };
    await pMap(lastTakes, read, { concurrency: 8 });
    this.takes = takes;
    for (const key of litter) await this.store.remove(key);
    return [...jobs.values()];
  }

  /** Decrypts the job's payload. Undefined once the job is closed. */
  async orderOf(job: Entry): Promise<Order | undefined> {
    const record = await getRecord<Sealed>(this.store, keyOf(job));
    return record && this.keyring.decrypt<Order>(record);
  }

  /** Acquires a job lease. False if another worker got it first. */
  async take(job: Entry, take: JobLease): Promise<boolean> {
    if (!(await this.store.create(takeKey(job, take.number), encodeRecord(take)))) return false;
    // Remove the previous job lease, but never lease 1, which decides whether the job was withdrawn.
    if (take.number > 2) await this.store.remove(takeKey(job, take.number - 1));
    return true;
  }

  async release(job: Entry, take: JobLease): Promise<void> {
    await putRecord(this.store, takeKey(job, take.number), { ...take, isReleased: true });
    this.onChange?.();
  }

  /** Removes the job and this job lease. The next `list` removes any remaining leases and the cancel marker. */
  async close(job: Entry, take: JobLease): Promise<void> {
    await this.store.remove(keyOf(job));
    await this.store.remove(takeKey(job, take.number));
  }
}

function keyOf({ submitted_at, run_id, pipeline, kind, priority }: Entry): string {
  return serviceKeys.queue + [Date.parse(submitted_at), run_id, pipeline, kind, priority].join(".");
}

function takeKey(job: Entry, number: number): string {
  return `${keyOf(job)}.take-${number}`;
}
