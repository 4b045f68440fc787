import type { Clock } from "../lib/clock.js";
import { sequencesIn, Stamper, withChangedLineage } from "../outputs/lineage.js";
import { decodeOutput, type FileForm, outputLike, stageLines } from "../outputs/output.js";
import { stagedBytes } from "../outputs/read-stored.js";
import type { Stager } from "../outputs/staging.js";
import type { Lineage, SequenceFact } from "../schema/stored/lineage.js";
import {
  type Change,
  type CommitContent,
  type HarvestedFile,
  plainFile,
  type StagedPart,
} from "../schema/stored/log.js";
import type { Erasures } from "../steps/erased/erasures.js";
import type { Writer } from "../storage/log/writer.js";

/** Live records, retried ones and each back-fill's are numbered apart. */
export type Lane = HarvestedFile["added_by"] | "live";

/** Retries have this many numbers below zero. Each back-fill has as many below the last, since it reads older records. */
const LANE_WIDTH = 1e12;

/**
 * Gives out the `sequence` of lineage. Records are numbered as they are staged, which is nearly always the order of
 * their commits. Those of a file that has waited, or was resumed after others, are renumbered before their commit.
 */
export class Sequencer {
  /** By a lane's lowest number: the next that this run has not given out. */
  private readonly next = new Map<number, number>();

  constructor(
    private readonly writer: Writer,
    private readonly stage: Stager,
    private readonly clock: Clock,
  ) {}

  /** `name` is a source file's or a batch's. */
  lineageOf(name: string, erasures: Erasures | undefined): Omit<Lineage, "sequence"> {
    // The path of a URL may hold a token.
    const source = /^https?:\/\/[^/]*/.exec(name)?.[0] ?? name;
    const { run_id } = this.writer.run.claim;
    return {
      source: erasures?.maskName(source) ?? source,
      run_id,
      at: this.clock.now().toISOString(),
    };
  }

  stamper(name: string, erasures: Erasures | undefined, lane?: Lane): Stamper {
    this.passPendingParts(lane);
    return new Stamper(this.lineageOf(name, erasures), (count) => this.take(count, lane));
  }

  /** Reserves live numbers for records that another process stamps, and returns the first. */
  reserve(count: number): number {
    this.passPendingParts();
    return this.take(count);
  }

  /** Makes each change's numbers follow all that were committed before it, and notes them in the commit. */
  async putInOrder(content: CommitContent): Promise<void> {
    const fact = { ...this.writer.state.facts.sequence };
    for (const change of content.changes) {
      const range = change.originals ? undefined : sequencesIn(change.files);
      if (!range) continue;
      const lane = change.source.files.find(({ key }) => key === change.files[0]!.key)!.added_by ?? "live";
      const shift = Math.max(0, firstFree(fact, lane) - range[0]);
      if (shift > 0) await this.shiftChange(change, shift);
      if (lane === "backfill") fact.backfills = (fact.backfills ?? 0) + 1;
      else fact[lane] = range[1] + shift;
      content.facts = { ...content.facts, sequence: fact };
    }
  }

  /** Stages a part again, with `shift` added to each `sequence`. */
  async shifted<Part extends StagedPart>(part: Part, form: FileForm, shift: number): Promise<Part> {
    const { store } = this.writer.log;
    async function* lines(): AsyncGenerator<Buffer> {
      for await (const block of decodeOutput(stagedBytes(store, part), form))
        yield withChangedLineage(block, (lineage) => ({ ...lineage, sequence: lineage.sequence + shift }));
    }
    const sequences = part.sequences?.map((sequence) => sequence + shift);
    return { ...part, ...(await stageLines(this.stage, lines(), outputLike(form))), sequences };
  }

  private async shiftChange(change: Change, shift: number): Promise<void> {
    const stored = new Map(change.source.files.map((file) => [file.key, file]));
    for (const [i, staged] of change.files.entries()) {
      const file = stored.get(staged.key)!;
      change.files[i] = await this.shifted(staged, file, shift);
      Object.assign(file, plainFile(change.files[i]), { types: change.files[i].types });
    }
  }

  private take(count: number, lane: Lane = "live"): number {
    const fact = this.writer.state.facts.sequence ?? {};
    const start = startOf(fact, lane);
    const first = Math.max(this.next.get(start) ?? start, firstFree(fact, lane));
    this.next.set(start, first + count);
    return first;
  }

  /** Parts that an earlier run has staged may be resumed, so their numbers are taken. */
  private passPendingParts(lane: Lane = "live"): void {
    const { facts, pending } = this.writer.state;
    const start = startOf(facts.sequence ?? {}, lane);
    const end = lane === "live" ? Infinity : start + LANE_WIDTH;
    for (const { parts } of pending.values()) {
      const last = sequencesIn(parts)?.[1] ?? -Infinity;
      if (last >= (this.next.get(start) ?? start) && last < end) this.next.set(start, last + 1);
    }
  }
}

function startOf({ backfills = 0 }: SequenceFact, lane: Lane): number {
  if (lane === "backfill") return -(backfills + 2) * LANE_WIDTH;
  return lane === "retry" ? -LANE_WIDTH : 1;
}

function firstFree(fact: SequenceFact, lane: Lane = "live"): number {
  const last = lane === "backfill" ? undefined : fact[lane];
  return last === undefined ? startOf(fact, lane) : last + 1;
}
