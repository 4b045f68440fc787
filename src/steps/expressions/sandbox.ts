import { type ChildProcess, fork } from "node:child_process";
import { RepeatedKey } from "../../formats/json/tree.js";
import { builtFile } from "../../lib/built-file.js";
import { MIB } from "../../lib/limits.js";
import { codeOf, HarvesterError, messageOf } from "../../lib/problem.js";
import { bytesOf, isLarge, type RecordJson } from "../record-json.js";

export interface Question {
  expressions: string[];
  lines: string[];
}

/** For one record: each expression's result as JSON, or null if it has none. Or else which one failed, and why. */
export type Outcome = (string | null)[] | { failure: string; expression?: number };

export const MAX_SECONDS = 3;

const MAX_HEAP_MB = 256;
const MAX_RESULT_BYTES = 128 * MIB;
/** Past this, it is the expression that is at fault and not the records. */
const MAX_OVERRUNS_IN_A_ROW = 3;
const IDLE_MS = 5000;

/** Runs expressions in a process of their own, which ends when one takes too much time or memory. One call at a time. */
export class Sandbox {
  private child?: ChildProcess;
  private idle?: NodeJS.Timeout;
  private overruns = 0;

  /** With `neverFailsWhole`, a cost that would fail a file fails only records, so that a table or topic moves on. */
  constructor(
    private readonly signal?: AbortSignal,
    private readonly neverFailsWhole = false,
  ) {}

  async evaluate(expressions: string[], records: RecordJson[]): Promise<Outcome[]> {
    if (expressions.length === 0) return records.map(() => []);
    if (!records.some(isLarge)) return this.evaluateLines(expressions, records.map(String));

    // Of a large record, the process gets only what the expressions read.
    const { partsReadBy } = await import("./record-parts.js");
    const failures = new Map<number, Outcome>();
    const lines = records.flatMap((record, i) => {
      try {
        return String(isLarge(record) ? partsReadBy(expressions, bytesOf(record)) : record);
      } catch (error) {
        if (!(error instanceof RepeatedKey)) throw error;
        failures.set(i, { failure: error.message, expression: 0 });
        return [];
      }
    });
    const outcomes = await this.evaluateLines(expressions, lines);
    let next = 0;
    return records.map((_, i) => failures.get(i) ?? outcomes[next++]!);
  }

  close(): void {
    clearTimeout(this.idle);
    this.child?.kill("SIGKILL");
    this.child = undefined;
  }

  private async evaluateLines(expressions: string[], lines: string[]): Promise<Outcome[]> {
    clearTimeout(this.idle);
    const outcomes: Outcome[] = [];
    try {
      // After a death the rest go one by one, which shows the record that caused it.
      for (let size = lines.length; outcomes.length < lines.length;) {
        const before = outcomes.length;
        const death = await this.ask({ expressions, lines: lines.slice(before, before + size) }, outcomes);
        if (outcomes.length > before) this.overruns = 0;
        if (death && size === 1) outcomes.push(this.overrun(death));
        if (death) size = 1;
      }
      return outcomes;
    } catch (error) {
      if (!this.neverFailsWhole || codeOf(error) !== "EXPRESSION_TOO_COSTLY") throw error;
      return lines.map((_, i) => outcomes[i] ?? { failure: messageOf(error) });
    } finally {
      this.idle = setTimeout(() => this.close(), IDLE_MS).unref();
    }
  }

  private overrun(failure: string): Outcome {
    if (this.neverFailsWhole || ++this.overruns < MAX_OVERRUNS_IN_A_ROW) return { failure };
    this.overruns = 0;
    throw tooCostly(`${failure}, for ${MAX_OVERRUNS_IN_A_ROW} records in a row`);
  }

  /** Adds the outcomes as they come. Gives what the process died of, if it did. */
  private ask(question: Question, outcomes: Outcome[]): Promise<string | undefined> {
    this.signal?.throwIfAborted();
    if (!this.child?.connected) this.child = startChild();
    const { child, signal } = this;
    const end = outcomes.length + question.lines.length;
    let bytes = 0;
    return new Promise((resolve, reject) => {
      const settle = (result?: string | Error): void => {
        child.off("message", onMessage).off("exit", onExit).off("error", settle);
        signal?.removeEventListener("abort", onAbort);
        if (result !== undefined) this.close();
        if (result instanceof Error) reject(result);
        else resolve(result);
      };
      const onMessage = (some: Outcome[]): void => {
        for (const outcome of some) {
          outcomes.push(outcome);
          if (Array.isArray(outcome)) for (const json of outcome) bytes += json?.length ?? 0;
        }
        if (bytes > MAX_RESULT_BYTES)
          settle(tooCostly(`it makes more than ${MAX_RESULT_BYTES / MIB} MiB of one block of records`));
        else if (outcomes.length === end) settle();
      };
      const onExit = (status: number | null, cause: string | null): void => {
        if (cause === "SIGALRM") settle(`it takes more than ${MAX_SECONDS} s`);
        else if (cause === "SIGABRT" || cause === "SIGTRAP") settle(`it needs more than ${MAX_HEAP_MB} MB`);
        else
          settle(
            new HarvesterError(
              "EXPRESSIONS_STOPPED",
              `the process for expressions ended (${cause ?? status})`,
              "Run again.",
            ),
          );
      };
      const onAbort = (): void => settle(new Error("the run was stopped"));
      child.on("message", onMessage).on("exit", onExit).on("error", settle);
      signal?.addEventListener("abort", onAbort);
      child.send(question, () => undefined);
    });
  }
}

function startChild(): ChildProcess {
  return fork(builtFile("steps/expressions/child.js"), {
    execArgv: [`--max-old-space-size=${MAX_HEAP_MB}`],
    env: {},
    stdio: "ignore",
    serialization: "advanced",
    // A Ctrl-C that lets a topic's buffer land must not end it.
    detached: true,
  }).on("error", () => undefined);
}

function tooCostly(why: string): HarvesterError {
  return new HarvesterError("EXPRESSION_TOO_COSTLY", `an expression cannot be used: ${why}`, "Simplify it.");
}
