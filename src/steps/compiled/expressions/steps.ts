import { OPEN_BRACE } from "../../../formats/ascii.js";
import { ROOT } from "../../../formats/json/lazy-record.js";
import {
  type CompiledStep,
  DEFERRED,
  type Findings,
  KEPT,
  LEFT_OUT,
  REWRITTEN,
  type Verdict,
} from "../compiled-step.js";
import type { Workspace } from "../step-output.js";
import type { Compiler } from "./compiler.js";
import { newCompiler } from "./evaluators.js";
import type { Plan } from "./plan.js";
import { ValueWriter } from "./value-writer.js";
import type { Evaluate, Evaluation } from "./values.js";
import { compileWriter, memberWritersOf, objectWriter, type Write } from "./writers.js";

export interface FilterSetup {
  kind: "filter";
  plan: Plan;
}

export interface TransformSetup {
  kind: "transform";
  plan: Plan;
  /** The literal keys of a transform that is one object. Its findings are those that a record has got. */
  keys: string[];
}

/** The findings of a filter. */
export const GAVE_VALUE = "value";
export const GAVE_NOTHING = "nothing";

/** The compiled form of `filter`. Its reference is in steps/expression-steps.ts. */
export class CompiledFilter implements CompiledStep {
  private readonly evaluation: Evaluation;
  private readonly evaluate: Evaluate;
  private gaveValue = false;
  private gaveNothing = false;

  constructor({ plan }: FilterSetup, workspace: Workspace) {
    const compiler = newCompiler(plan, workspace);
    this.evaluation = compiler.evaluation;
    this.evaluate = compiler.value(plan);
  }

  apply(): Verdict {
    this.evaluation.begin();
    const result = this.evaluate(ROOT);
    if (result === undefined) this.gaveNothing = true;
    else if (result === true || result === false || result === null) this.gaveValue = true;
    else return DEFERRED;
    return result === true ? KEPT : LEFT_OUT;
  }

  takeFindings(): Findings {
    this.evaluation.endBlock();
    const found = [...(this.gaveValue ? [GAVE_VALUE] : []), ...(this.gaveNothing ? [GAVE_NOTHING] : [])];
    this.gaveValue = false;
    this.gaveNothing = false;
    return { found };
  }
}

interface WatchedKey {
  readonly name: string;
  /** Whether the latest record has the key. */
  isWritten: boolean;
}

/** The compiled form of `transform`. Its reference is in steps/expression-steps.ts. */
export class CompiledTransform implements CompiledStep {
  private readonly evaluation: Evaluation;
  private readonly write: Write;
  private readonly keys: WatchedKey[];
  private unseen: WatchedKey[];

  constructor(
    { plan, keys }: TransformSetup,
    private readonly workspace: Workspace,
  ) {
    const compiler = newCompiler(plan, workspace);
    const members = plan.kind === "object" ? memberWritersOf(plan, compiler) : undefined;
    this.evaluation = compiler.evaluation;
    this.keys = members ?? keys.map((name) => ({ name, isWritten: false }));
    this.unseen = this.keys;
    if (members) this.write = objectWriter(members, compiler);
    else this.write = keys.length > 0 ? watchingWriter(plan, this.keys, compiler) : compileWriter(plan, compiler);
  }

  apply(): Verdict {
    const { record, out } = this.workspace;
    const start = out.at;
    this.evaluation.begin();
    if (!this.write(ROOT) || record.bytes[start] !== OPEN_BRACE) return DEFERRED;
    if (this.unseen.length > 0 && this.unseen.some(isWritten))
      this.unseen = this.unseen.filter((key) => !isWritten(key));
    return REWRITTEN;
  }

  takeFindings(): Findings {
    this.evaluation.endBlock();
    const found = this.keys.filter((key) => !this.unseen.includes(key)).map(({ name }) => name);
    this.unseen = this.keys;
    return { found };
  }
}

function isWritten(key: WatchedKey): boolean {
  return key.isWritten;
}

/** For an object whose keys are not all fixed. */
function watchingWriter(plan: Plan, keys: WatchedKey[], compiler: Compiler): Write {
  const { evaluation, out } = compiler;
  const writer = new ValueWriter(evaluation, out);
  const evaluate = compiler.value(plan);
  return (context) => {
    const object = evaluate(context);
    const members = new Map(evaluation.entries(object));
    for (const key of keys) key.isWritten = members.has(key.name);
    writer.write(object);
    return true;
  };
}
