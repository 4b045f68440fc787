import { HarvesterError, type Problem } from "../../lib/problem.js";
import { formatBytes } from "../../lib/units.js";

/** `stall` means that the parent killed the runner, because its event loop was blocked. */
export type Cause = "memory" | "stall" | "crash";

export interface Death {
  cause: Cause;
  /** The signal or exit status. */
  ending: string;
  capBytes: number;
  /** Whether the runner never ran anything but this task, so that no other can be at fault. */
  wasAlone: boolean;
  /** Where to try the task next, apart from most of its neighbours. */
  quarantine: string;
}

/** A task's runner has died under it. */
export class RunnerDied extends Error {
  constructor(readonly death: Death) {
    super(`its process ended (${death.ending})`);
  }
}

/** A single crash may be an operator's `kill`, or the kernel's when some other process has taken the memory. */
const MAX_CRASHES = 3;

/** A request's own work has killed its runner. */
export class TaskToBlame extends HarvesterError {}

/** Decides when a task is to blame for the deaths of its runners. */
export class Blame {
  quarantine?: string;
  private crashes = 0;

  /** Returns the problem that ends the task, or undefined if the task is to be tried again. */
  add({ cause, ending, capBytes, wasAlone, quarantine }: Death): Problem | undefined {
    this.quarantine = quarantine;
    if (!wasAlone || cause === "stall") return undefined;
    if (cause === "memory") {
      return {
        code: "MEMORY_CAP_EXCEEDED",
        message: `This needs more than ${formatBytes(capBytes)} of memory, the cap in HARVESTER_JOB_MEMORY`,
        hint: "Use smaller pages, row groups or records, or simpler expressions. Or have the operator raise HARVESTER_JOB_MEMORY.",
      };
    }
    this.crashes++;
    if (this.crashes < MAX_CRASHES) return undefined;
    return {
      code: "PROCESS_CRASHED",
      message: `A process that ran nothing else ended ${MAX_CRASHES} times in a row, the last time with ${ending}`,
      hint: "Look at the worker's log. After SIGKILL, check that the machine has as much free memory as HARVESTER_JOB_MEMORY.",
    };
  }

  /** The task has worked since, so its earlier crashes no longer count. */
  forgive(): void {
    this.crashes = 0;
  }
}

export function notStarted(reason: string): HarvesterError {
  return new HarvesterError(
    "SERVER_UNAVAILABLE",
    `A process for jobs and samples could not be started: ${reason}`,
    "Look at the server's log, and at its limits on memory and processes.",
  );
}
