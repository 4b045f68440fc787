import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { codeOf, StoreError } from "../../lib/problem.js";
import { serviceKeys } from "../../storage/keys.js";
import { decodeRecord, encodeRecord } from "../../storage/records.js";
import { objectChanged, type ObjectInfo, type ObjectStore } from "../../storage/stores/store.js";
import type { Job } from "./job.js";

// Old jobs, in 256 shards by the first two hex digits of their `run_id`. docs/storage.md gives the layout and the rules.

const ARCHIVED_ID = /^[0-9a-f]{4}/;
const BUCKETS = 256;
const HEADER_BYTES = 4096;
const MAX_TRIES = 5;

/** The first line of a shard, padded to `HEADER_BYTES`. One line for each job follows, in the order of the buckets. */
interface Header {
  /** Makes the content of every write unique, so that an S3 ETag names one write. */
  write_id: string;
  /** Where each bucket ends, in bytes after the header. The third and fourth hex digit of an id give its bucket. */
  ends: number[];
}

interface Shard extends Header {
  object: ObjectInfo;
}

/** Undefined for text that cannot be the id of a job. */
export function shardOf(runId: string): string | undefined {
  return ARCHIVED_ID.test(runId) ? runId.slice(0, 2) : undefined;
}

export class JobArchive {
  private readonly shards = new Map<string, Shard>();

  constructor(private readonly store: ObjectStore) {}

  /** Takes one ranged read, which fails if the shard has been replaced since its header was read. */
  async get(runId: string): Promise<Job | undefined> {
    const name = shardOf(runId);
    if (name === undefined) return undefined;
    for (let tries = 1; ; tries++) {
      try {
        const shard = this.shards.get(name) ?? (await this.open(name));
        if (!shard) return undefined;
        this.shards.set(name, shard);
        const bucket = bucketOf(runId);
        // The line end before the bucket is read too, so that even an empty bucket checks the shard's version.
        const start = HEADER_BYTES + (shard.ends[bucket - 1] ?? 0) - 1;
        const jobs = await this.jobsIn(shard.object, start, HEADER_BYTES + shard.ends[bucket]!);
        return jobs.find(({ run_id }) => run_id === runId);
      } catch (error) {
        this.shards.delete(name);
        if (codeOf(error) !== "UPLOAD_CHANGED") throw error;
        if (tries === MAX_TRIES) throw damaged(serviceKeys.archive(name));
      }
    }
  }

  async bytesOf(name: string): Promise<number> {
    return (await this.versionsOf(name)).at(-1)?.size ?? 0;
  }

  /**
   * Adds jobs to their shard. True means that every reader finds them from now on, so their own objects may be removed.
   * False means that another process was writing the shard too.
   */
  async add(name: string, jobs: Job[]): Promise<boolean> {
    const { store } = this;
    const last = (await this.versionsOf(name)).at(-1);
    let archived: Job[];
    try {
      archived = last ? await this.jobsIn(last, HEADER_BYTES) : [];
    } catch (error) {
      if (codeOf(error) === "UPLOAD_CHANGED") return false;
      throw error;
    }
    // A shard is never written without a job, so this one has just been emptied.
    if (last && archived.length === 0) return false;
    const known = new Set(archived.map(({ run_id }) => run_id));
    const added = jobs.filter(({ run_id }) => !known.has(run_id));
    const key = serviceKeys.archived(name, last ? Number.parseInt(last.key.split("/").at(-1)!, 10) + 1 : 1);
    if (!(await store.create(key, encodeShard([...archived, ...added])))) return false;

    // After a long pause, the key may have been free only because later versions had removed it.
    const versions = await this.versionsOf(name);
    if (versions.at(-1)?.key !== key) return false;
    // The version before is emptied and not removed, so that a listing which misses the new one still shows a shard.
    if (last) await store.put(last.key, []);
    await store.removeMany(versions.map((version) => version.key).filter((old) => old !== key && old !== last?.key));
    return true;
  }

  private versionsOf(name: string): Promise<ObjectInfo[]> {
    return this.store.list(serviceKeys.archive(name));
  }

  private async open(name: string): Promise<Shard | undefined> {
    const object = (await this.versionsOf(name)).at(-1);
    if (!object) return undefined;
    if (object.size < HEADER_BYTES) throw objectChanged(object.key);
    const header = await buffer(this.store.read(object, 0, HEADER_BYTES));
    return { ...decodeRecord<Header>(object.key, header.toString()), object };
  }

  private async jobsIn(object: ObjectInfo, start: number, end?: number): Promise<Job[]> {
    const lines = (await buffer(this.store.read(object, start, end))).toString().split("\n");
    try {
      return lines.filter(Boolean).map((line) => JSON.parse(line) as Job);
    } catch {
      throw damaged(object.key);
    }
  }
}

function bucketOf(runId: string): number {
  return Number.parseInt(runId.slice(2, 4), 16);
}

function encodeShard(jobs: Job[]): Buffer {
  const texts = Array<string>(BUCKETS).fill("");
  for (const job of jobs) texts[bucketOf(job.run_id)] += `${JSON.stringify(job)}\n`;
  const buckets = texts.map((text) => Buffer.from(text));
  let end = 0;
  const header: Header = { write_id: randomUUID(), ends: buckets.map(({ length }) => (end += length)) };
  const firstLine = String(encodeRecord({ format: 2, ...header })).trimEnd();
  return Buffer.concat([Buffer.from(`${firstLine.padEnd(HEADER_BYTES - 1)}\n`), ...buckets]);
}

function damaged(key: string): StoreError {
  return new StoreError("STORE_DAMAGED", `The archive of jobs is damaged at ${key}`, "Restore it from a backup.");
}
