import { Readable } from "node:stream";
import type { Context } from "../clients/session/context.js";
import type { HttpSession } from "../clients/session/http-session.js";
import { leadingLines } from "../formats/ascii.js";
import { readRecords } from "../formats/read.js";
import { type Block, DEFAULT_TUNING, type Input } from "../formats/read-context.js";
import { isZip } from "../formats/zip/signature.js";
import { givenFiles } from "../handlers/given-files.js";
import type { HandlerItem, SourceFile } from "../handlers/handler.js";
import { handlerOf } from "../handlers/registry.js";
import { type Problem, StoreError, toProblem, UsageError } from "../lib/problem.js";
import { PLAIN_LINES } from "../outputs/output.js";
import { outputFingerprint } from "../run/fingerprint.js";
import { inferredUnder, newReadContext } from "../run/new-read-context.js";
import { PartWriter } from "../run/part-writer.js";
import { withPartitions } from "../run/partitioning.js";
import { type Config, neverFailsWhole, readOptionsOf } from "../schema/config/config.js";
import type { Staged } from "../schema/stored/log.js";
import type { InferredSchema } from "../schema/stored/inferred-schema.js";
import type { Notice } from "../schema/stored/receipt.js";
import { loadErasures } from "../steps/erased/erasure-list.js";
import { guarded } from "../steps/erased/guard.js";
import { maskRemark } from "../steps/erased/masking.js";
import { openSteps } from "../steps/with-steps.js";
import { CommitLog } from "../storage/log/commit-log.js";

export interface PreviewOptions extends Context {
  /** Files to read in place of the config's source, as a run would read them there. */
  files?: Input[];
  /** Records to read in place of the config's source. It is not unwrapped, and no pattern applies to it. */
  input?: Input;
  /** Reads this upload alone. */
  only?: string;
  /** How many records will be looked at. Steps that call an API stop there. */
  limit?: number;
  /** Used in place of the pipeline's inferred schema. */
  inferred?: InferredSchema;
  onBlock?(block: Block, source: string): void | Promise<void>;
  /** Is asked before each block. True ends the preview. */
  hasEnough?(): boolean;
  onError(problem: Problem): void;
}

/** With a filter, at least this many records are read, since the filter may drop most of the first ones. */
const FILTERED_SAMPLE = 200;

type Sample = Pick<SourceFile, "name" | "records">;

/**
 * Shows the records that a first run would store, under the pipeline's inferred schema. Of an API, it reads the first
 * page. The records go through a run's part writer, whose parts are thrown away.
 */
export async function preview(config: Config, options: PreviewOptions): Promise<void> {
  const { store, settings } = options;
  if (readOptionsOf(config).format === "other") {
    throw new UsageError(
      "NO_RECORDS",
      'The format "other" has no records to preview',
      "Its files are stored as they are.",
    );
  }
  const log = options.inferred ? undefined : await CommitLog.open(store, config.id);
  let inferred = options.inferred ?? inferredUnder(config, log!.state);
  const fact = log?.state.facts.erasures;
  const erasures = fact && (await loadErasures(log, fact, settings));
  const { steps: allSteps, httpSession, close } = await openSteps(config, options);
  const steps = erasures ? guarded(allSteps, erasures, config, outputFingerprint(config)) : allSteps;
  const redacted = <T extends Notice>(told: T): T => {
    const remark = { ...told, message: httpSession?.secrets.redact(told.message) ?? told.message };
    return erasures ? maskRemark(remark, erasures.values) : remark;
  };
  let hasEnough = false;
  async function* shown(blocks: AsyncIterable<Block>, source: string): AsyncGenerator<Block> {
    for await (const block of blocks) {
      // The next block is read before stopping, so that a small file gives its closing notices too.
      hasEnough = options.hasEnough?.() ?? false;
      if (hasEnough) return;
      await options.onBlock?.(block, source);
      yield block;
    }
  }
  try {
    for await (const sample of await samplesOf(config, options, httpSession)) {
      if ("error" in sample) options.onError(sample.error);
      if (!("records" in sample)) continue;
      const readContext = newReadContext(config, sample.name, inferred, (notice) => options.notify(redacted(notice)), {
        tuning: { ...DEFAULT_TUNING, threads: settings.threads },
      });
      const blocks = sample.records(readContext);
      if (config.enrich && options.limit) {
        const count = config.filter ? Math.max(FILTERED_SAMPLE, options.limit) : options.limit;
        readContext.screen = (records) => first(count, records);
      }
      const writer = new PartWriter(
        shown(withPartitions(steps(blocks, readContext), config, readContext), sample.name),
        {
          stage: discard,
          output: PLAIN_LINES,
          maxRejects: config.max_rejects,
        },
      );
      try {
        await writer.write();
        if (hasEnough) return;
        const { limit } = writer;
        if (!neverFailsWhole(config)) limit.end();
        if (limit.written === 0)
          readContext.notify(
            "NO_RECORDS",
            limit.skipped > 0 ? "filter leaves none of its records." : "It holds no records.",
          );
        inferred = readContext.inferred;
      } catch (error) {
        if (error instanceof StoreError) throw error;
        options.onError(redacted(toProblem(error, sample.name)));
      }
    }
  } finally {
    close();
  }
}

/** How one file is given to `preview`. It was chosen by hand, so `pattern` applies only if it is an archive. */
export async function asSample(file: Input): Promise<Pick<PreviewOptions, "files" | "input">> {
  return (await isZip(file)) ? { files: [file], input: undefined } : { input: file };
}

async function discard(chunks: AsyncIterable<Buffer>): Promise<Staged> {
  let bytes = 0;
  for await (const chunk of chunks) bytes += chunk.length;
  return { staged: "", bytes, sha256: "" };
}

async function samplesOf(
  config: Config,
  options: PreviewOptions,
  httpSession?: HttpSession,
): Promise<AsyncIterable<Sample | HandlerItem> | Sample[]> {
  const { input, files } = options;
  if (input) return [{ name: input.name, records: (readContext) => readRecords(input, readContext) }];
  const handler = files ? { files: givenFiles(files) } : handlerOf(config);
  if ("files" in handler)
    return handler.files({
      ...options,
      config,
      isReadOnly: true,
      isPreview: true,
      isHarvested: () => false,
      stored: new Map(),
    });
  return (await handler.stream())({
    ...options,
    config,
    httpSession,
    position: () => undefined,
    sourceState: () => Readable.from([]),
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
