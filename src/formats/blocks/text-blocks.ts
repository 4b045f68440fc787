import type { Reject } from "../../schema/stored/reject.js";
import type { Converted } from "../../workers/converter.js";
import { type Outcome, Pool } from "../../workers/pool.js";
import type { Setup } from "../../workers/tasks.js";
import { recordTooLarge, type Tuning } from "../read-context.js";
import type { Text, TextPlace } from "../text.js";
import { Backlog } from "./backlog.js";
import { isFinal, MAX_BLOCK_REJECTS, MAX_WINDOW_BYTES, type TextJob, type TextResult } from "./text-job.js";

export interface Strategy<Job extends TextJob, Result extends TextResult> {
  blockBytes(offset: number): number;
  /** About how much text the converter must see past a block's end. That much is left for a last block of its own. */
  lookahead?: number;
  /** Guesses the start of a record, at `from` or soon after. A wrong guess only costs a repeated conversion. */
  cut(window: Buffer, from: number): number;
  setup(): Setup;
  job(window: TextJob): Job;
  /** Called for each block in order. Return false to have the block converted again. */
  accept(result: Result, job: Job, place: TextPlace): boolean;
}

/** Its buffers are valid until the next block is asked for. */
export interface TextBlock<Result> extends Converted<Result> {
  input: Buffer;
  place: TextPlace;
}

/**
 * Converts text in blocks, several at a time, and yields them in order. Each block starts where the one before is
 * expected to end. When that proves wrong, the blocks after it are thrown away, so the result never depends on a guess,
 * nor on where a resumed run began.
 */
export async function* convertText<Job extends TextJob, Result extends TextResult>(
  text: Text,
  from: TextPlace,
  strategy: Strategy<Job, Result>,
  tuning: Tuning,
  steps?: unknown[],
): AsyncGenerator<TextBlock<Result>> {
  const pool = new Pool(text.size >= tuning.threadedBytes ? tuning.threads : 0, 2, steps);
  const source = new Backlog(text.chunks(from), from.offset);
  const queue: { offset: number; job: Job; input: Buffer; outcome: Promise<Outcome<Result>> }[] = [];
  const smallBytes = tuning.blockBytes >> 5;
  const usualTail = Math.min(strategy.lookahead ?? smallBytes >> 1, tuning.blockBytes >> 1);
  const usualOverlap = Math.max(Math.ceil(tuning.blockBytes / 16), usualTail);
  let place = from;
  let overlap = usualOverlap;
  let depth = 1;
  /** The text's last rows are left for a small final block. */
  let tail = usualTail;
  /** Among many rejects, blocks are smaller. One that stops early wastes the blocks that were begun after it. */
  let maxBytes = Infinity;
  const stop = (): number => text.stop?.() ?? Infinity;

  async function submit(offset: number, firstLine?: number): Promise<void> {
    const size = Math.min(maxBytes, strategy.blockBytes(offset));
    const wanted = size + overlap;
    const { length, atEnd } = await source.reach(offset, wanted);
    const input = pool.takeInput(length, 1);
    source.copy(offset, length, input);
    const isSmallText = offset === from.offset && length <= smallBytes && stop() === Infinity;
    const isRest = atEnd && (length <= 2 * tail || isSmallText);
    const cut = (): number => strategy.cut(input.subarray(0, length), atEnd ? Math.min(size, length - tail) : size);
    // The text's last rows are judged together, so the final block goes on past a range's stop.
    const limit = isRest ? length : Math.min(cut(), stop() - offset);
    const job = strategy.job({ length, limit, atEnd, firstLine });
    queue.push({ offset, job, input, outcome: pool.run(strategy.setup(), job, input) });
  }

  function release(input: Buffer, outcome: Outcome<Result>): void {
    if (input.length <= 4 * tuning.blockBytes) pool.returnInput(input);
    if ("lines" in outcome) pool.recycle(outcome);
  }

  try {
    for (;;) {
      if (queue.length === 0) await submit(place.offset, place.line);
      for (let last = queue.at(-1)!; queue.length < depth && !isFinal(last.job); last = queue.at(-1)!) {
        if (last.offset + last.job.limit >= stop()) break;
        await submit(last.offset + last.job.limit);
      }

      const { offset, job, input, outcome: pending } = queue.shift()!;
      const outcome = await pending;
      const inPlace = offset === place.offset;
      if (inPlace && "error" in outcome && job.firstLine !== undefined) throw outcome.error;
      if (inPlace && "result" in outcome && !outcome.result.wants && strategy.accept(outcome.result, job, place)) {
        const { result } = outcome;
        yield { ...outcome, input, place };
        if (isFinal(job) && result.consumed === job.length) return;
        if (offset + result.consumed >= stop()) return;
        place = { offset: offset + result.consumed, line: place.line + result.lineCount, encoding: text.encoding() };
        source.dropBefore(place.offset);
        overlap = usualOverlap;
        tail = usualTail;
        maxBytes = Math.ceil((result.consumed * MAX_BLOCK_REJECTS) / (2 * result.rejects.length)) || Infinity;
        depth = Math.min(pool.depth, depth + 1);
        release(input, outcome);
        continue;
      }
      if (inPlace && "result" in outcome && outcome.result.wants === "more-text") {
        if (overlap === MAX_WINDOW_BYTES && !job.atEnd)
          throw recordTooLarge(`after line ${place.line}`, "Check the file's line ends and quotes.");
        overlap = Math.min(4 * overlap, MAX_WINDOW_BYTES);
        // One try with a longer tail, and then the final block takes all that is left.
        if (job.atEnd) tail = tail === usualTail ? 16 * tail + 1 : Infinity;
      }
      release(input, outcome);
      for (const stale of queue.splice(0)) release(stale.input, await stale.outcome);
      depth = 1;
    }
  } finally {
    await Promise.all([pool.close(), source.close()]);
  }
}

export function placeAfter({ place, result }: TextBlock<TextResult>): TextPlace {
  return { offset: place.offset + result.consumed, line: place.line + result.lineCount };
}

export function shiftLines(rejects: Reject[], firstLine: number): Reject[] {
  return rejects.map((reject) => ({ ...reject, position: { line: reject.position.line! + firstLine } }));
}
