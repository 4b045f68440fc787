import { readFileSync, writeSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import { startOf } from "../../storage/log/lease.js";
import { OVER_CAP, type WatchdogData } from "./messages.js";

// A thread in each runner, which works even while the runner's main thread is stuck. It kills the runner when that
// passes its memory cap, or when the runner's parent has died.

const MEMORY_EVERY_MS = 25;
const PARENT_EVERY_MS = 200;
const STDOUT = 1;

const { capBytes, parent, memory } = workerData as WatchdogData;
/** The process ids of the runner's own children, which are sandboxes for expressions. */
let children: number[] = [];

/** Leaves out the pages of Node itself, which all processes share. Without /proc, only a sandbox's heap limit applies. */
function privateBytesOf(pid: number): number {
  try {
    const [, kibibytes = 0] = /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "latin1")) ?? [];
    return 1024 * Number(kibibytes);
  } catch {
    return 0;
  }
}

function killRunner(): void {
  for (const pid of [...children, process.pid]) {
    try {
      process.kill(pid, "SIGKILL");
    } catch {
      // That child has just ended.
    }
  }
}

function checkMemory(): void {
  const bytes = children.reduce((sum, pid) => sum + privateBytesOf(pid), process.memoryUsage.rss());
  memory[0] = bytes;
  if (bytes <= capBytes) return;
  try {
    writeSync(STDOUT, OVER_CAP);
  } finally {
    killRunner();
  }
}

function checkParent(): void {
  // An orphan gets a new parent id, except on Windows.
  if (process.ppid !== parent || startOf(parent) === undefined) killRunner();
}

parentPort!.on("message", (pids: number[]) => (children = pids));
setInterval(checkMemory, MEMORY_EVERY_MS);
setInterval(checkParent, PARENT_EVERY_MS);
