import type { Outcome, Sandbox } from "../../expressions/sandbox.js";
import { Unfit } from "../../formats/reading.js";
import { literalKeysOf } from "../../schema/expression.js";

/** A record that `filter` has left out. */
export const SKIPPED = Symbol("skipped");

/** A record's JSON, or what has become of it. */
export type Fate = string | Unfit | typeof SKIPPED;

/** Gives a fate for each record, in order. */
export type ExpressionStep = (records: string[]) => Promise<Fate[]>;

export function filterStep(expression: string, sandbox: Sandbox, onNothing: () => void): ExpressionStep {
  return stepOf("filter", expression, sandbox, (result, record) => {
    if (result === null) onNothing();
    if (result === "true") return record;
    return result === null || result === "false" || result === "null"
      ? SKIPPED
      : new Unfit(`filter gives ${result.slice(0, 40)}, not true or false`);
  });
}

/** `unseen` holds the keys that the expression spells out, until some record gets them. */
export function transformStep(expression: string, sandbox: Sandbox, unseen: Set<string>): ExpressionStep {
  for (const key of literalKeysOf(expression)) unseen.add(key);
  return stepOf("transform", expression, sandbox, (result) => {
    if (!result?.startsWith("{"))
      return new Unfit(`transform gives ${result?.slice(0, 40) ?? "nothing"}, not an object`);
    for (const key of unseen) if (result.includes(`${JSON.stringify(key)}:`)) unseen.delete(key);
    return result;
  });
}

function stepOf(
  name: string,
  expression: string,
  sandbox: Sandbox,
  fateOf: (result: string | null, record: string) => Fate,
): ExpressionStep {
  return async (records) =>
    (await sandbox.evaluate([expression], records)).map((outcome: Outcome, i) =>
      Array.isArray(outcome) ? fateOf(outcome[0]!, records[i]!) : new Unfit(`${name} fails: ${outcome.failure}`),
    );
}
