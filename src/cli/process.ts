import type { Logger } from "pino";
import { EXIT } from "./terminal.js";

let stoppedAt = Infinity;

/** Aborts on SIGINT or SIGTERM. A second signal ends the process. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  const onSignal = (): void => {
    // npx forwards a Ctrl-C that the terminal has already sent here, so only a signal more than a second later forces
    // an exit.
    if (Date.now() - stoppedAt > 1000) process.exit(EXIT.cancelled);
    stoppedAt = Math.min(stoppedAt, Date.now());
    stop.abort();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  return stop.signal;
}

/** Forces an exit after a stop signal, since a call abandoned by the cancel may still hold a socket open. */
export function exitIfStopped(): void {
  if (stoppedAt < Infinity) process.stdout.write("", () => setTimeout(() => process.exit(), 1000).unref());
}

/** JSON lines on stderr. */
export async function openLog(): Promise<Logger> {
  const { pino } = await import("pino");
  return pino(
    { formatters: { level: (level) => ({ level }) }, timestamp: pino.stdTimeFunctions.isoTime },
    process.stderr,
  );
}
