import type { Logger } from "pino";
import { EXIT } from "./terminal.js";

/** Aborts on SIGINT or SIGTERM. A second signal ends the process. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  // npx passes on a Ctrl-C that the terminal has already sent here, so only a later signal means "now".
  let stoppedAt = Infinity;
  const onSignal = (): void => {
    if (Date.now() - stoppedAt > 1000) process.exit(EXIT.cancelled);
    stoppedAt = Math.min(stoppedAt, Date.now());
    stop.abort();
  };
  process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  return stop.signal;
}

/** JSON lines on stderr. */
export async function openLog(): Promise<Logger> {
  const { pino } = await import("pino");
  return pino(
    { formatters: { level: (level) => ({ level }) }, timestamp: pino.stdTimeFunctions.isoTime },
    process.stderr,
  );
}
