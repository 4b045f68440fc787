import { quote } from "../../../lib/words.js";
import { type Act, skipped } from "../work.js";

export const drop: Act<"drop"> = (_, work) => {
  work.reason = skipped(`it is dropped by the rule ${quote(work.plan.steps[work.progress.at]!.rule)}`);
};
