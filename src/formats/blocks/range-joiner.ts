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
  report?: RangeReport;
  findings?: Findings;
  error?: unknown;
}

interface Slot<State, Findings> {
  range: FileRange;
  attempts: Attempt<State, Findings>[];
}

/** A range that must be read again, from `start`. */
interface Due<State, Findings> {
  slot: Slot<State, Findings>;
  start: Edge<State>;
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
    const { slots, first } = this;
    if (!final) await Promise.all(slots.map((slot, index) => this.attempt(slot, index === 0 ? { start: first } : {})));
    for (let round = 0; round <= MAX_ROUNDS; round++) {
      const { joined, due, failed } = this.follow(final);
      const isLate = this.stored.found() === undefined;
      if (!hasOneEncoding(joined)) return undefined;
      // Which error late bytes give, if any, depends on the bytes before them.
      if (failed && isLate && codeOf(failed.error)?.startsWith("ENCODING_")) return undefined;
      if (failed) throw failed.error;
      if (due.length === 0) return this.conclude(joined);
      if (round < MAX_ROUNDS)
        await Promise.all(due.map(({ slot, start }) => this.attempt(slot, { start, types: final?.types })));
    }
    return undefined;
  }

  private async attempt({ range, attempts }: Slot<State, Findings>, given: TextOrder<State, Types>): Promise<void> {
    try {
      const report = await this.tasks.run({ ...range, given });
      const findings = report.rangeFindings as Findings;
      attempts.push({ start: findings.start, report, findings });
    } catch (error) {
      attempts.push({ start: given.start, error });
    }
  }

  /**
   * Follows the attempts from the file's start. `joined` are those up to the first gap, and `failed` is set if that gap is
   * a certain error. Past a gap it goes on from where the range's last attempt ended, to find all that is `due` at once.
   */
  private follow(final?: FinalTypes<Types, Findings>): {
    joined: JoinedRange<Findings>[];
    due: Due<State, Findings>[];
    failed?: Attempt<State, Findings>;
  } {
    const joined: JoinedRange<Findings>[] = [];
    const due: Due<State, Findings>[] = [];
    let edge: Edge<State> | undefined = this.first;
    let knowsLine = true;
    for (const slot of this.slots) {
      const latest = slot.attempts.findLast(({ findings }) => findings)?.findings;
      const start: Edge<State> | undefined = edge ?? latest?.start;
      // The range before has taken all records of this one.
      if (!start || start.offset >= (latest?.stop ?? this.stored.file.size)) continue;

      const fromHere: Attempt<State, Findings>[] = slot.attempts.filter(
        (attempt) => attempt.start && isSamePlace(attempt.start, start),
      );
      const knewLine = (attempt: Attempt<State, Findings>): boolean => !knowsLine || attempt.start!.line === start.line;
      const usable: Attempt<State, Findings> | undefined = fromHere.find((attempt) => {
        const { findings } = attempt;
        return findings && (!findings.namesLines || knewLine(attempt)) && (final?.fits(findings) ?? true);
      });
      // An error's message names lines too.
      const failed = fromHere.find((attempt) => !attempt.findings && knewLine(attempt));
      if (!usable && !failed) due.push({ slot, start });
      else if (due.length === 0 && !usable) return { joined, due, failed };
      else if (due.length === 0) joined.push(joinedAt(start, usable!));

      const read: Findings | undefined = (usable ?? fromHere.findLast(({ findings }) => findings))?.findings;
      knowsLine &&= read !== undefined;
      const guide: Findings | undefined = read ?? latest;
      edge = guide && { ...guide.end, line: start.line + guide.end.line - guide.start.line };
    }
    return { joined, due };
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

function isSamePlace<State>(a: Edge<State>, b: Edge<State>): boolean {
  return a.offset === b.offset && JSON.stringify(a.state) === JSON.stringify(b.state);
}

function canSplit(found?: FoundEncoding): boolean {
  return found === undefined || UTF8.test(found.encoding) || isSingleByte(found.encoding);
}

/** After a head of only ASCII, each range finds the encoding by itself. */
function hasOneEncoding(joined: JoinedRange<TextFindings<unknown>>[]): boolean {
  const [first, ...others] = joined.flatMap(({ findings }) => findings.encoding ?? []);
  return canSplit(first) && others.every(({ encoding }) => encoding === first!.encoding);
}
