import type { StepOutput } from "../step-output.js";
import type { Plan } from "./plan.js";
import type { Evaluate, Evaluation } from "./values.js";

/** What each part of an expression is compiled with. */
export interface Compiler {
  readonly evaluation: Evaluation;
  readonly out: StepOutput;
  value(plan: Plan): Evaluate;
}
