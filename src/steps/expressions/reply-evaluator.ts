import type { Evaluate } from "../../clients/session/http-session.js";
import { HarvesterError } from "../../lib/problem.js";
import { ExpressionList } from "./expression-list.js";
import { Sandbox } from "./sandbox.js";

/** Evaluates a source's expressions on its replies. Calls may overlap, and take turns in a sandbox of their own. */
export class ReplyEvaluator {
  private readonly sandbox: Sandbox;
  private readonly lists = new Map<string, ExpressionList>();
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(signal: AbortSignal) {
    this.sandbox = new Sandbox(signal);
  }

  readonly isTrue: Evaluate = async (key, expression, json) => {
    const list = this.lists.get(expression) ?? new ExpressionList([expression], this.sandbox, true);
    this.lists.set(expression, list);
    const turn = this.lastTurn.then(() => list.evaluate([json]));
    this.lastTurn = turn.catch(() => undefined);
    const outcome = (await turn)[0]!;
    if (!Array.isArray(outcome)) throw unusable(`${key} fails: ${outcome.failure}`);
    const result = outcome[0] ?? "null";
    if (!/^(true|false|null)$/.test(result)) throw unusable(`${key} gives ${kindOf(result)}, not true or false`);
    return result === "true";
  };

  close(): void {
    this.sandbox.close();
  }
}

/** The value itself is not shown, since it may hold a secret. */
function kindOf(json: string): string {
  return { '"': "a text", "[": "a list", "{": "an object" }[json[0]!] ?? "a number";
}

function unusable(message: string): HarvesterError {
  return new HarvesterError("API_CONDITION_FAILED", message, "Write a test, as in code = 999 or $exists(error).");
}
