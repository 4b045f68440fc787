import type { Clock } from "../lib/clock.js";
import type { Seal } from "../lib/seal.js";
import { UNIT_MS } from "../lib/units.js";
import type { StoredExport } from "../schema/stored/export.js";
import { keys } from "./keys.js";
import { CommitLog } from "./log/commit-log.js";
import type { Writer } from "./log/writer.js";
import { getRecord, putRecord } from "./records.js";
import type { ObjectStore } from "./stores/store.js";

interface ExportRecord {
  /** A `StoredExport`, encrypted, since its address may be a credential. */
  sealed: string;
  /** The log's last commit when the result was fetched. Any later commit may hold its records. */
  fetched_at_commit?: number;
}

/** The place of one request's export. */
export interface ExportSlot {
  load(): Promise<StoredExport | undefined>;
  /** Whether the export is from an earlier run or poll. */
  isInherited(): boolean;
  save(started: StoredExport): Promise<void>;
  /** From now on the export is good only for a run that follows before the next commit. */
  markFetched(): Promise<void>;
  remove(): Promise<void>;
}

/** Beyond the time that it may be waited for. An older export would pass stale records off as fresh. */
const RESUMED_WITHIN_MS = 12 * UNIT_MS.h;

/** Keeps the exports that a pipeline has started and not yet stored, so that the next run starts none of them again. */
export class ExportVault {
  /** The objects' keys, by the digest of their request. It is listed once, since only the claim's holder writes them. */
  private listing?: Promise<Map<string, string>>;
  private readonly fetched = new Map<string, string>();
  /** The names of those that the current batch has started. It may read one twice, as under a new schema. */
  private readonly started = new Set<string>();

  constructor(
    private readonly store: ObjectStore,
    private readonly pipeline: string,
    private readonly clock: Clock,
    /** Absent for a source of files, whose request names the stored version instead. */
    private readonly writer?: Pick<Writer, "state" | "log" | "run">,
  ) {}

  /** `request` says what the export is of. Neither it nor the seal is used unless there is an export. */
  slot(seal: Seal, request: () => unknown, maxWaitMs: number): ExportSlot {
    let name: string | undefined;
    const nameOf = (): string => (name ??= seal.digest(JSON.stringify(request())));
    let held: { key: string; record: ExportRecord } | undefined;
    const remove = async (): Promise<void> => {
      if (!held) return;
      (await this.list()).delete(nameOf());
      this.fetched.delete(nameOf());
      await this.store.remove(held.key);
      held = undefined;
    };
    return {
      remove,
      isInherited: () => !this.started.has(nameOf()),
      load: async () => {
        const listing = await this.list();
        const key = listing.size > 0 ? listing.get(nameOf()) : undefined;
        const record = key === undefined ? undefined : await getRecord<ExportRecord>(this.store, key);
        if (!record) return undefined;
        held = { key: key!, record };
        const isUsed = (record.fetched_at_commit ?? this.lastCommit()) !== this.lastCommit();
        const text = isUsed || this.hasLapsed(held.key) ? undefined : seal.decrypt(record.sealed);
        if (text === undefined) await remove();
        return text === undefined ? undefined : (JSON.parse(text) as StoredExport);
      },
      save: async (started) => {
        const lapsesAt = this.clock.now().getTime() + maxWaitMs + RESUMED_WITHIN_MS;
        const key = held?.key ?? keys.export(this.pipeline, nameOf(), Math.round(lapsesAt));
        held = { key, record: { sealed: seal.encrypt(JSON.stringify(started)) } };
        this.started.add(nameOf());
        await putRecord(this.store, key, held.record);
        (await this.list()).set(nameOf(), key);
        // A displaced run must not leave an export that is older than what its successor has stored.
        if (await this.isDisplaced()) await remove();
      },
      markFetched: async () => {
        if (!held) return;
        await putRecord(this.store, held.key, { ...held.record, fetched_at_commit: this.lastCommit() });
        this.fetched.set(nameOf(), held.key);
      },
    };
  }

  /** To be called once a batch is stored, or has failed. */
  async removeFetched(): Promise<void> {
    this.started.clear();
    if (this.fetched.size === 0) return;
    const listing = await this.list();
    for (const name of this.fetched.keys()) listing.delete(name);
    await this.store.removeMany([...this.fetched.values()]);
    this.fetched.clear();
  }

  /** The run may be appending to the log meanwhile, so a newer entry alone proves nothing. */
  private async isDisplaced(): Promise<boolean> {
    const { writer, store, pipeline } = this;
    if (!writer || !(await writer.log.hasSuccessor())) return false;
    return (await CommitLog.open(store, pipeline)).state.lastClaim !== writer.run.number;
  }

  private lastCommit(): number {
    return this.writer?.state.lastCommit ?? 0;
  }

  private list(): Promise<Map<string, string>> {
    return (this.listing ??= this.listCurrent());
  }

  private async listCurrent(): Promise<Map<string, string>> {
    const prefix = keys.exports(this.pipeline);
    const all = (await this.store.list(prefix)).map(({ key }) => key);
    const lapsed = all.filter((key) => this.hasLapsed(key));
    if (lapsed.length > 0) await this.store.removeMany(lapsed);
    const current = all.filter((key) => !this.hasLapsed(key));
    return new Map(current.map((key) => [key.slice(prefix.length).split(".")[0]!, key]));
  }

  private hasLapsed(key: string): boolean {
    return Number(key.split(".").at(-2)) <= this.clock.now().getTime();
  }
}
