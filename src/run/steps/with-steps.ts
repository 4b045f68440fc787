import type { Calls } from "../../handlers/api/calls.js";
import type { Surroundings } from "../../handlers/handler.js";
import { type Config, isTopic } from "../../schema/config.js";
import { compileSteps, type Steps } from "./apply-steps.js";

/** The steps, and the HTTP calls that they share with the source. The HTTP client is loaded only if there are any. */
export async function openSteps(config: Config, around: Surroundings): Promise<{ steps: Steps; calls?: Calls }> {
  if (config.source.type !== "api" && !config.enrich) return { steps: compileSteps(config, around.settings) };
  const [{ Calls }, { enricherOf }] = await Promise.all([import("../../handlers/api/calls.js"), import("./enrich.js")]);
  // A topic's buffer is still written after a signal.
  const calls = await Calls.open(
    config,
    isTopic(config.source) ? { ...around, signal: new AbortController().signal } : around,
  );
  return { steps: compileSteps(config, around.settings, config.enrich && enricherOf(config, calls)), calls };
}

export async function withSteps(
  config: Config,
  around: Surroundings,
  work: (steps: Steps, calls?: Calls) => Promise<void>,
): Promise<void> {
  const { steps, calls } = await openSteps(config, around);
  await work(steps, calls).finally(() => calls?.close());
}
