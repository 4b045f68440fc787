import type { Calls } from "../../handlers/api/calls.js";
import type { Surroundings } from "../../handlers/handler.js";
import { type Config, isTopic } from "../../schema/config.js";
import { compileSteps, type Steps } from "./apply-steps.js";

/** The steps, and the HTTP calls that they share with the source. Each client is loaded only if it is needed. */
export async function openSteps(
  config: Config,
  given: Surroundings,
): Promise<{ steps: Steps; calls?: Calls; close: () => void }> {
  // A topic's buffer is still written after a signal.
  const around = isTopic(config.source) ? { ...given, signal: new AbortController().signal } : given;
  const calls =
    config.source.type === "api" || config.enrich
      ? await (await import("../../handlers/api/calls.js")).Calls.open(config, around)
      : undefined;
  const enrich = config.enrich && (await import("./enrich.js")).enricherOf(config, calls!);
  const sandbox =
    (config.filter ?? config.transform)
      ? new (await import("../../expressions/sandbox.js")).Sandbox(around.signal)
      : undefined;
  return {
    calls,
    steps: compileSteps(config, around.settings, { enrich, sandbox }),
    close: () => (calls?.close(), sandbox?.close()),
  };
}

export async function withSteps(
  config: Config,
  around: Surroundings,
  work: (steps: Steps, calls?: Calls) => Promise<void>,
): Promise<void> {
  const { steps, calls, close } = await openSteps(config, around);
  await work(steps, calls).finally(close);
}
