import type { Action, ActionType, Condition, Workflow } from "../../../schema/documents/workflow.js";
import { describeCondition, holds, type ReadField } from "./conditions.js";

export interface Step {
  rule: string;
  /** Set on a rule's first step, with the rule's condition if it has one. */
  opens?: { when?: Condition };
  action: Action;
}

export interface TraceEntry {
  rule: string;
  action: ActionType;
  outcome: "ran" | "skipped" | "failed";
  why: string;
  /** A note on the action's result. */
  note?: string;
  ms?: number;
}

/** How far a document has come. It only moves forward, so no workflow can loop. */
export interface Progress {
  /** The index of the step to run next, or the number of steps once all are done. */
  at: number;
  /** Why that step is due. */
  why: string;
  /** Whether the current rule's condition holds. It is evaluated once, before the rule's first action. */
  rule: { holds: boolean; why?: string };
  trace: TraceEntry[];
}

const DEFAULT_RULE = "default";

/** The actions in order. Extraction and OCR come first and indexing last, unless the workflow places them. */
export function stepsOf({ rules }: Workflow): Step[] {
  const steps = rules.flatMap(({ name, when, actions }, r) =>
    actions.map((action, a): Step => ({
      rule: name ?? `rule ${r + 1}`,
      opens: a === 0 ? { when } : undefined,
      action,
    })),
  );
  const lacks = (type: ActionType): boolean => !steps.some(({ action }) => action.type === type);
  const added = (type: "extract" | "index"): Step[] =>
    lacks(type) ? [{ rule: DEFAULT_RULE, opens: {}, action: { type } }] : [];
  return [...added("extract"), ...steps, ...added("index")].flatMap((step): Step[] =>
    step.action.type === "extract" && lacks("ocr") ? [step, { rule: step.rule, action: { type: "ocr" } }] : [step],
  );
}

export function start(): Progress {
  return { at: -1, why: "", rule: { holds: true }, trace: [] };
}

/**
 * Advances to the next step whose conditions hold for the document as it is now. The steps whose indexes are in
 * `forced` run regardless.
 */
export function advance(steps: Step[], from: Progress, read: ReadField, forced: number[] = []): Progress {
  const trace = [...from.trace];
  const verdictOn = (when?: Condition): Progress["rule"] =>
    when ? { holds: holds(when, read), why: describeCondition(when) } : { holds: true };
  let { rule } = from;
  for (let at = from.at + 1; at < steps.length; at++) {
    const { opens, action } = steps[at]!;
    if (opens) rule = verdictOn(opens.when);
    const own = rule.holds ? verdictOn(action.when) : rule;
    if (own.holds) return { at, rule, trace, why: [rule.why, own.why].filter(Boolean).join(" and ") || "always" };
    if (forced.includes(at)) return { at, rule, trace, why: "it ran on the file that holds this one" };
    trace.push({ rule: steps[at]!.rule, action: action.type, outcome: "skipped", why: `not (${own.why})` });
  }
  return { at: steps.length, why: "", rule, trace };
}

/** Appends the result of the current step to the trace. */
export function traced(
  steps: Step[],
  progress: Progress,
  result: Pick<TraceEntry, "outcome" | "note" | "ms">,
): Progress {
  const { rule, action } = steps[progress.at]!;
  return { ...progress, trace: [...progress.trace, { rule, action: action.type, why: progress.why, ...result }] };
}
