// The program that Spark starts for each task. It reads one line, and writes its report as one line.
// A status other than 0 makes Spark try the task again, and puts standard error into Spark's logs.
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../lib/problem.js";
import { FAILURE_PREFIX, fromLine, type TaskInput, toLine } from "../spark/cluster-wire.js";
import { runTask } from "../spark/task.js";
import { openStore } from "../storage/stores/open-store.js";

const WATCH_INTERVAL_MS = 1000;
/** How long a stopped task has to end its own child processes. */
const STOP_GRACE_MS = 500;
/** Spark counts a task as one core, so it converts on its main thread. */
const THREADS = 0;

const executorPid = process.ppid;
const { store: sent, marker, order } = fromLine(await text(process.stdin)) as TaskInput;
const storeSettings = { ...sent, server: { ...sent.server, url: new URL(sent.server.url) } };
const stopper = new AbortController();

function fail(error: unknown): never {
  const { keys } = sent.server;
  const secrets = keys === "aws" ? [] : [keys.sessionToken, keys.secretKey];
  let message = messageOf(error).replaceAll(/\s+/g, " ");
  for (const secret of secrets) if (secret) message = message.replaceAll(secret, "***");
  process.stderr.write(`${FAILURE_PREFIX}${message.slice(0, 1000)}\n`);
  process.exit(1);
}

function stop(reason: string): void {
  const error = new Error(reason);
  stopper.abort(error);
  setTimeout(() => fail(error), STOP_GRACE_MS);
}

// Node's own report of an uncaught error would print its properties, which may hold a request's headers.
process.on("uncaughtException", fail);
setInterval(() => {
  if (process.ppid !== executorPid) stop("its executor has ended");
}, WATCH_INTERVAL_MS);

const store = await openStore(storeSettings);
if (!(await store.stat(marker))) fail(`the run has stopped, or ${store.location} is not the run's store`);

/** Spark does not end a TRANSFORM's process when it kills the task, so the process watches for that itself. */
async function watchMarker(): Promise<void> {
  // A store that cannot be reached fails the task through the task's own requests.
  const isWanted = (): Promise<unknown> => store.stat(marker).catch(() => true);
  do await sleep(WATCH_INTERVAL_MS);
  while (await isWanted());
  stop("the run no longer waits for this task");
}

void watchMarker();

const report =
  order === undefined
    ? process.version
    : await runTask(order, { store: storeSettings, signal: stopper.signal, threads: THREADS }).catch(fail);
// A stopped task's report may tell of the stop as if it were a fault of the file.
if (stopper.signal.aborted) fail(stopper.signal.reason);
process.stdout.write(`${toLine(report)}\n`, () => process.exit(0));
