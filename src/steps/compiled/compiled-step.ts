/** What a compiled step has done with a record. */
export type Verdict = typeof KEPT | typeof REWRITTEN | typeof LEFT_OUT | typeof DEFERRED;
export const KEPT = 0;
/** The step has written a record to its output, in this one's place. */
export const REWRITTEN = 1;
export const LEFT_OUT = 2;
/**
 * The record goes through the steps' reference forms, from its first step on. Every reject and every rare case is
 * deferred, so each rule and each message is written once.
 */
export const DEFERRED = 3;

/** Thrown to defer a record from deep inside a step. Returning `DEFERRED` is far quicker. */
export const DEFER = new Error("the record is deferred");

/** What a step has seen in one block, for its notices. */
export interface Findings {
  /** Of the names that the step looks out for, such as the paths in `fields`, those that a record has had. */
  found: string[];
  /** The keys at the top of some records, for a hint about a misspelt name. */
  present?: string[];
}

/** A step as synchronous code over bytes. It must give the very bytes that its reference form gives, or else defer. */
export interface CompiledStep {
  /** Is applied to the current record of the workspace. */
  apply(): Verdict;
  /** Returns the findings since the last call. */
  takeFindings?(): Findings;
}
