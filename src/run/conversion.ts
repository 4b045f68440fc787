import type { ReadContext } from "../formats/read-context.js";
import type { SourceFile } from "../handlers/handler.js";
import { stageEmpty } from "../outputs/output.js";
import { outputOf, readOptionsOf } from "../schema/config/config.js";
import { mayVary } from "../schema/config/expression.js";
import { countsOf } from "../schema/stored/counts.js";
import type { Notice } from "../schema/stored/receipt.js";
import type { StagedOutput } from "./part-writer.js";
import { type Engine, type ResumableSource, stageSource } from "./stage-source.js";

/** A source file's records and rejects, staged but not yet given their final keys. */
export interface Converted extends StagedOutput {
  notice?: Notice;
}

export interface ConversionTask extends Engine {
  sourceFile: SourceFile;
  /** A digest of all that the file's output depends on. */
  basis: string;
  /** Starts a read. If called again, only the last read's notices and inferred schema count. */
  open(bookmark?: unknown): ReadContext;
  onRecords: (count: number) => void;
}

/** Converts a file in this process. A file of the format `other` is copied, as one record. */
export async function convertLocally(task: ConversionTask): Promise<Converted> {
  const { config, session, sourceFile, basis, onRecords } = task;
  if (readOptionsOf(config).format === "other") {
    const parts = [{ ...(await session.stage(sourceFile.input.bytes())), records: 1 }];
    onRecords(1);
    return { parts, rejects: [], counts: countsOf(parts, [], { read: 1, skipped: 0 }) };
  }

  const source: ResumableSource = {
    name: sourceFile.name,
    basis,
    signal: session.signal,
    onRecords,
    // A second reading would repeat the calls of `enrich`.
    countsFloods: !config.enrich,
    // Resuming requires deterministic steps: the same records must be rejected and skipped again.
    canResume: () => !config.enrich && !mayVary(config.filter) && !mayVary(config.transform),
    open(bookmark) {
      const readContext = task.open(bookmark);
      return { readContext, blocks: sourceFile.records(readContext) };
    },
  };
  const { writer, readContext } = await stageSource(source, task);
  try {
    writer.limit.end();
  } catch (error) {
    onRecords(-writer.limit.written);
    throw error;
  }
  const converted = writer.result(readContext);
  // A file with no records still has an output, which replaces that of its earlier version.
  if (converted.parts.length === 0) converted.parts.push(await stageEmpty(session.stage, outputOf(config)));
  return converted;
}
