import { randomUUID } from "node:crypto";
import { isAudited, isAuditedUnder, recordConfig } from "../documents/audit/configs.js";
import { recordAct } from "../documents/audit/record.js";
import { digest } from "../lib/digest.js";
import { HarvesterError, ignoring } from "../lib/problem.js";
import type { Config } from "../schema/config/config.js";
import type { Schedule } from "../schema/config/cron.js";
import type { Actor } from "../schema/documents/audit.js";
import { serviceKeys } from "../storage/keys.js";
import { getRecord, putRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";
import type { Keyring, Sealed } from "../storage/keyring.js";

export interface StoredPipeline {
  config: Config;
  created_at: string;
  updated_at: string;
  /** Changes when the config does, and says nothing of its content. */
  revision: string;
  /** The correlation id of the job that stored the config. The pipeline's scheduled runs carry it too. */
  correlation_id?: string;
}

/** Stored apart from the config, so that schedulers list only the pipelines that have a schedule. */
export interface StoredSchedule {
  schedule: Schedule;
  /** When the schedule was set. Scheduled times before this do not count as missed. */
  since: string;
}

interface Listed {
  version: string;
  stored?: StoredPipeline;
}

/** Tenants' configs. Each is encrypted whole, since any value in it may be a credential. */
export class Pipelines {
  onSchedule?: () => void;
  /** Called when a config with `freshness` is stored. */
  onFreshness?: () => void;
  private listed = new Map<string, Listed>();

  constructor(
    private readonly store: ObjectStore,
    private readonly keyring: Keyring,
  ) {}

  /** A reader for each stored config, by id. It makes no request unless the config has changed since it was last read. */
  async list(): Promise<Map<string, () => Promise<StoredPipeline | undefined>>> {
    const readers = new Map<string, () => Promise<StoredPipeline | undefined>>();
    const objects = await this.store.list(serviceKeys.pipelines);
    const listed = new Map<string, Listed>();
    for (const { key, version } of objects) {
      const id = key.slice(serviceKeys.pipelines.length, -".json".length);
      const known = this.listed.get(id);
      const entry: Listed = known?.version === version ? known : { version };
      listed.set(id, entry);
      readers.set(id, async () => (entry.stored ??= await this.getIfSound(id)));
    }
    this.listed = listed;
    return readers;
  }

  async has(id: string): Promise<boolean> {
    return (await this.store.stat(serviceKeys.pipeline(id))) !== undefined;
  }

  async get(id: string): Promise<StoredPipeline | undefined> {
    const record = await getRecord<Omit<StoredPipeline, "config"> & Sealed>(this.store, serviceKeys.pipeline(id));
    if (!record) return undefined;
    const { sealed, ...facts } = record;
    const config = this.keyring.decrypt<Config>(record);
    // A record of format 1 has no revision.
    return { ...facts, revision: facts.revision || digest(facts.updated_at), config };
  }

  /**
   * Like `get`, but undefined for a damaged config, which must not block listing, replacing or deleting the pipeline.
   */
  getIfSound(id: string): Promise<StoredPipeline | undefined> {
    return this.get(id).catch(ignoring("STORE_DAMAGED"));
  }

  async configOf(id: string): Promise<Config> {
    const stored = await this.get(id);
    if (stored) return stored.config;
    throw new HarvesterError("PIPELINE_UNKNOWN", `No config is stored for ${id}`, `PUT one to /v1/pipelines/${id}.`);
  }

  async put(
    config: Config,
    earlier: StoredPipeline | undefined,
    actor: Actor,
    correlation_id?: string,
  ): Promise<StoredPipeline> {
    const isSame = earlier !== undefined && digest(earlier.config) === digest(config);
    // A backend may send the same config with every job. Only scheduled runs use the stored correlation id.
    if (isSame && !config.schedule) return earlier;
    const hadDocuments = earlier?.config.documents !== undefined;
    if (!isSame && (hadDocuments || (await isAuditedUnder(this.store, config))))
      await recordConfig(this.store, actor, config);
    const updated_at = new Date().toISOString();
    const revision = isSame ? earlier.revision : randomUUID();
    const facts = { created_at: earlier?.created_at ?? updated_at, updated_at, revision, correlation_id };
    await putRecord(this.store, serviceKeys.pipeline(config.id), { ...facts, ...this.keyring.encrypt(config) });
    if (config.schedule ?? earlier?.config.schedule) await this.setSchedule(config.id, config.schedule);
    if (config.freshness !== undefined && !isSame) this.onFreshness?.();
    return { ...facts, config };
  }

  async remove(id: string, actor: Actor): Promise<void> {
    if (await isAudited(this.store, id, (await this.getIfSound(id))?.config))
      await recordAct(this.store, actor, { action: "unconfigure", pipeline: id });
    await this.store.remove(serviceKeys.pipeline(id));
    await this.setSchedule(id, undefined);
  }

  async setSchedule(id: string, schedule: Schedule | undefined): Promise<void> {
    const key = serviceKeys.schedule(id);
    if (!schedule) return this.store.remove(key);
    if (digest([(await getRecord<StoredSchedule>(this.store, key))?.schedule]) === digest([schedule])) return;
    await putRecord(this.store, key, { schedule, since: new Date().toISOString() } satisfies StoredSchedule);
    this.onSchedule?.();
  }
}
