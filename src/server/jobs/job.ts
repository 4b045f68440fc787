import { hash } from "node:crypto";
import type { Problem } from "../../lib/problem.js";
import type { ReplayRequest } from "../../publish/replay.js";
import { type Config, isEndless } from "../../schema/config/config.js";

export const MAX_PRIORITY = 9;
/** The most that an AMQP property holds. */
export const MAX_CORRELATION_BYTES = 255;

/**
 * `endless` is the run of a polling or Kafka pipeline. `documents` carries out stored deletes and retries. `refusal`
 * reports a malformed job. `feedback` sends the events that a finished job could not.
 */
export type JobKind = "run" | "endless" | "retry" | "documents" | "sample" | "replay" | "refusal" | "feedback";

/** The permanent record of a job. */
export interface Job {
  run_id: string;
  pipeline: string;
  kind: JobKind;
  priority: number;
  submitted_at: string;
  correlation_id?: string;
  /** The SHA-256 of the records that were pushed with the job. */
  sha256?: string;
}

/** A job's payload. It is stored encrypted, and deleted when the job is closed. */
export interface Order {
  config?: Config;
  /** The one upload to harvest. */
  only?: string;
  /** How many records a sample shows. */
  limit?: number;
  replay?: ReplayRequest;
  problems?: Problem[];
}

/** A job lease. It only avoids duplicate work: the pipeline's commit log is what keeps a job from running twice. */
export interface JobLease {
  number: number;
  worker: string;
  at: string;
  /** How many workers in a row have died while holding the job. */
  crashes: number;
  /** The job was cancelled before any worker started it. */
  isWithdrawn?: boolean;
  isReleased?: boolean;
}

export interface OpenJob extends Omit<Job, "correlation_id"> {
  isCancelled: boolean;
  take?: JobLease;
}

export function claimsPipeline(kind: JobKind): boolean {
  return ["run", "endless", "retry", "documents"].includes(kind);
}

export function runKindOf(config: Config): JobKind {
  return isEndless(config) ? "endless" : "run";
}

/** A deterministic UUID, so that a job which is submitted twice, by any process, is one job. */
export function runIdOf(...identity: (string | number)[]): string {
  const hex = hash("sha256", JSON.stringify(identity));
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-8$3-8$4-$5");
}
