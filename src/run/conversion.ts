import type { ReadContext } from "../formats/read-context.js";
import type { SourceFile } from "../handlers/handler.js";
import { stageEmpty } from "../outputs/output.js";
import { outputOf, readOptionsOf } from "../schema/config/config.js";
import { mayVary } from "../schema/config/expression.js";
import { countsOf } from "../schema/stored/counts.js";
import type { Notice } from "../schema/stored/receipt.js";
import type { PartOptions, StagedOutput } from "./part-writer.js";
import { type Engine, type ResumableSource, stageSource, type StagingEngine } from "./stage-source.js";

/** A source file's records and rejects, staged but not yet given their final keys. */
export interface Converted extends StagedOutput {
  notice?: Notice;
}

/** What it takes to convert a file in this process, which may be a run's or an executor's. */
export interface LocalTask extends StagingEngine {
  sourceFile: Pick<SourceFile, "name" | "input" | "records">;
  /** A digest of all that the file's output depends on. */
  basis: string;
  signal: AbortSignal;
  /** Starts a read. If called again, only the last read's notices and inferred schema count. */
  open(bookmark?: unknown): ReadContext;
  onRecords: (count: number) => void;
}

export interface ConversionTask extends LocalTask {
  session: Engine["session"];
  sourceFile: SourceFile;
  /** For a converter that does not read `sourceFile` itself: how many of its bytes are done. */
  onBytes: (done: number) => void;
}

/** Converts the files of one run. */
export interface Converter {
  convert(task: ConversionTask): Promise<Converted>;
  /** Set if `convert` may be called before a file's turn. Such a converter writes to the log only in `waitFor` and `close`. */
  sideBySide?: SideBySide;
  close?(): Promise<void>;
}

export interface SideBySide {
  /** How many files may be started before their turn. */
  width(): Promise<number>;
  /** Gives a source file that stays usable after its handler has gone on. */
  detach(sourceFile: SourceFile): Promise<SourceFile>;
  /** Waits for the file whose turn it is, and meanwhile logs the work that is finished. */
  waitFor(converted: Promise<Converted>): Promise<Converted>;
}

/** Converts a file in this process. A file of the format `other` is copied, as one record. */
export async function convertLocally(task: LocalTask): Promise<Converted> {
  const { config, session, sourceFile, onRecords } = task;
  if (readOptionsOf(config).format === "other") {
    const parts = [{ ...(await session.stage(sourceFile.input.bytes())), records: 1 }];
    onRecords(1);
    return { parts, rejects: [], counts: countsOf(parts, [], { read: 1, skipped: 0 }) };
  }

  // A second reading would repeat the calls of `enrich`.
  const { writer, readContext } = await stageFile(task, { countsFloods: !config.enrich });
  try {
    writer.limit.end();
  } catch (error) {
    onRecords(-writer.limit.written);
    throw error;
  }
  return withOnePart(writer.result(readContext), task);
}

/** Stages a file, or the range that its read context names. */
export function stageFile(
  task: LocalTask,
  floods: Pick<PartOptions, "countsFloods" | "ofRange">,
): ReturnType<typeof stageSource> {
  const { config, sourceFile, basis, signal, onRecords } = task;
  const source: ResumableSource = {
    name: sourceFile.name,
    basis,
    signal,
    onRecords,
    ...floods,
    // Resuming requires deterministic steps: the same records must be rejected and skipped again.
    canResume: () => !config.enrich && !mayVary(config.filter) && !mayVary(config.transform),
    open(bookmark) {
      const readContext = task.open(bookmark);
      return { readContext, blocks: sourceFile.records(readContext) };
    },
  };
  return stageSource(source, task);
}

/** A file with no records still has an output, which replaces that of its earlier version. */
export async function withOnePart(output: StagedOutput, { config, session }: StagingEngine): Promise<StagedOutput> {
  return output.parts.length > 0 ? output : { ...output, parts: [await stageEmpty(session.stage, outputOf(config))] };
}
