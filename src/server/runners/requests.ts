import { randomUUID } from "node:crypto";
import { Blame, RunnerDied, TaskToBlame } from "./death.js";
import type { RunnerPool } from "./runner-pool.js";
import type { TaskInput, TaskName, TaskOutput } from "./tasks.js";

/** Does a request's work in a runner. If the runner dies, the work is repeated, until it ends or is itself to blame. */
export async function inRunner<Name extends Exclude<TaskName, "job" | "actions">>(
  runners: RunnerPool,
  name: Name,
  input: TaskInput<Name>,
  signal: AbortSignal,
): Promise<TaskOutput<Name>> {
  const owner = randomUUID();
  const blame = new Blame();
  for (;;) {
    signal.throwIfAborted();
    const task = runners.start({ name, input, owner }, { group: "request", quarantine: blame.quarantine });
    const cancel = (): void => task.stop("cancel");
    signal.addEventListener("abort", cancel);
    try {
      return (await task.output) as TaskOutput<Name>;
    } catch (error) {
      if (!(error instanceof RunnerDied)) throw error;
      const problem = blame.add(error.death);
      if (problem) throw new TaskToBlame(problem.code, problem.message, problem.hint);
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  }
}
