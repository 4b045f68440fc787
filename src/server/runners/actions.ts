import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../../lib/problem.js";
import type { RunningTask } from "./runner.js";
import type { RunnerPool } from "./runner-pool.js";

const RESTART_AFTER_MS = 1000;

/**
 * Keeps a worker for workflow actions alive in a runner of its own. RabbitMQ gives the tasks of a dead one to the next.
 * Resolves once it takes tasks, or has failed to, with a function that drains it.
 */
export async function keepActionsRunning(
  runners: RunnerPool,
  log: Logger,
): Promise<(deadline: AbortSignal) => Promise<void>> {
  let isDraining = false;
  let task: RunningTask | undefined;
  async function keepRunning(onStarted: () => void): Promise<void> {
    while (!isDraining) {
      try {
        const request = { name: "actions", input: {}, owner: "actions", onNews: onStarted };
        task = runners.start(request, { group: "endless", quarantine: "actions" });
        await task.output;
      } catch (error) {
        log.warn({ failure: messageOf(error) }, "actions.down");
        onStarted();
        await sleep(RESTART_AFTER_MS);
      }
    }
  }
  let running: Promise<void>;
  await new Promise<void>((resolve) => {
    running = keepRunning(() => resolve());
  });
  return (deadline) => {
    isDraining = true;
    task?.stop(deadline.aborted ? "cancel" : "suspend");
    deadline.addEventListener("abort", () => task?.stop("cancel"));
    return running;
  };
}
