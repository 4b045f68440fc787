import { leadingLines } from "../formats/ascii.js";
import { type Block, type Reading, StartOver } from "../formats/reading.js";
import type { Unit } from "../handlers/handler.js";
import { type Config, type Output, outputOf } from "../schema/config.js";
import type { Pending, StagedPart } from "../schema/log.js";
import type { Counts, Notice } from "../schema/receipt.js";
import type { Reject } from "../schema/reject.js";
import { mayVary } from "../schema/expression.js";
import { countsOf } from "./counts.js";
import { stageLines } from "./output.js";
import { RejectLimit } from "./reject-limit.js";
import type { Session } from "./session.js";
import { isStillStaged, RejectFile, storedReject } from "./staging.js";
import type { Steps } from "./steps/apply-steps.js";

/** A unit's records and rejects, staged and not yet named. */
export interface Converted {
  parts: StagedPart[];
  rejects: StagedPart[];
  counts: Counts;
  notice?: Notice;
}

export interface Assignment {
  config: Config;
  session: Session;
  steps: Steps;
  unit: Unit;
  /** A digest of all that the unit's output depends on. */
  basis: string;
  /** Starts a reading. Only the last one's notices and lessons count. */
  open(bookmark?: unknown): Reading;
  onRecords(count: number): void;
}

/** Converts a unit here, going on from its pending parts if they still hold. */
export async function convertLocally(assignment: Assignment): Promise<Converted> {
  let earlier = await usablePending(assignment);
  let bookmark = earlier?.resume.bookmark;
  for (;;) {
    const conversion = new Conversion(assignment, bookmark, earlier);
    try {
      return await conversion.run();
    } catch (error) {
      assignment.onRecords(-conversion.written);
      if (!(error instanceof StartOver)) throw error;
      [earlier, bookmark] = [undefined, error.bookmark];
    }
  }
}

async function usablePending({ config, session, unit, basis }: Assignment): Promise<Pending | undefined> {
  const pending = session.writer.state.pending.get(unit.name);
  // Resuming counts on the same records being rejected and skipped again.
  if (config.enrich || mayVary(config.filter) || mayVary(config.transform)) return undefined;
  if (pending?.basis !== basis) return undefined;
  return (await isStillStaged(session.store, pending)) ? pending : undefined;
}

/** One go through a unit's blocks, which are cut into parts at record ends. */
class Conversion {
  private readonly reading: Reading;
  private readonly output: Output;
  private readonly limit: RejectLimit;
  private readonly blocks: AsyncIterator<Block>;
  private readonly parts: StagedPart[];
  private readonly rejects: StagedPart[];
  /** How many of the source's records the parts so far stand for. */
  private covered: number;
  /** The rest of the current block, and how far past its bookmark that is. */
  private rest?: { lines: Buffer; count: number; rejects: Reject[] };
  private resume: Pending["resume"];
  /** What the pending parts hold already. */
  private readonly skip: { records: number; rejects: number };

  constructor(
    private readonly assignment: Assignment,
    bookmark: unknown,
    private readonly earlier?: Pending,
  ) {
    const { config, steps, unit } = assignment;
    const reading = (this.reading = Object.assign(assignment.open(bookmark), { unmatched: earlier?.unmatched }));
    this.output = outputOf(config);
    this.blocks = steps(unit.records(reading), reading)[Symbol.asyncIterator]();
    this.parts = [...(earlier?.parts ?? [])];
    this.rejects = [...(earlier?.rejects ?? [])];
    this.covered = earlier?.read ?? 0;
    this.skip = { records: 0, rejects: 0, ...earlier?.resume };
    this.limit = new RejectLimit(config.max_rejects, earlier);
    this.resume = { bookmark, records: 0, rejects: 0, skipped: this.limit.skipped };
    assignment.onRecords(this.limit.written);
  }

  get written(): number {
    return this.limit.written;
  }

  async run(): Promise<Converted> {
    const { session, unit, basis } = this.assignment;
    try {
      for (let continues = this.earlier !== undefined; ; continues = true) {
        const { parts, rejects } = await this.stagePart();
        this.parts.push(...parts);
        this.rejects.push(...rejects);
        if (!this.rest) return this.result();
        await session.writer.keep(
          {
            source: unit.name,
            basis,
            parts,
            rejects,
            read: this.covered,
            resume: this.resume,
            unmatched: this.reading.unmatched,
            firstReject: this.limit.first,
          },
          continues,
        );
      }
    } finally {
      await this.blocks.return?.();
    }
  }

  private result(): Converted {
    const { parts, rejects, reading, limit } = this;
    return { parts, rejects, counts: countsOf(parts, rejects, { read: reading.decoded, skipped: limit.skipped }) };
  }

  private async stagePart(): Promise<Pick<Converted, "parts" | "rejects">> {
    const { stage } = this.assignment.session;
    const rejectFile = new RejectFile(stage);
    const { limit } = this;
    try {
      const staged = await stageLines(stage, this.linesOfPart(rejectFile), this.output);
      const rejects = await rejectFile.end();
      const covers = { start: this.covered, end: limit.written + limit.rejected + limit.skipped };
      this.covered = covers.end;
      return { parts: [{ ...staged, covers }], rejects: rejects ? [rejects] : [] };
    } finally {
      await rejectFile.abandon();
    }
  }

  /** Ends with `rest` set if there is more than the part can hold. */
  private async *linesOfPart(rejectFile: RejectFile): AsyncGenerator<Buffer> {
    const { limit, assignment, output } = this;
    const framing = output.format === "json" ? 1 : 0;
    const capacity = (output.partBytes ?? Infinity) - 3 * framing;
    for (let used = 0; (this.rest ??= await this.nextBlock()); this.rest = undefined) {
      const { lines, count, rejects } = this.rest;
      const fitsWhole = used + lines.length + framing * count <= capacity;
      // A record larger than a part gets one to itself.
      const taken = fitsWhole
        ? { count, end: lines.length }
        : leadingLines(lines, (n, end) => used + end + framing * n <= capacity || (used === 0 && n === 1));
      await rejectFile.add(rejects.map((reject, i) => storedReject(assignment.unit.name, limit.rejected + i, reject)));
      limit.add(taken.count, rejects);
      assignment.onRecords(taken.count);
      this.moveResume(taken.count, rejects.length);
      yield lines.subarray(0, taken.end);
      used += taken.end + framing * taken.count;
      if (taken.count < count) {
        this.rest = { lines: lines.subarray(taken.end), count: count - taken.count, rejects: [] };
        return;
      }
    }
    limit.end();
  }

  private async nextBlock(): Promise<Conversion["rest"]> {
    const next = await this.blocks.next();
    this.assignment.session.signal.throwIfAborted();
    if (next.done) return undefined;
    const { lines, count, rejects, bookmark, skipped = 0 } = next.value;
    const { skip } = this;
    if (bookmark !== undefined && skip.records === 0 && skip.rejects === 0)
      this.resume = { bookmark, records: 0, rejects: 0, skipped: this.limit.skipped };
    this.limit.skipped += skipped;
    const held = leadingLines(lines, (n) => n <= skip.records);
    const heldRejects = Math.min(skip.rejects, rejects.length);
    skip.records -= held.count;
    skip.rejects -= heldRejects;
    this.moveResume(held.count, heldRejects);
    return { lines: lines.subarray(held.end), count: count - held.count, rejects: rejects.slice(heldRejects) };
  }

  private moveResume(records: number, rejects: number): void {
    this.resume = { ...this.resume, records: this.resume.records + records, rejects: this.resume.rejects + rejects };
  }
}
