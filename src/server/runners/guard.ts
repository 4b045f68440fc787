import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { writeFile } from "node:fs/promises";
import { Worker } from "node:worker_threads";
import { builtFile } from "../../lib/built-file.js";
import type { WatchdogData } from "./messages.js";

/** Puts this process and its children under a watchdog. Returns a function that gives the bytes they use. */
export function guardThisProcess(capBytes: number, parent: number): () => number {
  const memory = new Float64Array(new SharedArrayBuffer(Float64Array.BYTES_PER_ELEMENT));
  const workerData: WatchdogData = { capBytes, parent, memory };
  const watchdog = new Worker(builtFile("server/runners/watchdog.js"), { workerData, execArgv: [], env: {} });
  watchdog.unref();

  const children = new Set<number>();
  subscribe("child_process", (message) => {
    const child = (message as { process: ChildProcess }).process;
    child.once("spawn", () => {
      children.add(child.pid!);
      watchdog.postMessage([...children]);
    });
    child.once("exit", () => {
      children.delete(child.pid!);
      watchdog.postMessage([...children]);
    });
  });

  // If the whole machine runs out of memory, Linux then kills a runner, and not the process that serves.
  writeFile("/proc/self/oom_score_adj", "1000", { flag: "r+" }).catch(() => undefined);
  return () => memory[0]!;
}
