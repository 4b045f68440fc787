import { codeOf } from "../../lib/problem.js";
import { Coverage } from "../../schema/stored/coverage.js";
import { type ConvertedRange, type FileRange, type RangeReport, type RangeTasks } from "../ranges.js";
import { isSingleByte } from "../single-byte.js";
import { type FoundEncoding, type StoredText, type Text, type TextPlace, UTF8 } from "../text.js";
import { type Edge, storedLength, type TextFindings, type TextOrder } from "./text-range.js";

export interface JoinedRange<Findings> extends ConvertedRange {
  findings: Findings;
}

/** The whole file's types, and whether a range's records are as they would be under them. */
export interface FinalTypes<Types, Findings> {
  types: Types;
  fits(findings: Findings): boolean;
}

/** One run of a task. It has a report and findings, or else an error. */
interface Attempt<State, Findings> {
  /** Unknown if the task guessed it, and failed. */
  start?: Edge<State>;
  encoding?: FoundEncoding;
  report?: RangeReport;
  findings?: Findings;
  error?: unknown;
}

interface Slot<State, Findings> {
  range: FileRange;
  attempts: Attempt<State, Findings>[];
}

interface Chain<State, Findings, Types> {
  /** The attempts that follow each other up to the first gap. */
  joined: JoinedRange<Findings>[];
  /** The ranges that must be read again. */
  due: { slot: Slot<State, Findings>; order: TextOrder<State, Types> }[];
  /** Set if the first gap is an error that no wrong guess has caused. */
  failed?: Attempt<State, Findings>;
}

/**
 * A reader that starts in the wrong place soon finds the right one, so one round corrects nearly all wrong guesses at
 * once. Where each range needs the one before it, as in a long second table, one task is quicker.
 */
const MAX_ROUNDS = 8;

/**
 * Cuts a text file into ranges, and has tasks convert them until each starts exactly where, and in the state in which,
 * the one before it ended. The result then depends on no guess.
 */
export class RangeJoiner<State, Findings extends TextFindings<State>, Types = never> {
  private readonly slots: Slot<State, Findings>[];

  private constructor(
    private readonly stored: StoredText,
    private readonly first: Edge<State>,
    private readonly tasks: RangeTasks,
  ) {
    const { size } = stored.file;
    const count = Math.ceil((size - first.offset) / tasks.rangeBytes);
    const edgeAt = (index: number): number => first.offset + Math.round(((size - first.offset) / count) * index);
    this.slots = Array.from({ length: count }, (_, index) => {
      const start = edgeAt(index);
      const end = edgeAt(index + 1);
      return { range: { start, end, bytes: index === 0 ? end : end - start }, attempts: [] };
    });
  }

  /** Undefined if the text cannot be split, or is too short. Its records start at `place`, in `state`. */
  static open<State, Findings extends TextFindings<State>, Types = never>(
    { stored, head }: Text,
    place: TextPlace,
    state: State,
    tasks: RangeTasks,
  ): RangeJoiner<State, Findings, Types> | undefined {
    if (!stored || !canSplit(stored.found()) || place.offset > head.bytes.length) return undefined;
    const offset = stored.firstByte + storedLength(stored, head.bytes.subarray(0, place.offset));
    if (stored.file.size - offset <= tasks.rangeBytes) return undefined;
    return new RangeJoiner(stored, { offset, line: place.line, state }, tasks);
  }

  /**
   * Returns the attempts that follow each other through the file, or undefined if one task must read it all. Called again
   * with `final`, it redoes those that were written under other types.
   */
  async join(final?: FinalTypes<Types, Findings>): Promise<JoinedRange<Findings>[] | undefined> {
    const { slots, first, stored } = this;
    if (!final)
      await Promise.all(
        slots.map((slot, index) => this.attempt(slot, index === 0 ? { start: first, encoding: stored.found() } : {})),
      );
    for (let round = 0; ; round++) {
      const { joined, due, failed } = this.follow(final);
      if (!canSplit(joined.find(({ findings }) => findings.encoding)?.findings.encoding)) return undefined;
      // After a head of only ASCII, what mixed encodings give depends on how far apart they are.
      if (failed && !stored.found() && codeOf(failed.error)?.startsWith("ENCODING_")) return undefined;
      if (failed) throw failed.error;
      if (due.length === 0) return this.conclude(joined);
      if (round === MAX_ROUNDS) return undefined;
      await Promise.all(due.map(({ slot, order }) => this.attempt(slot, order)));
    }
  }

