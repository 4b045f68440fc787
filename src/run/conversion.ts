import type { Reading } from "../formats/reading.js";
import type { Unit } from "../handlers/handler.js";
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

export interface Assignment extends Engine {
  unit: Unit;
  /** A digest of all that the file's output depends on. */
  basis: string;
  /** Starts a read. If called again, only the last read's notices and inferred schema count. */
  open(bookmark?: unknown): Reading;
  onRecords: (count: number) => void;
}

/** Converts a file in this process. A file of the format `other` is copied, as one record. */
export async function convertLocally(assignment: Assignment): Promise<Converted> {
  const { config, session, unit, basis, onRecords } = assignment;
  if (readOptionsOf(config).format === "other") {
    const parts = [{ ...(await session.stage(unit.input.bytes())), records: 1 }];
    onRecords(1);
    return { parts, rejects: [], counts: countsOf(parts, [], { read: 1, skipped: 0 }) };
  }

  const source: ResumableSource = {
    name: unit.name,
    basis,
    signal: session.signal,
    onRecords,
    // Resuming requires deterministic steps: the same records must be rejected and skipped again.
    canResume: () => !config.enrich && !mayVary(config.filter) && !mayVary(config.transform),
    open(bookmark) {
      const reading = assignment.open(bookmark);
      return { reading, blocks: unit.records(reading) };
    },
  };
  const { writer, reading } = await stageSource(source, assignment);
  try {
    writer.limit.end();
  } catch (error) {
    onRecords(-writer.limit.written);
    throw error;
  }
  const converted = writer.result(reading.decoded);
  // A file with no records still has an output, which replaces that of its earlier version.
  if (converted.parts.length === 0) converted.parts.push(await stageEmpty(session.stage, outputOf(config)));
  return converted;
}
