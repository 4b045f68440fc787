import { digest } from "../schema/digest.js";
import type { Problem } from "../schema/problem.js";
import { keys } from "./keys.js";
import { getRecord, putRecord } from "./records.js";
import type { ObjectStore } from "./store.js";

/** How far a target has come. An older one is still true, and only repeats events. */
export interface TargetPosition {
  target: string;
  /** The log entry to go on at, and how many of its records are done. */
  entry: number;
  offset: number;
  /** How many of all the records that the pipeline has written lie before that place. */
  passed: number;
  sent: number;
  rejected: number;
  /** Tries that failed, and were or will be repeated. */
  failures: number;
  /** Set while it is failing. */
  failure?: string;
  last_rejected: Problem[];
  /** It is not in the config. It goes on from here if it comes back. */
  is_removed?: boolean;
}

export async function targetPositions(store: ObjectStore, id: string): Promise<TargetPosition[]> {
  const positions = [];
  for (const name of await store.names(keys.targets(id), "", Infinity))
    positions.push(await getRecord<TargetPosition>(store, keys.targets(id) + name));
  return positions.filter((position) => position !== undefined).sort((a, b) => (a.target < b.target ? -1 : 1));
}

export function savePosition(store: ObjectStore, id: string, position: TargetPosition): Promise<void> {
  return putRecord(store, `${keys.targets(id)}${digest(position.target)}.json`, position);
}
