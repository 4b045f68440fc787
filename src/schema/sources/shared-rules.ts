import { Type } from "@sinclair/typebox";
import { millisecondsOf, startTimeOf, UNIT_MS } from "../../lib/units.js";
import { duration, moment, oneOf } from "../config/building-blocks.js";
import type { Schedule } from "../config/cron.js";
import type { Fault, KeyPath } from "../config/fault.js";

// The rules of keys that several sources have.

export const DEFAULT_INTERVAL = "1m";
const MIN_INTERVAL_MS = 10;

/** The keys of a source of files that can be polled. */
export const lookingKeys = {
  mode: Type.Optional(oneOf(["once", "polling"], { description: "Whether to keep looking.", default: "once" })),
  interval: Type.Optional(duration("The time from one look to the next.", DEFAULT_INTERVAL)),
  end_date: Type.Optional(moment("When polling ends: a time with its zone, or the last day, in UTC. Default: never.")),
};

export function* pollingFaults(
  source: { mode?: "once" | "polling"; interval?: string; end_date?: string },
  schedule: Schedule | undefined,
): Generator<Fault> {
  const { mode, interval } = source;
  for (const key of ["interval", "end_date"] as const) {
    if (source[key] && mode !== "polling")
      yield { at: ["source", key], message: "has no effect without polling", hint: 'Set source.mode to "polling".' };
  }
  if (interval && millisecondsOf(interval) < MIN_INTERVAL_MS) {
    yield { at: ["source", "interval"], message: "is too short", hint: `Give at least ${MIN_INTERVAL_MS}ms.` };
  }
  if (schedule && mode === "polling")
    yield { at: ["schedule"], message: "contradicts polling", hint: "Keep one of the two." };
}

export function* momentFaults<Key extends string>(source: Partial<Record<Key, string>>, keys: Key[]): Generator<Fault> {
  for (const key of keys) {
    if (source[key] === undefined || !Number.isNaN(startTimeOf(source[key]))) continue;
    yield { at: ["source", key], message: "is not a real date", hint: "Write it as in 2027-01-31T18:00:00Z." };
  }
}

export function* tlsFaults(tls: { cert?: string; key?: string } | undefined, at: KeyPath): Generator<Fault> {
  if (tls && !tls.cert !== !tls.key) yield { at, message: "has only one of cert and key", hint: "Give both." };
}

export function* timeoutFaults(timeout: string | undefined, at: KeyPath): Generator<Fault> {
  if (timeout && !(millisecondsOf(timeout) > 0 && millisecondsOf(timeout) <= UNIT_MS.d))
    yield { at, message: "is out of range", hint: "Give 1ms to 1d." };
}
