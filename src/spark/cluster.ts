import type { SparkSettings, StoreSettings } from "../schema/settings/settings.js";
import type { ObjectStore } from "../storage/stores/store.js";

/** Where tasks run. Orders and reports are plain JSON data. */
export interface Cluster {
  /** Runs one order on an executor, and gives the report of the one attempt that counts. Any number of calls may wait. */
  run(order: unknown, signal?: AbortSignal): Promise<unknown>;
  /** About how many tasks the cluster runs at once, if known. */
  slots(): Promise<number | undefined>;
  /** Cancels the tasks that have not finished. */
  close(): Promise<void>;
}

/** What `openCluster` takes. */
export interface ClusterOptions {
  spark: SparkSettings;
  storeSettings: StoreSettings;
  store: ObjectStore;
  /** A staging prefix that ends in `/`. Each task has an empty object there while it runs, and stops if that is removed. */
  prefix: string;
}
