import { Unreadable } from "../../clients/tika.js";
import { HarvesterError, messageOf } from "../../lib/problem.js";
import { TimeLimitPassed, withinTimeLimit } from "../../lib/time-limit.js";
import { type Action, type ActionType, isRedaction } from "../../schema/documents/workflow.js";
import { MAIL_TYPE, OUTLOOK_TYPE } from "../extract/media-type.js";
import { boilerplate } from "./actions/boilerplate.js";
import { drop } from "./actions/drop.js";
import { entities } from "./actions/entities.js";
import { extract } from "./actions/extract.js";
import { index } from "./actions/index.js";
import { language } from "./actions/language.js";
import { ocr } from "./actions/ocr.js";
import { sendToQueue } from "./actions/send-to-queue.js";
import { setField } from "./actions/set-field.js";
import { speech } from "./actions/speech.js";
import { advance, traced } from "./rules/engine.js";
import { type Act, readField, type Tools, type Work } from "./work.js";

const ACTIONS: { [Type in ActionType]: Act<Type> } = {
  extract,
  ocr,
  speech,
  language,
  boilerplate,
  entities,
  index,
  drop,
  "set-field": setField,
  "send-to-queue": sendToQueue,
};

/** Actions that add unredacted text, so that earlier redactions must run again after them. */
const ADD_TEXT: ActionType[] = ["extract", "ocr", "speech"];
const SEARCHES: ActionType[] = ["entities", "boilerplate", "set-field"];
/** The time limit for a pattern search, which blocks the event loop and so must end well before a lease expires. */
const MAX_SECONDS = 15;
const TRIES = 3;
const FIRST_PAUSE_MS = 500;

export const ACTION_FAILED = "ACTION_FAILED";

/** The next action to run. Undefined once the workflow has ended. */
export function dueAction({ plan, progress, reason }: Work): Action | undefined {
  return reason ? undefined : plan.steps[progress.at]?.action;
}

/** Goes to the first step that applies, or from a step to the next. */
export function moveOn(work: Work): void {
  const { plan, progress, inherited } = work;
  const next = (): Work["progress"] => advance(plan.steps, progress, (field) => testedValues(work, field), inherited);
  const hasPatterns = plan.steps.some(({ opens, action }) => opens?.when ?? action.when);
  try {
    work.progress = hasPatterns ? withinTimeLimit(MAX_SECONDS, next) : next();
  } catch (error) {
    work.reason = { code: ACTION_FAILED, message: `a condition failed: ${messageOf(error)}` };
  }
}

/**
 * Runs the action that is due, and advances to the next step. Runs and action workers both use only this function. It
 * rejects only when a server is at fault; a fault of the document is recorded in `work.reason`.
 */
export async function perform(work: Work, tools: Tools): Promise<void> {
  const { plan, redacted, text } = work;
  const { metadata } = work.record;
  const action = dueAction(work)!;
  const startedAt = performance.now();
  const noted = (outcome: "ran" | "failed", note?: string): void =>
    void (work.progress = traced(plan.steps, work.progress, {
      outcome,
      note,
      ms: Math.round(10 * (performance.now() - startedAt)) / 10,
    }));
  for (let attempt = 1; ; attempt++) {
    try {
      const note = await act(action, work, tools);
      work.hasText ||= /\S/.test(work.text);
      const hasChanged = work.text !== text || work.record.metadata !== metadata;
      if (ADD_TEXT.includes(action.type) && hasChanged) await redactAgain(work);
      // Removing text, such as a page footer, can join the two halves of a number, so look for entities again.
      else if (removesText(action) && work.text !== text) await redactAgain(work, "entities");
      if (isRedaction(action)) redacted.steps.push(work.progress.at);
      noted("ran", note ?? undefined);
      return work.reason ? undefined : moveOn(work);
    } catch (error) {
      if (error instanceof HarvesterError) throw error;
      const isFinal =
        error instanceof Unreadable ||
        error instanceof TimeLimitPassed ||
        error instanceof RangeError ||
        attempt === TRIES;
      // Pause even after the final attempt: `pause` throws if the run has been stopped.
      await tools.pause(isFinal ? 0 : FIRST_PAUSE_MS * attempt);
      if (!isFinal) continue;
      work.reason =
        error instanceof Unreadable
          ? { code: error.code, message: error.message }
          : { code: ACTION_FAILED, message: `the action ${action.type} failed: ${messageOf(error)}` };
      return noted("failed", work.reason.code);
    }
  }
}

/**
 * Repeats the redactions that have already run. Call it when there is new text, or more numbers are known to be
 * personal.
 */
export async function redactAgain(work: Work, only?: ActionType): Promise<void> {
  for (const step of work.redacted.steps) {
    const { action } = work.plan.steps[step]!;
    if (only === undefined || action.type === only) await act(action, work, {} as Tools);
  }
}

/** An Outlook message also passes as an e-mail, so that one rule covers all mail. */
function testedValues(work: Work, field: string): unknown[] {
  const values = readField(work, field);
  return field === "attrs.mime_type" && values[0] === OUTLOOK_TYPE ? [OUTLOOK_TYPE, MAIL_TYPE] : values;
}

function removesText(action: Action): boolean {
  if (action.type !== "entities" && action.type !== "boilerplate") return false;
  return action.mode === "remove" || action.mode === "replace";
}

function act(action: Action, work: Work, tools: Tools): ReturnType<Act<ActionType>> {
  const run = (): ReturnType<Act<ActionType>> => (ACTIONS[action.type] as Act<ActionType>)(action, work, tools);
  return SEARCHES.includes(action.type) ? withinTimeLimit(MAX_SECONDS, run) : run();
}
