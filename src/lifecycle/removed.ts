import type { Advance, SourceRecord } from "../schema/stored/log.js";
import { type CommitLog, entriesBetween } from "../storage/log/commit-log.js";
import { commitOfStreamKey } from "../storage/keys.js";

// What a rebuild or a back-fill must leave out, so that removed and expired data does not return.

/**
 * Whether this version of a source file has lost output to a removal or to retention. It is never converted again, and
 * what is left of its output stays as it is. `Harvest` sees to that; a file that is gone from its source is then no loss.
 */
export function isTakenOut(source: SourceRecord): boolean {
  return source.deleted === true;
}

/** A stream's data file that was removed or has expired. */
export interface TakenOutBatch {
  /** The commit that added it. */
  commit: number;
  reason: "removed" | "expired";
  records: number;
  /** The stream's position before that commit. Undefined if it had none, and for a rebuild's file. */
  before?: Advance["position"];
  /** The position after it. It equals `before` for a file that moved none, such as a retry's. */
  after?: Advance["position"];
}

/** Whether a stream has ever lost a data file to a removal or to retention. It takes no request. */
export function hasTakenOutBatches({ state }: CommitLog): boolean {
  return state.facts.lost_batches === true;
}

/** A stream's removed and expired data files, in commit order. If there are any, this reads the whole log. */
export async function takenOutBatches(log: CommitLog): Promise<TakenOutBatch[]> {
  if (!hasTakenOutBatches(log)) return [];
  const { store, id, state } = log;
  const added = new Map<string, Omit<TakenOutBatch, "reason">>();
  const taken: TakenOutBatch[] = [];
  let position: Advance["position"] | undefined;
  for await (const entry of entriesBetween(store, id, (state.facts.purged?.entry ?? 0) + 1, state.head)) {
    if (entry.idle) position = { ...position, ...entry.idle.position };
    if (entry.type !== "commit") continue;
    const before = position;
    if (entry.advance) position = { ...position, ...entry.advance.position };
    const changes = entry.changes.filter(({ feed }) => feed);
    // A rebuild's files reach back to the start of the range.
    const isRebuild = changes.some(({ reason }) => reason === "rebuilt");
    for (const { files, replaces, reason } of changes) {
      const originals = new Map<number, Omit<TakenOutBatch, "reason">>();
      for (const key of replaces) {
        const batch = added.get(key);
        if (batch && (reason === "removed" || reason === "expired")) taken.push({ ...batch, reason });
        if (batch) originals.set(batch.commit, batch);
        added.delete(key);
      }
      for (const { key, records } of files) {
        const commit = commitOfStreamKey(key);
        // A file that is rewritten keeps the positions of its original.
        const positions = originals.get(commit) ?? { before: isRebuild ? undefined : before, after: position };
        added.set(key, { ...positions, commit, records });
      }
    }
  }
  return taken.sort((a, b) => a.commit - b.commit);
}
