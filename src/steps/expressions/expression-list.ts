import { INPUT, MAX_INPUT_BYTES, OUTPUT } from "../../formats/json/index-layout.js";
import { LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import { DEFER } from "../compiled/compiled-step.js";
import { newCompiler } from "../compiled/expressions/evaluators.js";
import type { Plan } from "../compiled/expressions/plan.js";
import { compileWriter } from "../compiled/expressions/writers.js";
import { StepOutput } from "../compiled/step-output.js";
import { planExpression } from "./planner.js";
import type { Outcome, Sandbox } from "./sandbox.js";

/** These bound the work on one record, and the results of one call. The rest is left to the sandbox and its limits. */
const MAX_EXPRESSIONS = 100;
const MAX_RESULTS_LENGTH = 64 * MAX_INPUT_BYTES;

/** Each expression's result as JSON, or null if it has none. */
type Results = (string | null)[];
/** Gives undefined for each deferred record. */
type Compiled = (lines: string[]) => (Results | undefined)[];

/** Several expressions on the same records: compiled if all of them can be, with the sandbox for the rest. */
export class ExpressionList {
  private readonly compiled: Compiled | undefined;

  constructor(
    private readonly expressions: string[],
    private readonly sandbox: Sandbox,
    fastPath: boolean,
  ) {
    if (!fastPath || expressions.length === 0 || expressions.length > MAX_EXPRESSIONS) return;
    const plans = expressions.flatMap((text) => planExpression(text).plan ?? []);
    if (plans.length === expressions.length) this.compiled = unlessDeferred(() => compile(plans));
  }

  async evaluate(lines: string[]): Promise<Outcome[]> {
    const outcomes = this.compiled?.(lines) ?? lines.map(() => undefined);
    const deferred = lines.filter((_, i) => outcomes[i] === undefined);
    const late = deferred.length > 0 ? await this.sandbox.evaluate(this.expressions, deferred) : [];
    let next = 0;
    return outcomes.map((outcome) => outcome ?? late[next++]!);
  }
}

function compile(plans: Plan[]): Compiled {
  const record = new LazyRecord();
  const out = new StepOutput(record);
  const expressions = plans.map((plan) => {
    const compiler = newCompiler(plan, { record, out });
    return { evaluation: compiler.evaluation, write: compileWriter(plan, compiler) };
  });

  function resultsOf(line: string): Results {
    const bytes = Buffer.from(`${line}\n`);
    if (bytes.length > MAX_INPUT_BYTES) throw DEFER;
    record.load(bytes);
    if (record.index(INPUT) === 0) throw DEFER;
    out.at = OUTPUT;
    return expressions.map(({ evaluation, write }) => {
      const start = out.at;
      evaluation.begin();
      return write(ROOT) ? record.bytes.toString("utf8", start, out.at) : null;
    });
  }

  return (lines) => {
    let length = 0;
    const outcomes = lines.map((line) => {
      const results = length < MAX_RESULTS_LENGTH ? unlessDeferred(() => resultsOf(line)) : undefined;
      length += out.at - OUTPUT;
      return results;
    });
    for (const { evaluation } of expressions) evaluation.endBlock();
    return outcomes;
  };
}

function unlessDeferred<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error === DEFER) return undefined;
    throw error;
  }
}
