import type { Problem } from "../lib/problem.js";
import { formatBytes } from "../lib/units.js";
import { formatCount, plural } from "../lib/words.js";
import type { ScheduleOptions } from "../pipeline/schedule.js";
import type { StoreSettings } from "../schema/settings/settings.js";
import type { Progress } from "../schema/stored/events.js";
import { addToTally, emptyTally, type Notice, type Receipt } from "../schema/stored/receipt.js";
import { ORIGINALS } from "../storage/keys.js";
import { commandActor } from "./audited.js";
import { openLog, stopSignal } from "./process.js";
import { progressLine } from "./progress-bar.js";
import { EXIT, say, sayJson, warn, warnNotice, warnProblem } from "./terminal.js";

interface Reporter {
  intervalMs: number;
  progress(progress: Progress, elapsedMs: number): void;
  error(problem: Problem): void;
  notice(notice: Notice): void;
  sleep(until: Date): void;
  finish(receipt: Receipt): void;
}

interface View {
  json?: boolean;
  store: StoreSettings;
  /** With many runs, each receipt takes one line. */
  isRepeated?: boolean;
  /** The receipt of an endless run may be months away, so its notices are shown as they come. */
  isEndless?: boolean;
}

type Hooks = Required<
  Pick<
    ScheduleOptions,
    "actor" | "signal" | "onProgress" | "onError" | "onNotice" | "onWaiting" | "onReceipt" | "onSleep"
  >
>;

const FILES_SHOWN = 10;
const CLEAR_LINE = "\r\x1b[K";

/** Shows a run as it goes, and sets the exit status from its receipt. */
export async function showRun(view: View, run: (hooks: Hooks) => Promise<Receipt>): Promise<void> {
  const hooks = await watchRuns(view);
  const receipt = await run(hooks);
  hooks.onReceipt(receipt);
  process.exitCode = exitStatusOf(receipt);
}

/** A refused edit is a fault of the config, like one that is not valid. */
export function exitStatusOf({ state, errors }: Receipt): number {
  return errors.some(({ code }) => code === "CONFIG_CHANGED" || code === "CONFIG_SUPERSEDED")
    ? EXIT.usage
    : EXIT[state];
}

/** Returns the hooks that display runs as they go, and cancel them on SIGINT or SIGTERM. */
export async function watchRuns({ json, store, isRepeated, isEndless }: View): Promise<Hooks> {
  const reporter = process.stderr.isTTY ? terminalReporter : await logReporter();
  let startedAt: number | undefined;
  let shownAt = Date.now();
  let waitsUntil: string | undefined;
  /**
   * The errors and notices already printed, so that the receipt does not repeat them. Capped like a receipt's lists.
   */
  let shown = emptyTally();
  return {
    actor: commandActor(),
    signal: stopSignal(),
    onProgress(progress) {
      startedAt ??= Date.now();
      const isNewWait = progress.waiting && progress.waiting.until !== waitsUntil;
      if (Date.now() - shownAt < reporter.intervalMs && !isNewWait) return;
      shownAt = Date.now();
      waitsUntil = progress.waiting?.until;
      reporter.progress(progress, shownAt - startedAt);
    },
    onError(problem) {
      addToTally(shown, { errors: [problem] });
      reporter.error(problem);
    },
    onNotice(notice) {
      if (!isEndless) return;
      addToTally(shown, { notices: [notice] });
      reporter.notice(notice);
    },
    onWaiting: (notice) => reporter.notice(notice),
    onSleep: (until) => reporter.sleep(until),
    onReceipt(receipt) {
      const errors = without(shown.errors, receipt.errors);
      const notices = without(shown.notices, receipt.notices);
      reporter.finish({ ...receipt, errors, notices });
      shown = emptyTally();
      startedAt = undefined;
      if (json) sayJson(receipt, isRepeated ? 0 : 2);
      else say(summaryOf(receipt, store));
    },
  };
}

function without<T extends { message: string }>(shown: T[], all: T[]): T[] {
  const messages = new Set(shown.map(({ message }) => message));
  return all.filter(({ message }) => !messages.has(message));
}

const terminalReporter: Reporter = {
  intervalMs: 100,
  progress(progress, elapsedMs) {
    process.stderr.write(CLEAR_LINE + progressLine(progress, elapsedMs, process.stderr.columns || 80));
  },
  error(problem) {
    process.stderr.write(CLEAR_LINE);
    warnProblem(problem);
  },
  notice(notice) {
    process.stderr.write(CLEAR_LINE);
    warnNotice(notice);
  },
  sleep: (until) => warn(`The next run is at ${until.toISOString()}`),
  finish({ notices, errors }) {
    process.stderr.write(CLEAR_LINE);
    notices.forEach(warnNotice);
    errors.forEach(warnProblem);
  },
};

async function logReporter(): Promise<Reporter> {
  const log = await openLog();
  return {
    intervalMs: 5000,
    progress: (progress) => log.info(progress, "run.progress"),
    error: ({ message, ...error }) => log.error(error, "%s", message),
    notice: ({ message, ...notice }) => log.warn(notice, "%s", message),
    sleep: (until) => log.info({ next_run_at: until.toISOString() }, "schedule.waiting"),
    finish({ pipeline, run_id, state, counts, totals, notices, errors }) {
      const ofRun = log.child({ pipeline, run_id });
      for (const { message, ...notice } of notices) ofRun.warn(notice, "%s", message);
      for (const { message, ...error } of errors) ofRun.error(error, "%s", message);
      ofRun.info({ state, counts, totals }, "run.finished");
    },
  };
}

function summaryOf(
  { pipeline, operation, state, counts, files, totals, documents }: Receipt,
  store: StoreSettings,
): string {
  const root = "folder" in store ? store.folder.replace(/\/?$/, "/") : `s3://${store.bucket}/${store.prefix}`;
  const tally = (["read", "written", "rejected", "skipped"] as const).map(
    (name) => `${formatCount(counts[name])} ${name}`,
  );
  const subject = operation ? `${pipeline} ${operation}` : pipeline;
  return [
    operation && counts.read === 0 ? `${subject} ${state}` : `${subject} ${state}: ${tally.join(", ")}`,
    ...files
      .slice(0, FILES_SHOWN)
      .map(
        ({ key, records, bytes }) =>
          `  ${key.startsWith(ORIGINALS) ? key : root + key}  ${plural(records, "record")}, ${formatBytes(bytes)}`,
      ),
    ...(totals.files > FILES_SHOWN ? [`  and ${plural(totals.files - FILES_SHOWN, "more file")}`] : []),
    ...(documents
      ? [
          `Documents: ${Object.entries(documents)
            .map(([name, count]) => `${count} ${name}`)
            .join(", ")}`,
        ]
      : []),
    ...(counts.rejected > 0 ? [`To see the rejected records: harvester rejects ${pipeline}`] : []),
  ].join("\n");
}
