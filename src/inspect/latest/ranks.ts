import { posix } from "node:path";
import type { OriginalRanges } from "../../outputs/originals.js";
import type { HarvestedFile } from "../../schema/stored/log.js";
import type { CommitLog } from "../../storage/log/commit-log.js";

/** Where the records of one original file stand among all. */
export interface Rank {
  /** Compared in turn. It is equal for the files of one batch or source file. */
  batch: [lane: number, commit: number, change: number];
  /** Its partition. Without lineage, nothing orders a batch's records across partitions. */
  folder: string;
  hasLineage: boolean;
}

const LANES = { backfill: 0, retry: 1, live: 2 };

export function compareBatches({ batch: a }: Rank, { batch: b }: Rank): number {
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
}

/** Gives the order that `sequence` has, also to files without lineage. */
export class Ranker {
  /** For the commit that was looked up last: the place of each file's change in it, by the file's key. */
  private changes?: { commit: number; places: Map<string, number> };
  private readonly sharedCommits = new Set<number>();

  constructor(
    private readonly log: CommitLog,
    files: HarvestedFile[],
  ) {
    if (log.state.sources.index.values().next().done) return;
    for (const [i, { commit }] of files.entries()) if (files[i - 1]?.commit === commit) this.sharedCommits.add(commit);
  }

  async rankOf(file: HarvestedFile, { commit, key }: OriginalRanges): Promise<Rank> {
    const hasLineage = file.bare_sha256 !== undefined;
    const change = !hasLineage && this.sharedCommits.has(commit) ? await this.placeOf(commit, key) : 0;
    // A later back-fill reads older records.
    const age = file.added_by === "backfill" ? -commit : commit;
    return { batch: [LANES[file.added_by ?? "live"], age, change], folder: posix.dirname(key), hasLineage };
  }

  private async placeOf(commit: number, key: string): Promise<number> {
    if (this.changes?.commit !== commit) {
      const entry = await this.log.entry(commit);
      const changes = entry.type === "commit" ? entry.changes : [];
      const places = changes.flatMap(({ files }, place) => files.map((file) => [file.key, place] as const));
      this.changes = { commit, places: new Map(places) };
    }
    return this.changes.places.get(key)!;
  }
}
