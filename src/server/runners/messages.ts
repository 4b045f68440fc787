import { HarvesterError, messageOf, StoreError } from "../../lib/problem.js";
import { ConfigError } from "../../schema/config/validate.js";

/** A cancelled job ends with a receipt. A suspended one stays open, for this or another worker to resume. */
export type StopReason = "cancel" | "suspend";

export type ToRunner =
  | { type: "start"; id: number; name: string; input: unknown; stop?: StopReason }
  | { type: "stop"; id: number; reason: StopReason }
  | { type: "leave" };

/** What a task tells while it runs. An event is JSON text, so that its numbers keep their digits. */
export type TaskNews =
  { type: "started" } | { type: "event"; json: string; isFileReady: boolean } | { type: "waiting"; isWaiting: boolean };

export type FromRunner =
  | { type: "pulse"; memoryBytes: number }
  | { type: "news"; id: number; news: TaskNews }
  | { type: "done"; id: number; memoryBytes: number; output?: unknown; error?: PackedError };

/** A runner sends a pulse when it is ready, and then this often. A blocked event loop sends none. */
export const PULSE_MS = 1000;

/** What the watchdog writes to standard output before it kills its runner for passing the cap. */
export const OVER_CAP = "over the memory cap";

/** An error as plain data, with what decides its HTTP status. */
export interface PackedError {
  message: string;
  code?: string;
  hint?: string;
  isOfStore?: boolean;
  problems?: ConfigError["problems"];
}

export function packError(error: unknown): PackedError {
  if (!(error instanceof HarvesterError)) return { message: messageOf(error) };
  const { code, message, hint } = error;
  const problems = error instanceof ConfigError ? error.problems : undefined;
  return { code, message, hint, problems, isOfStore: error instanceof StoreError };
}

export function unpackError({ code, message, hint = "", isOfStore, problems }: PackedError): Error {
  if (problems) return new ConfigError(problems);
  if (code === undefined) return new Error(message);
  return isOfStore ? new StoreError(code, message, hint) : new HarvesterError(code, message, hint);
}

export interface WatchdogData {
  capBytes: number;
  parent: number;
  /** One shared number: the bytes in use at the last look. */
  memory: Float64Array;
}
