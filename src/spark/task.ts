import { randomUUID } from "node:crypto";
import { sha256Of } from "../formats/content.js";
import type { Notify, ReadContext } from "../formats/read-context.js";
import { StoreError, toProblem } from "../lib/problem.js";
import { Stamper } from "../outputs/lineage.js";
import { stagedBytes, storedRecords } from "../outputs/read-stored.js";
import { RejectFile, type Stager, stagerOf, storedReject } from "../outputs/staging.js";
import { convertLocally, type LocalTask, stageFile } from "../run/conversion.js";
import { outputFingerprint } from "../run/fingerprint.js";
import { newReadContext } from "../run/new-read-context.js";
import type { Config } from "../schema/config/config.js";
import type { StoreSettings } from "../schema/settings/settings.js";
import type { Lineage } from "../schema/stored/lineage.js";
import type { StagedPart } from "../schema/stored/log.js";
import { shiftedByLines, type StoredReject } from "../schema/stored/reject.js";
import { compileSteps, type Steps } from "../steps/apply-steps.js";
import type { StepFindings } from "../steps/step.js";
import { openSandbox } from "../steps/with-steps.js";
import { openStore } from "../storage/stores/open-store.js";
import type { ObjectStore } from "../storage/stores/store.js";
import type { Circumstances, ConvertOrder, RenumberOrder, TaskOrder, TaskReport } from "./orders.js";
import { withTaskFile } from "./task-file.js";

export type { TaskOrder, TaskReport } from "./orders.js";

/** What an executor gives a task. */
export interface Executor {
  store: StoreSettings;
  signal: AbortSignal;
  threads: number;
}

interface Attempt {
  config: Config;
  store: ObjectStore;
  stage: Stager;
  signal: AbortSignal;
  threads: number;
}

/**
 * Makes one attempt at a task. A fault of the file is in the report. Only a fault of the store, or the signal, throws,
 * and the attempt may then be repeated.
 */
export async function runTask(given: unknown, { store: settings, signal, threads }: Executor): Promise<TaskReport> {
  const order = given as TaskOrder;
  const store = await openStore(settings);
  // Attempts at one task may run at once, so each has keys of its own.
  const prefix = `${order.staging}-${randomUUID()}`;
  let stagedFiles = 0;
  const stage = stagerOf(store, () => `${prefix}-${++stagedFiles}`);
  const attempt: Attempt = { config: order.config, store, stage, signal, threads };
  try {
    switch (order.kind) {
      case "convert":
        return await convert(order, attempt);
      case "renumber":
        return { parts: [], rejects: await renumber(order, attempt) };
      case "hash": {
        const sha256 = await withTaskFile(order.file, attempt, ({ input }) => sha256Of(input.bytes()));
        return { parts: [], rejects: [], sha256 };
      }
    }
  } catch (error) {
    return failureOf(error, signal);
  } finally {
    store.close();
  }
}

function failureOf(error: unknown, signal: AbortSignal): TaskReport {
  if (error instanceof StoreError || signal.aborted) throw error;
  return { parts: [], rejects: [], error: toProblem(error) };
}

async function convert(order: ConvertOrder & Circumstances, attempt: Attempt): Promise<TaskReport> {
  const { file, range, inferred, assumedBefore, onlyCounts } = order;
  const { config, signal, threads } = attempt;
  let readContext: ReadContext | undefined;
  let notices: Parameters<Notify>[] = [];
  let findings: StepFindings | undefined;
  const open = (bookmark?: unknown): ReadContext => {
    const ofThisRead: Parameters<Notify>[] = (notices = []);
    const how = { tuning: { ...order.tuning, threads }, mayStartOver: !range, bookmark, assumedBefore, range };
    return (readContext = newReadContext(config, file.name, inferred, (_, notice) => ofThisRead.push(notice), how));
  };

  async function stageAll(task: LocalTask): Promise<TaskReport> {
    if (!range) return { ...(await convertLocally(task)), inferred: readContext?.inferred, table: readContext?.table };
    const floods = { countsFloods: onlyCounts !== "never", ofRange: { isFlooded: onlyCounts === "always" } };
    const { writer, readContext: read } = await stageFile(task, floods);
    const { limit, hasOnlyCounted } = writer;
    const { parts, rejects, counts, schema } = writer.result(read);
    return {
      schema,
      parts,
      rejects,
      counts: hasOnlyCounted ? { ...counts, written: limit.written, rejected: limit.rejected } : counts,
      hasOnlyCounted,
      firstReject: limit.first,
      steps: findings,
      rangeFindings: read.rangeFindings,
    };
  }

  const session = { ...attempt, sequencer: { stamper: () => stamperFrom(order.lineage!) } };
  const sandbox = await openSandbox(config, signal);
  try {
    const onFindings = range && ((found: StepFindings): void => void (findings = found));
    const compiled = compileSteps(config, { trust: order.isTenants || undefined }, { sandbox, onFindings });
    const steps = await withoutErased(compiled, order, attempt.store);
    const report = await withTaskFile(file, attempt, (sourceFile) =>
      stageAll({ config, steps, session, sourceFile, basis: "", signal, open, onRecords: () => undefined }),
    ).catch((error: unknown) => failureOf(error, signal));
    return { ...report, notices, assumptions: readContext?.assumptions };
  } finally {
    sandbox?.close();
  }
}

function stamperFrom(first: Lineage): Stamper {
  let next = first.sequence;
  return new Stamper(first, (count) => {
    next += count;
    return next - count;
  });
}

async function withoutErased(steps: Steps, { config, erasures }: Circumstances, store: ObjectStore): Promise<Steps> {
  if (!erasures) return steps;
  const { borrowErasures } = await import("./lent-erasures.js");
  const { guarded } = await import("../steps/erased/guard.js");
  return guarded(steps, await borrowErasures(store, erasures), config, outputFingerprint(config));
}

async function renumber(order: RenumberOrder, { store, stage, signal }: Attempt): Promise<StagedPart[]> {
  const renumbered: StagedPart[] = [];
  let index = order.rejectsBefore;
  const inWholeFile = ({ id, source, ...reject }: Omit<StoredReject, "format">): StoredReject =>
    storedReject(order.source, index++, shiftedByLines(reject, order.lineShift));
  for (const part of order.rejects) {
    const file = new RejectFile(stage);
    try {
      for await (const rejects of storedRecords<Omit<StoredReject, "format">>(part.staged, stagedBytes(store, part))) {
        signal.throwIfAborted();
        await file.add(rejects.map(inWholeFile));
      }
      renumbered.push((await file.end())!);
    } finally {
      await file.abandon();
    }
  }
  return renumbered;
}
