import { digest } from "../../lib/digest.js";
import type { Problem } from "../../lib/problem.js";
import { keys } from "../keys.js";
import { getRecord, putRecord } from "../records.js";
import type { ObjectStore } from "../stores/store.js";

/** How far delivery to a target has got. A stale position is safe: it only causes events to be sent again. */
export interface TargetPosition {
  target: string;
  /** The log entry to resume at, and how many of its records are done. */
  entry: number;
  offset: number;
  /** Within files that are sent in the order of their lineage: the `sequence` of the last record that is done. */
  sequence?: number;
  /** How many of the pipeline's written records come before `entry` and `offset`. */
  passed: number;
  sent: number;
  rejected: number;
  /** Tries that failed, and were or will be repeated. */
  failures: number;
  /** The error, while delivery to the target is failing. */
  failure?: string;
  last_rejected: Problem[];
  /** The target is no longer in the config. If it is added again, delivery resumes from this position. */
  is_removed?: boolean;
}

export async function targetPositions(store: ObjectStore, id: string): Promise<TargetPosition[]> {
  const positions = [];
  for (const name of await store.names(keys.targets(id), "", Infinity))
    positions.push(await getRecord<TargetPosition>(store, keys.targets(id) + name));
  return positions.filter((position) => position !== undefined);
}

export function savePosition(store: ObjectStore, id: string, position: TargetPosition): Promise<void> {
  return putRecord(store, `${keys.targets(id)}${digest(position.target)}.json`, position);
}
