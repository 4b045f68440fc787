import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import { hasSessionEnded, SparkConnection, SparkError } from "../clients/spark-connect.js";
import type { SparkSettings, StoreSettings } from "../schema/settings/settings.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { shipEngine, type ShippedEngine } from "./cluster-shipping.js";
import { FAILURE_PREFIX, fromLine, type TaskInput, toLine } from "./cluster-wire.js";
import { noS3Store } from "./missing-settings.js";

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

/** Waiting tasks keep each core busy, and make a cluster with dynamic allocation grow. Each costs the driver a thread. */
const QUERIES_A_SLOT = 2;
const MIN_QUERIES = 8;
const SLOTS_MAX_AGE_MS = 10_000;
const FAILED_TASK_HINT =
  "Executors need the store and Node, and `harvester doctor` tries both. Set HARVESTER_SPARK_MINIO_URL if they see the store at another address, or HARVESTER_SPARK_NODE to the path of their Node.";

/** Connects at the first use. */
export function openCluster(options: ClusterOptions): Cluster {
  return new SparkCluster(options);
}

/**
 * Each order is a query with one task. So its report arrives when it ends, Spark picks the attempt that counts, and a
 * failure or a cancel touches no other order.
 */
class SparkCluster implements Cluster {
  private readonly spark: SparkConnection;
  private readonly executorsStore: TaskInput["store"];
  private readonly limit = pLimit(MIN_QUERIES);
  private readonly closer = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  private engine?: Promise<ShippedEngine>;
  private counted?: { slots: Promise<number | undefined>; at: number };

  constructor(private readonly options: ClusterOptions) {
    const { spark, storeSettings } = options;
    if ("folder" in storeSettings) throw noS3Store();
    const { bucket, prefix, server } = storeSettings;
    this.executorsStore = { bucket, prefix, server: { ...server, url: spark.minioUrl ?? server.url.href } };
    this.spark = new SparkConnection(spark);
    setMaxListeners(0, this.closer.signal);
  }

  run(order: unknown, signal?: AbortSignal): Promise<unknown> {
    const stopped = AbortSignal.any(signal ? [signal, this.closer.signal] : [this.closer.signal]);
    const report = this.limit(() => this.runNow(order, stopped));
    const forget = (): boolean => this.running.delete(report);
    this.running.add(report);
    report.then(forget, forget);
    return report;
  }

  slots(): Promise<number | undefined> {
    if (!this.counted || Date.now() - this.counted.at > SLOTS_MAX_AGE_MS)
      this.counted = { slots: this.countSlots(), at: Date.now() };
    return this.counted.slots;
  }

  async close(): Promise<void> {
    this.closer.abort();
    await Promise.allSettled(this.running);
    await this.spark.close();
  }

  /** Queries in the session that has the engine. If that has ended while the run did other work, it ships again. */
  private async inSession<T>(query: (engine: ShippedEngine) => Promise<T>): Promise<T> {
    const ship = (): Promise<ShippedEngine> => shipEngine(this.spark, this.options.spark.node, this.closer.signal);
    const engine = (this.engine ??= ship());
    try {
      return await query(await engine);
    } catch (error) {
      if (!hasSessionEnded(error)) throw error;
      if (this.engine === engine) this.engine = ship();
      return query(await this.engine);
    }
  }

  /** The plan of a range has as many splits as the cluster has cores, and asking for it runs no job. */
  private async countSlots(): Promise<number | undefined> {
    const [plan = ""] = await this.inSession(() =>
      this.spark.query("EXPLAIN SELECT id FROM range(1)", undefined, this.closer.signal),
    );
    const slots = Number(/splits=(\d+)/.exec(plan)?.[1]) || undefined;
    this.limit.concurrency = Math.max(MIN_QUERIES, QUERIES_A_SLOT * (slots ?? 0));
    return slots;
  }

  private async runNow(order: unknown, signal: AbortSignal): Promise<unknown> {
    signal.throwIfAborted();
    const { store, prefix } = this.options;
    // It only tunes the number of queries. A fault of the cluster shows in the task's own query.
    this.slots().catch(() => undefined);

    const id = randomUUID().replaceAll("-", "");
    const marker = `${prefix}task-${id}`;
    const input = { table: `task_${id}`, value: toLine({ store: this.executorsStore, marker, order }) };
    await store.put(marker, [Buffer.alloc(0)]);
    try {
      const [report] = await this.inSession((engine) =>
        engine((command) => this.spark.query(transform(command, input.table), input, signal)),
      );
      if (!report) throw new SparkError("a task on Spark ended without a report", FAILED_TASK_HINT);
      return fromLine(report);
    } catch (error) {
      throw withTasksReason(error);
    } finally {
      // This stops any attempt that still runs. A marker that stays is swept with the other staged objects.
      await store.remove(marker).catch(() => undefined);
    }
  }
}

function transform(command: string, table: string): string {
  const literal = `'${command.replaceAll(/['\\]/g, "\\$&")}'`;
  return `SELECT TRANSFORM(value) USING ${literal} AS (report STRING) FROM ${table}`;
}

/** Spark wraps a task's standard error in its own account of the attempts. */
function withTasksReason(error: unknown): unknown {
  if (!(error instanceof SparkError)) return error;
  // Without the prefix, Node itself has failed, for instance for want of memory.
  const crash = /Subprocess exited with status.*/s.exec(error.details)?.[0].replaceAll(/\s+/g, " ").slice(0, 1000);
  const reason = error.details.split(FAILURE_PREFIX)[1]?.split("\n")[0] ?? crash;
  return reason ? new SparkError(`a task on Spark failed at each attempt: ${reason}`, FAILED_TASK_HINT) : error;
}
