import { Worker } from "node:worker_threads";
import { LIMITS, MIB } from "../../lib/limits.js";
import { compileExpression } from "./compile.js";
import { LongNumber } from "./numbers.js";
import { MAX_SECONDS, type Outcome, type Question } from "./sandbox.js";
import { plainOf } from "./spelling.js";
import { storedJsonOf, valueOf } from "./values.js";

// The process in which expressions run. It has no settings, and may be ended at any moment.

const TICK_MS = 100;

/**
 * A counter that is odd while a record is being evaluated. The watchdog counts its own ticks, not elapsed time, so a
 * pause of the whole machine does not time a record out.
 */
const progress = new Int32Array(new SharedArrayBuffer(4));
const watchdog = `
  const progress = require("node:worker_threads").workerData;
  let last = 0;
  let ticks = 0;
  setInterval(() => {
    const now = Atomics.load(progress, 0);
    ticks = now === last && now % 2 ? ticks + 1 : 0;
    last = now;
    if (ticks >= ${(1000 * MAX_SECONDS) / TICK_MS}) process.kill(process.pid, "SIGALRM");
  }, ${TICK_MS});`;
new Worker(watchdog, { eval: true, workerData: progress }).unref();

const compiled = new Map<string, Awaited<ReturnType<typeof compileExpression>>>();

async function outcomeOf(line: string, expressions: string[]): Promise<Outcome> {
  const results: (string | null)[] = [];
  try {
    const record = valueOf(line);
    for (const text of expressions) {
      if (!compiled.has(text)) compiled.set(text, await compileExpression(text));
      const result: unknown = await compiled.get(text)!.evaluate(record);
      const json = result === undefined ? null : storedJsonOf(result);
      if (json && json.length > LIMITS.recordBytes)
        throw new Error(`its result is larger than ${LIMITS.recordBytes / MIB} MiB`);
      results.push(json);
    }
    return results;
  } catch (error) {
    return { failure: reasonOf(error).slice(0, 300), expression: results.length };
  }
}

function reasonOf(error: unknown): string {
  const { message, value } = error as { message: string; value?: unknown };
  return [value].flat().some((one) => plainOf(one) instanceof LongNumber)
    ? `${message}. A number has too many digits for it: use $round(…, 2) or $string(…)`
    : String(message);
}

/** Sends the outcomes in parts of about 1 MiB, so that large results do not pile up in memory. */
async function answer({ lines, expressions }: Question): Promise<void> {
  let outcomes: Outcome[] = [];
  let size = 0;
  for (const [i, line] of lines.entries()) {
    Atomics.add(progress, 0, 1);
    const outcome = await outcomeOf(line, expressions);
    Atomics.add(progress, 0, 1);
    outcomes.push(outcome);
    size += Array.isArray(outcome) ? outcome.reduce((sum, json) => sum + (json?.length ?? 0), 0) : 0;
    if (size < MIB && i < lines.length - 1) continue;
    await new Promise((resolve) => process.send!(outcomes, resolve));
    if (!process.connected) return;
    outcomes = [];
    size = 0;
  }
}

process.on("message", (question: Question) => void answer(question));
