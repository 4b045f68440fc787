import { LineBuckets } from "../../lib/line-buckets.js";
import { HarvesterError } from "../../lib/problem.js";
import { compareBatches, type Rank } from "./ranks.js";

/** One bucket's keys are in memory at a time. */
const BUCKETS = 512;

export interface Entry {
  /** Of the record among all that are read, from 0. */
  index: number;
  /** Its original's place in the list of ranks. */
  rank: number;
  /** Orders it within its batch. */
  place: number;
  /** Whether it outranks the earlier entries of its key. If not, it can only lose. */
  competes: boolean;
}

/** The entry that ranks highest among those of a key so far. */
interface Leader extends Entry {
  /** A folder that holds another entry which may be the later one. */
  rival?: string;
}

/** Finds the records that a later one of their key outranks, in memory that does not grow with the records' size. */
export class Contest {
  readonly ranks: Rank[] = [];
  private readonly buckets = new LineBuckets();

  add(key: string, { index, rank, place, competes }: Entry): void {
    this.buckets.add(hashOf(key) % BUCKETS, [Number(competes), index, rank, place, key].join());
  }

  spillIfFull(): Promise<void> {
    return this.buckets.spillIfFull();
  }

  async eachLoser(onLoser: (index: number) => void): Promise<void> {
    for (const bucket of this.buckets.numbers) {
      const leaders = new Map<string, Leader>();
      let hasOthers = false;
      await this.eachEntry(bucket, (key, entry) => {
        const leader = leaders.get(key);
        if (!entry.competes) hasOthers = true;
        else if (!leader) leaders.set(key, entry);
        else leaders.set(key, this.winnerOf(leader, entry, onLoser));
      });
      for (const leader of leaders.values()) this.requireOrder(leader);
      if (!hasOthers || leaders.size === 0) continue;
      await this.eachEntry(bucket, (key, entry) => {
        const leader = entry.competes ? undefined : leaders.get(key);
        if (leader) this.requireOrder(this.winnerOf(leader, entry, onLoser));
      });
    }
  }

  close(): Promise<void> {
    return this.buckets.close();
  }

  private async eachEntry(bucket: number, visit: (key: string, entry: Entry) => void): Promise<void> {
    for await (const lines of this.buckets.linesOf(bucket)) {
      for (const line of lines) {
        const afterIndex = line.indexOf(",", 2);
        const afterRank = line.indexOf(",", afterIndex + 1);
        const afterPlace = line.indexOf(",", afterRank + 1);
        visit(line.slice(afterPlace + 1), {
          competes: line.startsWith("1"),
          index: Number(line.slice(2, afterIndex)),
          rank: Number(line.slice(afterIndex + 1, afterRank)),
          place: Number(line.slice(afterRank + 1, afterPlace)),
        });
      }
    }
  }

  private winnerOf(leader: Leader, entry: Entry, onLoser: (index: number) => void): Leader {
    const ofLeader = this.ranks[leader.rank]!;
    const ofEntry = this.ranks[entry.rank]!;
    const byBatch = compareBatches(ofEntry, ofLeader);
    const isLater = (byBatch || entry.place - leader.place) > 0;
    const winner = isLater ? entry : leader;
    onLoser(isLater ? leader.index : entry.index);
    if (byBatch !== 0 || ofEntry.hasLineage) return winner;
    const otherFolder = ofEntry.folder === ofLeader.folder ? undefined : (isLater ? ofLeader : ofEntry).folder;
    return { ...winner, rival: otherFolder ?? leader.rival };
  }

  private requireOrder({ rank, rival }: Leader): void {
    if (rival === undefined) return;
    throw new HarvesterError(
      "ORDER_UNKNOWN",
      `One batch has put records of one key into both ${rival} and ${this.ranks[rank]!.folder}, and without output.lineage nothing says which is the last`,
      "Set output.lineage to true. A run then converts uploads again, and `harvester rebuild` reads a stream again.",
    );
  }
}

/** FNV-1a. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 8;
}
