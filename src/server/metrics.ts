import pMap from "p-map";
import { collectDefaultMetrics, Counter, Gauge, Registry } from "prom-client";
import type { JobBroker } from "../clients/job-broker.js";
import { healthOf } from "../inspect/health.js";
import type { LiveSummary } from "../inspect/status.js";
import { HEALTH_STATES } from "../schema/stored/health.js";
import { type Caller, mayUse } from "./auth.js";
import type { OpenJob } from "./jobs/job.js";
import { evidenceOf } from "./pipeline-health.js";
import type { Platform } from "./platform.js";
import type { Summaries } from "./summaries.js";

/** A run reports progress every two seconds, so a lag figure older than this belongs to a run that has ended. */
const LAG_LIFE_MS = 60_000;

/** Figures come from the store, so every server gives the same ones, and a restart resets none. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  private readonly process = new Registry();
  private readonly lags = new Map<string, { at: number; lag: Record<string, number> }>();

  constructor(
    private readonly platform: Platform,
    private readonly summaries: Summaries,
    private readonly link?: JobBroker,
  ) {
    collectDefaultMetrics({ register: this.process });
    platform.events.listen(({ type, data }) => {
      if (type === "run.progress" && data.lag) this.lags.set(data.pipeline, { at: Date.now(), lag: data.lag });
    });
  }

  async textFor(caller: Caller): Promise<string> {
    const registry = new Registry();
    const jobs = await this.platform.queue.list();
    await Promise.all([this.addPipelines(registry, caller, jobs), this.addQueue(registry, caller, jobs)]);
    return (caller.pipelines ? registry : Registry.merge([registry, this.process])).metrics();
  }

  private async addPipelines(registry: Registry, caller: Caller, jobs: OpenJob[]): Promise<void> {
    const metric = (
      name: string,
      help: string,
      ...labels: string[]
    ): ConstructorParameters<typeof Gauge>[0] & { collect?: undefined } => ({
      name: `harvester_${name}`,
      help,
      labelNames: ["pipeline", ...labels],
      registers: [registry],
    });
    const records = new Counter(metric("records_total", "Records committed, by outcome.", "outcome"));
    const bytes = new Counter(metric("bytes_total", "Bytes of the data files committed."));
    const rejects = new Gauge(metric("rejects", "Rejects that are open."));
    const success = new Gauge(metric("last_success_timestamp_seconds", "When a run or poll last had no fault."));
    const lastRecord = new Gauge(metric("last_record_timestamp_seconds", "When a new record was last stored."));
    const sourceFailures = new Counter(metric("source_failures_total", "Polls, runs and files that have failed."));
    const health = new Gauge(metric("health", "1 for the pipeline's state of health, and 0 for the others.", "state"));
    const backlog = new Gauge(metric("feedback_backlog", "Log entries that RabbitMQ has not been told of."));
    const lag = new Gauge(metric("kafka_lag", "Offsets that a running pipeline has yet to read.", "partition"));
    const events = new Counter(metric("events_total", "Events, by target and outcome.", "target", "outcome"));
    const failures = new Counter(metric("target_failures_total", "Tries to send that failed.", "target"));
    const waiting = new Gauge(metric("target_backlog", "Events that a target has yet to get.", "target"));
    const hasFeedbackJob = new Set(jobs.filter(({ kind }) => kind === "feedback").map(({ pipeline }) => pipeline));
    const add = async ([pipeline, status]: [string, LiveSummary]): Promise<void> => {
      const { lifetime, signs } = status;
      for (const outcome of ["written", "rejected", "skipped"] as const)
        records.inc({ pipeline, outcome }, lifetime[outcome]);
      bytes.inc({ pipeline }, lifetime.bytes);
      rejects.set({ pipeline }, status.totals.rejects);
      if (status.last_success_at) success.set({ pipeline }, Date.parse(status.last_success_at) / 1000);
      if (signs.last_record_at) lastRecord.set({ pipeline }, Date.parse(signs.last_record_at) / 1000);
      sourceFailures.inc({ pipeline }, signs.source_failures);
      if (this.link)
        backlog.set({ pipeline }, await this.summaries.backlogOf(pipeline, status, hasFeedbackJob.has(pipeline)));
      for (const { target, ...counts } of status.targets) {
        for (const outcome of ["sent", "rejected"] as const) events.inc({ pipeline, target, outcome }, counts[outcome]);
        failures.inc({ pipeline, target }, counts.failures);
        waiting.set({ pipeline, target }, counts.backlog);
      }
      const latest = this.lags.get(pipeline);
      if (status.state !== "running" || !latest || Date.now() - latest.at > LAG_LIFE_MS) return;
      for (const [partition, offsets] of Object.entries(latest.lag)) lag.set({ pipeline, partition }, Number(offsets));
    };
    const [overview, configs] = await Promise.all([this.summaries.overview(jobs), this.platform.pipelines.list()]);
    const ids = overview.ids.filter((id) => mayUse(caller, id));
    const unreadable = new Set<string>();
    // One damaged log must not hide the others.
    const found = await overview.summariesOf(ids, (pipeline) => {
      unreadable.add(pipeline);
      this.platform.log.warn({ pipeline }, "metrics.unreadable");
    });
    await pMap(found, add, { concurrency: 8 });
    const addHealth = async (pipeline: string): Promise<void> => {
      const stored = await configs.get(pipeline)?.();
      const now = healthOf(evidenceOf(stored, found.get(pipeline), await overview.unclaimedFailureOf(pipeline)));
      for (const state of HEALTH_STATES) health.set({ pipeline, state }, Number(state === now.state));
    };
    const configured = [...configs.keys()].filter((id) => mayUse(caller, id) && !unreadable.has(id));
    await pMap(new Set([...found.keys(), ...configured]), addHealth, { concurrency: 8 });
  }

  private async addQueue(registry: Registry, caller: Caller, open: OpenJob[]): Promise<void> {
    const gauge = (name: string, help: string): Gauge =>
      new Gauge({ name: `harvester_${name}`, help, registers: [registry] });
    const jobs = open.filter(({ pipeline, kind }) => kind !== "feedback" && mayUse(caller, pipeline));
    const waiting = jobs.filter(({ take }) => !take || take.isReleased);
    const unrecorded = caller.pipelines ? 0 : ((await this.link?.depth()) ?? 0);
    gauge("queue_depth", "Jobs that wait for a worker, in RabbitMQ or in the store.").set(waiting.length + unrecorded);
    gauge("jobs_running", "Jobs that a worker holds.").set(jobs.length - waiting.length);
    if (this.link) {
      gauge("rabbitmq_up", "Whether this server is connected to RabbitMQ.").set(Number(this.link.isConnected));
      gauge("rabbitmq_blocked", "Whether RabbitMQ has blocked this server for lack of memory or disk.").set(
        Number(this.link.isBlocked),
      );
    }
  }
}
