import { createContext, Script } from "node:vm";
import { forgetPatterns } from "./linear-regex.js";
import { codeOf } from "./problem.js";

export class TimeLimitPassed extends Error {}

let sandbox: { context: { action?: () => unknown }; script: Script } | undefined;

/**
 * Runs `action`, whose cost depends on user input, and stops it at the time limit. `action` must be synchronous and
 * safe to repeat.
 */
export function withinTimeLimit<T>(seconds: number, action: () => T): T {
  const { context, script } = (sandbox ??= { context: createContext({}), script: new Script("action()") });
  for (let used = 0; used < seconds / 2;) {
    const before = process.cpuUsage();
    try {
      return script.runInContext(Object.assign(context, { action }), { timeout: seconds * 1000 }) as T;
    } catch (error) {
      if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
      forgetPatterns();
      // Count only CPU time, so that `action` is retried if it timed out because the process was paused.
      used += process.cpuUsage(before).user / 1e6;
    } finally {
      context.action = undefined;
    }
  }
  throw new TimeLimitPassed(`it takes more than ${seconds} s`);
}
