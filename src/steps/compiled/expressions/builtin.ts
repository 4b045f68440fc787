import type { Plan } from "./plan.js";
import type { Evaluation, Value } from "./values.js";

export type Call = (evaluation: Evaluation, first: Value, second: Value, third: Value) => Value;

/** The compiled form of one of JSONata's functions. */
export interface Builtin {
  /** The fewest and the most operands. */
  takes: [number, number];
  /** Whether the context stands in for a first operand that is left out, as in `name.$trim()`. */
  takesContext?: boolean;
  /** Whether its second operand is a number, so that a number in the first place shows that one is left out. */
  takesNumberSecond?: boolean;
  givesSequence?: boolean;
  /** Gives undefined if the operands have no compiled form, as with a rare picture for a date. */
  compile(operands: Plan[]): Call | undefined;
}

/** A function of one operand, which gives nothing for nothing. */
export function unary(call: (evaluation: Evaluation, value: Value) => Value): Builtin {
  return {
    takes: [1, 1],
    takesContext: true,
    compile: () => (evaluation, value) => (value === undefined ? undefined : call(evaluation, value)),
  };
}
