import { Readable } from "node:stream";
import type { Context } from "../clients/session/context.js";
import type { HttpSession } from "../clients/session/http-session.js";
import { leadingLines } from "../formats/ascii.js";
import { readRecords } from "../formats/read.js";
import { type Block, DEFAULT_TUNING, type Input } from "../formats/read-context.js";
import type { Failure, PollEnd, SourceFile } from "../handlers/handler.js";
import { handlerOf } from "../handlers/registry.js";
import { type Problem, StoreError, toProblem, UsageError } from "../lib/problem.js";
import { learnedUnder, newReadContext } from "../run/new-read-context.js";
import { RejectLimit } from "../run/reject-limit.js";
import { type Config, neverFailsWhole, readOptionsOf } from "../schema/config/config.js";
import { openSteps } from "../steps/with-steps.js";
import { CommitLog } from "../storage/log/commit-log.js";

export interface PreviewOptions extends Context {
  /** A file to read in place of the config's source. */
  input?: Input;
  /** Reads this upload alone. */
  only?: string;
  /** How many records will be looked at. Steps that call an API stop there. */
  limit?: number;
  onError(problem: Problem): void;
}

/** With a filter, at least this many records are read, since the filter may drop most of the first ones. */
const FILTERED_SAMPLE = 200;

type Sample = Pick<SourceFile, "name" | "records">;

/** The records that a first run would store, with what the pipeline has learned so far. Of an API, the first page. */
export async function* preview(config: Config, options: PreviewOptions): AsyncGenerator<Block & { source: string }> {
  const { store, settings } = options;
  if (readOptionsOf(config).format === "other") {
    throw new UsageError(
      "NO_RECORDS",
      'The format "other" has no records to preview',
      "Its files are stored as they are.",
    );
  }
  let learned = learnedUnder(config, (await CommitLog.open(store, config.id)).state);
  const { steps, httpSession, close } = await openSteps(config, options);
  const redacted = <T extends { message: string }>(told: T): T => ({
    ...told,
    message: httpSession?.secrets.redact(told.message) ?? told.message,
  });
  try {
    for await (const unit of await samplesOf(config, options, httpSession)) {
      if ("isPollEnd" in unit) continue;
      if ("error" in unit) {
        options.onError(unit.error);
        continue;
      }
      const readContext = newReadContext(config, unit.name, learned, (notice) => options.notify(redacted(notice)), {
        tuning: { ...DEFAULT_TUNING, threads: settings.threads },
      });
      const limit = new RejectLimit(config.max_rejects);
      const blocks = unit.records(readContext);
      try {
        for await (const block of steps(
          config.enrich && options.limit
            ? first(config.filter ? Math.max(FILTERED_SAMPLE, options.limit) : options.limit, blocks)
            : blocks,
          readContext,
        )) {
          yield { ...block, source: unit.name };
          limit.add(block.count, block.rejects);
          limit.skipped += block.skipped ?? 0;
        }
        if (!neverFailsWhole(config)) limit.end();
        if (limit.written === 0)
          readContext.notify(
            "NO_RECORDS",
            limit.skipped > 0 ? "filter leaves none of its records." : "It holds no records.",
          );
        learned = readContext.learned;
      } catch (error) {
        if (error instanceof StoreError) throw error;
        options.onError(redacted(toProblem(error, unit.name)));
      }
    }
  } finally {
    close();
  }
}

async function samplesOf(
  config: Config,
  options: PreviewOptions,
  httpSession?: HttpSession,
): Promise<AsyncIterable<Sample | Failure | PollEnd> | Sample[]> {
  const { input } = options;
  if (input) return [{ name: input.name, records: (readContext) => readRecords(input, readContext) }];
  const handler = handlerOf(config);
  if ("units" in handler)
    return handler.units({ ...options, config, isReadOnly: true, isHarvested: () => false, stored: new Map() });
  return (await handler.feed())({
    ...options,
    config,
    httpSession,
    position: () => undefined,
    memory: () => Readable.from([]),
    track: () => undefined,
    isSample: true,
  });
}

async function* first(count: number, blocks: AsyncIterable<Block>): AsyncGenerator<Block> {
  let left = count;
  for await (const block of blocks) {
    const taken = leadingLines(block.lines, (n) => n <= left);
    yield { ...block, lines: block.lines.subarray(0, taken.end), count: taken.count };
    if ((left -= taken.count) === 0) return;
  }
}
