import pLimit from "p-limit";
import type { Session } from "../run/session.js";
import type { Engine } from "../run/stage-source.js";
import type { Config } from "../schema/config/config.js";
import { type Cluster, openCluster } from "./cluster.js";
import { lendErasures } from "./lent-erasures.js";
import { noCluster, noS3Store } from "./missing-settings.js";
import type { Circumstances, TaskReport, Work } from "./orders.js";

/** More tasks than slots are handed over, so that no slot waits for the run, and a cluster that scales sees a backlog. */
const TASKS_A_SLOT = 4;
const DEFAULT_SLOTS = 4;

type Connection = NonNullable<Session["cluster"]> & Partial<Pick<Cluster, "close">>;

/** Hands a run's tasks to the cluster, a bounded number at a time. It connects when it is first needed. */
export class Dispatcher {
  private readonly limit = pLimit(TASKS_A_SLOT);
  private readonly closed = new AbortController();
  private readonly signal: AbortSignal;
  private cluster?: Connection;
  private circumstances?: Promise<Circumstances>;

  constructor(private readonly engine: Engine) {
    this.signal = AbortSignal.any([engine.session.signal, this.closed.signal]);
  }

  /** `onlyCounts` is asked when the task leaves the queue. */
  run(work: Work, given?: AbortSignal, onlyCounts?: () => Circumstances["onlyCounts"]): Promise<TaskReport> {
    const signal = given ? AbortSignal.any([given, this.signal]) : this.signal;
    return this.limit(async () => {
      signal.throwIfAborted();
      if (this.limit.pendingCount > 0) void this.slots();
      const cluster = this.connect();
      const circumstances = await (this.circumstances ??= this.describeRun());
      return (await cluster.run({ ...work, ...circumstances, onlyCounts: onlyCounts?.() }, signal)) as TaskReport;
    });
  }

  async close(): Promise<void> {
    this.closed.abort();
    if (!this.engine.session.cluster) await this.cluster?.close?.();
  }

  /** Throws if a setting is missing. */
  check(): void {
    const { settings, cluster } = this.engine.session;
    if (cluster) return;
    if (!settings.spark) throw noCluster();
    if ("folder" in settings.store) throw noS3Store();
  }

  private connect(): Connection {
    const { settings, store, writer, cluster } = this.engine.session;
    this.check();
    return (this.cluster ??=
      cluster ??
      openCluster({
        spark: settings.spark!,
        storeSettings: settings.store,
        store,
        prefix: `${writer.newStagingKey()}/`,
      }));
  }

  /** About how many tasks the cluster runs at once. The bound on tasks follows it. */
  async slots(): Promise<number> {
    let slots = DEFAULT_SLOTS;
    try {
      slots = (await this.connect().slots()) ?? slots;
    } catch {
      // If the cluster cannot be reached, each file's tasks say so.
    }
    this.limit.concurrency = slots * TASKS_A_SLOT;
    return slots;
  }

  private async describeRun(): Promise<Circumstances> {
    const { config, session } = this.engine;
    const { threads, ...tuning } = session.tuning;
    return {
      config: keysOfConversion(config),
      isTenants: session.settings.trust !== undefined,
      tuning,
      staging: session.writer.newStagingKey(),
      erasures: session.erasures && (await lendErasures(session, session.erasures)),
    };
  }
}

/** The other keys, such as `publish`, may hold credentials. */
function keysOfConversion(config: Config): Config {
  const { id, source, explode, filter, transform, fields, contract, max_rejects, output } = config;
  return { id, source, explode, filter, transform, fields, contract, max_rejects, output };
}
