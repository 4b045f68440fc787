import type { Progress } from "../schema/events.js";
import type { Receipt } from "../schema/receipt.js";
import type { StoreSettings } from "../schema/settings.js";
import { plural } from "../schema/words.js";
import { progressLine } from "./progress-bar.js";
import { EXIT, formatBytes, say, sayJson, warnNotice, warnProblem } from "./terminal.js";

interface Reporter {
  intervalMs: number;
  progress(progress: Progress, elapsedMs: number): void;
  finish(receipt: Receipt): void;
}

const FILES_SHOWN = 10;
const CLEAR_LINE = "\r\x1b[K";

/** Shows a run as it goes, cancels it on SIGINT or SIGTERM, and sets the exit status from its receipt. */
export async function showRun(
  { json, store }: { json?: boolean; store: StoreSettings },
  run: (hooks: { signal: AbortSignal; onProgress: (progress: Progress) => void }) => Promise<Receipt>,
): Promise<void> {
  const reporter = process.stderr.isTTY ? terminalReporter : await logReporter();
  const cancel = new AbortController();
  // npx passes on a Ctrl-C that the terminal has already sent here, so only a later signal means "now".
  let cancelledAt = Infinity;
  const onSignal = (): void => {
    if (Date.now() - cancelledAt > 1000) process.exit(EXIT.cancelled);
    cancelledAt = Math.min(cancelledAt, Date.now());
    cancel.abort();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);

  let startedAt: number | undefined;
  let shownAt = Date.now();
  const onProgress = (progress: Progress): void => {
    startedAt ??= Date.now();
    if (Date.now() - shownAt < reporter.intervalMs) return;
    shownAt = Date.now();
    reporter.progress(progress, shownAt - startedAt);
  };
  const receipt = await run({ signal: cancel.signal, onProgress });
  reporter.finish(receipt);
  if (json) sayJson(receipt);
  else say(summaryOf(receipt, store));
  process.exitCode = EXIT[receipt.state];
}

const terminalReporter: Reporter = {
  intervalMs: 100,
  progress(progress, elapsedMs) {
    process.stderr.write(CLEAR_LINE + progressLine(progress, elapsedMs, process.stderr.columns || 80));
  },
  finish({ notices, errors }) {
    process.stderr.write(CLEAR_LINE);
    notices.forEach(warnNotice);
    errors.forEach(warnProblem);
  },
};

async function logReporter(): Promise<Reporter> {
  const { pino } = await import("pino");
  const log = pino(
    { formatters: { level: (level) => ({ level }) }, timestamp: pino.stdTimeFunctions.isoTime },
    process.stderr,
  );
  return {
    intervalMs: 5000,
    progress: (progress) => log.info(progress, "run.progress"),
    finish({ pipeline, run_id, state, counts, totals, notices, errors }) {
      const ofRun = log.child({ pipeline, run_id });
      for (const { message, ...notice } of notices) ofRun.warn(notice, "%s", message);
      for (const { message, ...error } of errors) ofRun.error(error, "%s", message);
      ofRun.info({ state, counts, totals }, "run.finished");
    },
  };
}

function summaryOf({ pipeline, state, counts, files, totals }: Receipt, store: StoreSettings): string {
  const root = "folder" in store ? store.folder.replace(/\/$/, "") : `s3://${store.bucket}`;
  const tally = (["read", "written", "rejected", "skipped"] as const).map(
    (name) => `${counts[name].toLocaleString("en-US")} ${name}`,
  );
  return [
    `${pipeline} ${state}: ${tally.join(", ")}`,
    ...files
      .slice(0, FILES_SHOWN)
      .map(({ key, records, bytes }) => `  ${root}/${key}  ${plural(records, "record")}, ${formatBytes(bytes)}`),
    ...(totals.files > FILES_SHOWN ? [`  and ${plural(totals.files - FILES_SHOWN, "more file")}`] : []),
    ...(counts.rejected > 0 ? [`To see the rejected records: harvester rejects ${pipeline}`] : []),
  ].join("\n");
}
