import { serviceKeys } from "../../storage/keys.js";
import { encodeRecord, getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { JobArchive } from "./archive.js";
import type { Job } from "./job.js";

/**
 * Every job that was ever submitted, by `run_id`. A recent one has an object of its own, and an old one is in the archive.
 * A job enters the archive before its object is removed, so the object is always looked at first.
 */
export class JobRecords {
  private readonly archive: JobArchive;

  constructor(private readonly store: ObjectStore) {
    this.archive = new JobArchive(store);
  }

  async get(runId: string): Promise<Job | undefined> {
    return (await this.recent(runId)) ?? this.archive.get(runId);
  }

  /** Records a job, unless its id is known. Then it returns the job that has the id. */
  async add(job: Job, { isNewId }: { isNewId: boolean }): Promise<Job | undefined> {
    const key = serviceKeys.job(job.run_id);
    const isCreated = await this.store.create(key, encodeRecord(job));
    if (isCreated && isNewId) return undefined;
    const recent = isCreated ? undefined : await this.recent(job.run_id);
    // The archive decides: an object beside an archived job was made by a repeat, such as this one.
    const archived = await this.archive.get(job.run_id);
    if (archived && isCreated) await this.store.remove(key);
    return archived ?? recent;
  }

  private recent(runId: string): Promise<Job | undefined> {
    return getRecord<Job>(this.store, serviceKeys.job(runId));
  }
}
