import { recordsLeftOf } from "../schema/stored/counts.js";
import type { Advance, SourceRecord } from "../schema/stored/log.js";
import type { ReadRange } from "../schema/stored/read-range.js";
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

/** How far a stream had been read. */
export interface Reach {
  position?: Advance["position"];
  range?: ReadRange;
}

/** The commit that read some records from their source. */
export interface Reading {
  commit: number;
  by: "run" | "backfill" | "rebuild";
  before: Reach;
  after: Reach;
}

/** A data file, as its own commit stored it, whose records a stream has, or has lost to a removal or to retention. */
export interface StreamBatch {
  /** The commit that added it. */
  commit: number;
  records: number;
  /** For a retry's file, those of the rejects that it was made from. */
  readings: Reading[];
  /** Absent if it is still stored. */
  reason?: "removed" | "expired";
  /** The commit that took it out. */
  takenAt?: number;
  /** Set for a removed file if rejects that were read with its records are still open. */
  hasOpenRejects?: boolean;
}

/** Whether a stream has ever lost a data file to a removal or to retention. It takes no request. */
export function hasTakenOutBatches({ state }: CommitLog): boolean {
  return state.facts.lost_batches === true;
}

/** A stream's data files in commit order, from the whole log. Empty, at no cost, unless some were taken out. */
export async function batchHistory(log: CommitLog): Promise<StreamBatch[]> {
  if (!hasTakenOutBatches(log)) return [];
  const { store, id, state, cover } = log;
  /** By a stored file's key, its originals. */
  const stored = new Map<string, (StreamBatch & { key: string })[]>();
  const taken: StreamBatch[] = [];
  const rejectKeys = new Set<string>();
  /** By the commit that added files or rejects. */
  const readingsOf = new Map<number, Reading[]>();
  let reach: Reach = {};
  let number = state.facts.purged?.entry ?? 0;
  for await (const entry of entriesBetween(store, id, number + 1, state.head)) {
    number++;
    if (entry.idle) reach = { ...reach, position: { ...reach.position, ...cover.unseal(entry.idle.position) } };
    if (entry.type !== "commit") continue;
    const before = reach;
    reach = {
      position: { ...reach.position, ...cover.unseal(entry.advance?.position) },
      range: cover.unseal(entry.facts?.range) ?? reach.range,
    };
    const changes = entry.changes.filter(({ feed }) => feed);
    const isRebuild = changes.some(({ reason }) => reason === "rebuilt");
    const by = isRebuild ? "rebuild" : entry.advance ? "run" : "backfill";
    const isRead = entry.advance !== undefined || Boolean(entry.facts?.range);
    // A commit that has read nothing, such as a retry's, makes its files from those that it replaces.
    const sources = isRead ? [] : changes.flatMap(({ replaces }) => replaces.map(commitOfStreamKey));
    const inherited = [...new Set(sources)].flatMap((commit) => readingsOf.get(commit) ?? []);
    const own: Reading = { commit: number, by: isRead ? by : "rebuild", before, after: reach };
    readingsOf.set(number, inherited.length > 0 ? [...new Set(inherited)] : [own]);
    for (const { files, rejects, replaces, reason, originals = {} } of changes) {
      const kept = new Set(Object.values(originals).flatMap((some) => some.map(({ key }) => key)));
      for (const key of replaces) {
        const lost = stored.get(key)?.filter((batch) => !kept.has(batch.key)) ?? [];
        if (reason === "removed" || reason === "expired")
          for (const batch of lost) taken.push({ ...batch, reason, takenAt: number });
        stored.delete(key);
        rejectKeys.delete(key);
      }
      for (const { key } of rejects) rejectKeys.add(key);
      const batchOf = (key: string, records: number): StreamBatch & { key: string } => {
        const commit = commitOfStreamKey(key);
        return { key, commit, records, readings: readingsOf.get(commit) ?? [own] };
      };
      for (const { key, records } of files)
        stored.set(key, originals[key]?.map((one) => batchOf(one.key, recordsLeftOf(one))) ?? [batchOf(key, records)]);
    }
  }
  const withRejects = new Set([...rejectKeys].flatMap((key) => readingsOf.get(commitOfStreamKey(key)) ?? []));
  for (const batch of taken)
    if (batch.reason === "removed" && batch.readings.some((one) => withRejects.has(one))) batch.hasOpenRejects = true;
  return [...taken, ...[...stored.values()].flat()].sort((a, b) => a.commit - b.commit);
}
