import type { Seal } from "../lib/seal.js";
import { keys } from "./keys.js";
import { getRecord, putRecord } from "./records.js";
import type { ObjectStore } from "./stores/store.js";

/** The values of a record that fill a request's placeholders, each as JSON, by the placeholder's name. */
export type RequestValues = Record<string, string>;

/** What a pipeline's runs have observed about the health of its `enrich` service. No record depends on this state. */
export interface EnrichHealth {
  /** The latest calls that succeeded. */
  probes: RequestValues[];
  /** Calls that have failed since the service last answered. */
  failures: number;
  /** When records began to be held back because the service was failing. */
  heldSince?: string;
}

export interface HealthStore {
  load(): Promise<EnrichHealth | undefined>;
  save(health: EnrichHealth): Promise<void>;
}

/**
 * The health record is encrypted, since its probes hold values that `fields` may leave out of the output. It can be
 * decrypted only while the `enrich` request is unchanged.
 */
export function healthStore(store: ObjectStore, pipeline: string, seal: Seal): HealthStore {
  const key = keys.enrichHealth(pipeline);
  return {
    async load() {
      const record = await getRecord<{ sealed: string }>(store, key);
      const text = record && seal.decrypt(record.sealed);
      return text === undefined ? undefined : (JSON.parse(text) as EnrichHealth);
    },
    save: (health) => putRecord(store, key, { sealed: seal.encrypt(JSON.stringify(health)) }),
  };
}