  private async attempt({ range, attempts }: Slot<State, Findings>, given: TextOrder<State, Types>): Promise<void> {
    try {
      const report = await this.tasks.run({ ...range, given });
      const findings = report.rangeFindings as Findings;
      attempts.push({ start: findings.start, encoding: findings.encoding, report, findings });
    } catch (error) {
      attempts.push({ start: given.start, encoding: given.encoding, error });
    }
  }

  /** Follows the attempts from the file's start. Past a gap it goes on by guess, to find all that is due in one round. */
  private follow(final?: FinalTypes<Types, Findings>): Chain<State, Findings, Types> {
    const chain: Chain<State, Findings, Types> = { joined: [], due: [] };
    let edge: Edge<State> | undefined = this.first;
    let encoding = this.stored.found();
    let knowsLine = true;
    for (const slot of this.slots) {
      const latest = slot.attempts.findLast(({ findings }) => findings)?.findings;
      const start: Edge<State> | undefined = edge ?? latest?.start;
      // Either nothing is known yet, or the range before has taken all records of this one.
      if (!start || start.offset >= (latest?.stop ?? this.stored.file.size)) continue;

      const fromHere: Attempt<State, Findings>[] = slot.attempts.filter((attempt) => startsAt(attempt, start));
      const valid: Attempt<State, Findings> | undefined = fromHere.find(
        (attempt) =>
          hadEncoding(attempt, encoding) &&
          (!knowsLine || !namesLines(attempt) || attempt.start!.line === start.line) &&
          (!final || !attempt.findings || final.fits(attempt.findings)),
      );
      const hasNoGap = chain.due.length === 0;
      if (!valid) chain.due.push({ slot, order: { start, encoding, types: final?.types } });
      else if (hasNoGap && !valid.findings) return { ...chain, failed: valid };
      else if (hasNoGap) chain.joined.push(joinedAt(start, valid));

      const read: Findings | undefined = valid?.findings ?? fromHere.findLast(({ findings }) => findings)?.findings;
      const guide: Findings | undefined = read ?? latest;
      knowsLine &&= read !== undefined;
      encoding ??= guide?.encoding;
      edge = guide && { ...guide.end, line: start.line + guide.end.line - guide.start.line };
    }
    return chain;
  }

  private conclude(joined: JoinedRange<Findings>[]): JoinedRange<Findings>[] {
    const coverage = new Coverage("byte", this.first.offset);
    for (const { findings } of joined) {
      coverage.add({ start: findings.start.offset, end: findings.end.offset });
      if (findings.encoding) this.stored.adopt(findings.encoding);
    }
    coverage.expect(this.stored.file.size);
    return joined;
  }
}

function joinedAt<State, Findings>(edge: Edge<State>, attempt: Attempt<State, Findings>): JoinedRange<Findings> {
  return { report: attempt.report!, findings: attempt.findings!, lineShift: edge.line - attempt.start!.line };
}

function startsAt<State>({ start }: Attempt<State, unknown>, edge: Edge<State>): boolean {
  return start?.offset === edge.offset && JSON.stringify(start.state) === JSON.stringify(edge.state);
}

/** An error's message names lines too. */
function namesLines({ findings }: Attempt<unknown, TextFindings<unknown>>): boolean {
  return findings === undefined || findings.namesLines === true;
}

/** After a head of only ASCII, a range finds the encoding by itself, and the first that finds one is right. */
function hadEncoding({ findings, encoding }: Attempt<unknown, unknown>, known?: FoundEncoding): boolean {
  const isOnlyAscii = findings !== undefined && encoding === undefined;
  return known === undefined || isOnlyAscii || encoding?.encoding === known.encoding;
}

function canSplit(found?: FoundEncoding): boolean {
  return found === undefined || UTF8.test(found.encoding) || isSingleByte(found.encoding);
}
