import { localInput } from "../formats/local-input.js";
import { readRecords } from "../formats/read.js";
import { type Block, DEFAULT_TUNING } from "../formats/reading.js";
import type { Unit } from "../handlers/handler.js";
import { HANDLERS } from "../handlers/registry.js";
import type { Config } from "../schema/config.js";
import { type Problem, StoreError, toProblem, UsageError } from "../schema/problem.js";
import type { Notice } from "../schema/receipt.js";
import type { Settings } from "../schema/settings.js";
import { CommitLog } from "../storage/commit-log.js";
import type { ObjectStore } from "../storage/store.js";
import { learnedUnder, newReading } from "./new-reading.js";
import { RejectLimit } from "./reject-limit.js";
import { compileSteps } from "./steps/apply-steps.js";

export interface PreviewOptions {
  store: ObjectStore;
  settings: Settings;
  /** A local file to read in place of the config's source. */
  file?: string;
  signal: AbortSignal;
  onNotice(notice: Notice): void;
  onError(problem: Problem): void;
}

/** The records that a run would store, with what the pipeline has learned so far. It writes nothing. */
export async function* preview(config: Config, options: PreviewOptions): AsyncGenerator<Block & { source: string }> {
  const { store, settings, file, signal } = options;
  if (config.source.format === "other") {
    throw new UsageError(
      "NO_RECORDS",
      'The format "other" has no records to preview',
      "Its files are stored as they are.",
    );
  }
  const steps = compileSteps(config);
  let learned = learnedUnder(config, (await CommitLog.open(store, config.id)).state);
  const units =
    file === undefined
      ? HANDLERS[config.source.type]({ config, store, signal, harvested: new Map() })
      : [await localUnit(file)];

  for await (const unit of units) {
    const reading = newReading(config, unit.name, learned, (notice) => options.onNotice(notice), {
      tuning: { ...DEFAULT_TUNING, threads: settings.threads },
    });
    const limit = new RejectLimit(config.max_rejects);
    try {
      for await (const block of steps(unit.records(reading), reading)) {
        yield { ...block, source: unit.name };
        limit.add(block.count, block.rejects);
      }
      limit.end();
      if (limit.written === 0) reading.notify("NO_RECORDS", "The file holds no records.");
      learned = reading.learned;
    } catch (error) {
      if (error instanceof StoreError) throw error;
      options.onError(toProblem(error, unit.name));
    }
  }
}

async function localUnit(path: string): Promise<Pick<Unit, "name" | "records">> {
  const input = await localInput(path);
  return { name: input.name, records: (reading) => readRecords(input, reading) };
}
