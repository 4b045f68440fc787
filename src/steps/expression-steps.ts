import { JsonCursor } from "../formats/json/cursor.js";
import { type Notify, RecordError } from "../formats/read-context.js";
import { quoteAll } from "../lib/words.js";
import { literalKeysOf } from "../schema/config/expression.js";
import { GAVE_NOTHING, GAVE_VALUE } from "./compiled/expressions/steps.js";
import { planExpression } from "./expressions/planner.js";
import type { Outcome, Sandbox } from "./expressions/sandbox.js";
import type { RecordJson } from "./record-json.js";
import { SKIPPED, type Stage, type Step, type StepResult } from "./step.js";

export const filterStep: Step = ({ filter }, { sandbox }) => {
  if (filter === undefined) return undefined;
  const { plan } = planExpression(filter);
  return { setup: plan && { kind: "filter", plan }, open: ({ notify }) => filterStage(filter, sandbox!, notify) };
};

export const transformStep: Step = ({ transform }, { sandbox }) => {
  if (transform === undefined) return undefined;
  const { plan } = planExpression(transform);
  const keys = literalKeysOf(transform);
  return {
    setup: plan && { kind: "transform", plan, keys },
    open: ({ notify }) => transformStage(transform, keys, sandbox!, notify),
  };
};

function filterStage(expression: string, sandbox: Sandbox, notify: Notify): Stage {
  let hadValue = false;
  let hadNoValue = false;
  return {
    takes: "text",
    apply: evaluator("filter", expression, sandbox, (result, record) => {
      if (result === null) hadNoValue = true;
      else hadValue = true;
      if (result === "true") return record;
      if (result === null || result === "false" || result === "null") return SKIPPED;
      return new RecordError(`filter gives ${result.slice(0, 40)}, not true or false`);
    }),
    noteFound(found) {
      hadValue ||= found.includes(GAVE_VALUE);
      hadNoValue ||= found.includes(GAVE_NOTHING);
    },
    saveFindings: () => ({ hadValue, hadNoValue }),
    mergeFindings(other: { hadValue: boolean; hadNoValue: boolean }) {
      hadValue ||= other.hadValue;
      hadNoValue ||= other.hadNoValue;
    },
    report() {
      if (hadValue || !hadNoValue) return;
      notify("FILTER_GIVES_NOTHING", "filter has no value for any record, so all are skipped. Check the names in it.");
    },
  };
}

function transformStage(expression: string, keys: string[], sandbox: Sandbox, notify: Notify): Stage {
  /** The expression's literal keys that no output record has had yet. */
  const unseen = new Set(keys);
  return {
    takes: "text",
    apply: evaluator("transform", expression, sandbox, (result) => {
      if (!result?.startsWith("{"))
        return new RecordError(`transform gives ${result?.slice(0, 40) ?? "nothing"}, not an object`);
      if (unseen.size > 0) new JsonCursor(Buffer.from(result)).eachMember((key) => unseen.delete(key));
      return result;
    }),
    noteFound(found) {
      for (const key of found) unseen.delete(key);
    },
    saveFindings: () => [...unseen],
    mergeFindings(unseenThere: string[]) {
      for (const key of unseen) if (!unseenThere.includes(key)) unseen.delete(key);
    },
    report({ hasPassed }) {
      if (!hasPassed || unseen.size === 0) return;
      const message = `transform has no value for ${quoteAll(unseen)} in any record. Check the names in it.`;
      notify("TRANSFORM_GIVES_NOTHING", message);
    },
  };
}

function evaluator(
  name: string,
  expression: string,
  sandbox: Sandbox,
  resultOf: (result: string | null, record: RecordJson) => StepResult,
): (records: RecordJson[]) => Promise<StepResult[]> {
  return async (records) =>
    (await sandbox.evaluate([expression], records)).map((outcome: Outcome, i) =>
      Array.isArray(outcome)
        ? resultOf(outcome[0]!, records[i]!)
        : new RecordError(`${name} fails: ${outcome.failure}`),
    );
}
