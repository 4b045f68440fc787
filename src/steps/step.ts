import type { Explosion } from "../formats/json/exploder.js";
import type { ReadContext, RecordError } from "../formats/read-context.js";
import type { Config } from "../schema/config/config.js";
import type { StepSetup } from "./compiled/compilers.js";
import type { ExplodeSetup, PathFindings } from "./compiled/explode.js";
import type { Sandbox } from "./expressions/sandbox.js";
import type { RecordJson } from "./record-json.js";

/** A record that `filter` has left out. */
export const SKIPPED = Symbol("skipped");

/** A step's result for one record: its JSON, an error, or `SKIPPED`. */
export type StepResult = RecordJson | RecordError | typeof SKIPPED;

export interface Enricher {
  /** Returns the records in order, each with its reply added or replaced by the error of its call. */
  apply: (records: Buffer[]) => Promise<(Buffer | RecordError)[]>;
  sliceSize: () => number;
}

/** The services that a run provides to its steps. */
export interface StepServices {
  isTenants: boolean;
  enrich?: Enricher;
  sandbox?: Sandbox;
  /** Set for one range of a file. It is called in place of the steps' reports, which need the whole file. */
  onFindings?: (findings: StepFindings) => void;
}

/** What the steps have seen in one range of a file. Plain data. */
export interface StepFindings extends Pick<StageSummary, "hasPassed" | "present"> {
  fieldsApplied?: boolean;
  pinsApplied?: boolean;
  /** Each stage's `saveFindings`. */
  stages: unknown[];
}

/** An entry of the registry of steps. It is called once a run, and gives undefined if the config does not use the step. */
export type Step = (config: Config, services: StepServices) => PreparedStep | undefined;

export interface PreparedStep {
  /** What the step's compiled form is made from. Undefined if it has none, as when an expression uses a rare function. */
  setup: StepSetup | undefined;
  /** Is called once for each file or batch. Undefined if the reader has done the step's work itself. */
  open(readContext: ReadContext): Stage | ExplodeStage | undefined;
}

/** A step's reference form, at work on one file or batch. It gives one result for each record, in order. */
export type Stage = (TextStage | NormalStage) & StageTraits;

export interface StageTraits {
  /** The most records that it may be given at its next call. */
  sliceSize?: () => number;
  /** Whether the step only accepts or rejects records. Those it rejects still count as showing which fields exist. */
  onlyJudges?: boolean;
  /** Is told of the `Findings.found` of the step's compiled form. */
  noteFound?(names: string[]): void;
  /** For a step that is given paths: those that no record so far has had. */
  unmatched?(): string[];
  /** What `report` needs to know of the records so far, as plain data. */
  saveFindings?(): unknown;
  /** Takes the `saveFindings` of a later range of the same file. */
  mergeFindings?(findings: unknown): void;
  /** Gives its notices, after the last record. */
  report?(summary: StageSummary): void;
}

interface TextStage {
  takes: "text";
  apply(records: RecordJson[]): StepResult[] | Promise<StepResult[]>;
}

/** It takes and gives records with normal keys: each once, and in one spelling. See formats/json/normal-keys.ts. */
interface NormalStage {
  takes: "normal";
  apply(records: Buffer[]): (Buffer | RecordError)[] | Promise<(Buffer | RecordError)[]>;
}

/** The reference form of `explode`, which gives several records for one. Its compiled form is fused with no other. */
export interface ExplodeStage extends StageTraits {
  takes: "parent";
  setup: ExplodeSetup;
  /** The compiled form takes no path with an index. */
  isCompiled: boolean;
  explode(parent: Buffer): Explosion | RecordError;
  /** Is told what the compiled form has seen in these parents. */
  noteFindings(findings: PathFindings[], parents: Buffer): void;
}

export interface StageSummary {
  /** Whether a record has come out of the last step that changes records. */
  hasPassed: boolean;
  /** The step's unmatched paths over the whole source, resumed parts included. Undefined if no record has passed. */
  unmatched?: string[];
  /** The keys at the top of the first records. */
  present: string[];
}

/** Changes or refuses one record, which has normal keys. */
export interface StepWithPaths {
  apply(record: Buffer): Buffer | RecordError;
  /** The paths that no record given to it has had. */
  unmatched(): string[];
  /** `present` are the keys at the top of the first records. */
  report(unmatched: string[], present: string[]): void;
}
