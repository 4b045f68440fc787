import type { Secrets } from "../clients/secrets.js";
import type { Calls } from "../clients/session/calls.js";
import type { Surroundings } from "../clients/session/context.js";
import { type Config, httpCallOf, neverFailsWhole, readsMessages } from "../schema/config/config.js";
import { compileSteps, type Steps } from "./apply-steps.js";
import type { OutageWatch } from "./enrich-outage.js";

/** The steps, and the HTTP calls that they share with the source. Each client is loaded only if it is needed. */
export async function openSteps(
  config: Config,
  given: Surroundings,
  isRun = false,
): Promise<{ steps: Steps; calls?: Calls; close: () => void }> {
  // Buffered Kafka messages are still written after cancellation, so their steps get a signal that never aborts.
  const around = readsMessages(config) ? { ...given, signal: new AbortController().signal } : given;
  const callsHttp = httpCallOf(config) !== undefined;
  const calls =
    callsHttp || config.enrich
      ? await (await import("../clients/session/calls.js")).Calls.open(config, around)
      : undefined;
  const enricher = config.enrich && (await (await import("./enrich.js")).openEnricher(config, calls!, around, isRun));
  const sandbox =
    (config.filter ?? config.transform)
      ? new (await import("./expressions/sandbox.js")).Sandbox(around.signal, neverFailsWhole(config))
      : undefined;
  let steps = compileSteps(config, around.settings, { enrich: enricher?.enrich, sandbox });
  if (enricher) steps = watched(steps, enricher.watch);
  if (calls) steps = withRedactedRejects(steps, calls.secrets, callsHttp);
  const close = (): void => {
    calls?.close();
    sandbox?.close();
  };
  return { calls, steps, close };
}

export async function withSteps(
  config: Config,
  around: Surroundings,
  work: (steps: Steps, calls?: Calls) => Promise<void>,
): Promise<void> {
  const { steps, calls, close } = await openSteps(config, around, true);
  await work(steps, calls).finally(close);
}

/** Fails a batch whose last records were rejected only because the service of `enrich` is down. */
function watched(steps: Steps, watch: OutageWatch): Steps {
  return async function* (blocks, reading) {
    watch.startBatch();
    for await (const block of steps(blocks, reading)) {
      const isSavePoint = block.bookmark === true;
      yield isSavePoint && watch.isInDoubt ? { ...block, bookmark: undefined } : block;
    }
    await watch.endBatch();
  };
}

/**
 * Redacts secrets in rejects. Replies are already free of credentials. A reject's reason, and the raw text of an API
 * reject that cannot be retried, are only read by people, so all other secrets are removed from them too.
 */
function withRedactedRejects(steps: Steps, secrets: Secrets, isFromApi: boolean): Steps {
  return async function* (blocks, reading) {
    for await (const block of steps(blocks, reading)) {
      const rejects = block.rejects.map((reject) => ({
        ...reject,
        reason: secrets.redact(reject.reason),
        raw: isFromApi && !reject.retryable ? secrets.redactBrokenLine(reject.raw) : reject.raw,
      }));
      yield { ...block, rejects };
    }
  };
}
