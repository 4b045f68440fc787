import type { Secrets } from "../clients/secrets.js";
import type { Context } from "../clients/session/context.js";
import type { HttpSession } from "../clients/session/http-session.js";
import { type Config, httpCallOf, neverFailsWhole, readsMessages } from "../schema/config/config.js";
import { compileSteps, type Steps } from "./apply-steps.js";
import type { OutageWatch } from "./enrich-outage.js";
import type { ReplyEvaluator } from "./expressions/reply-evaluator.js";
import type { Sandbox } from "./expressions/sandbox.js";

/** The steps, and the HTTP calls that they share with the source. Each client is loaded only if it is needed. */
export async function openSteps(
  config: Config,
  given: Context,
  isRun = false,
): Promise<{ steps: Steps; httpSession?: HttpSession; close: () => void }> {
  // Buffered Kafka messages are still written after cancellation, so their steps get a signal that never aborts.
  const context = readsMessages(config) ? { ...given, signal: new AbortController().signal } : given;
  const callsHttp = httpCallOf(config) !== undefined;
  const httpSession =
    callsHttp || config.enrich
      ? await (await import("../clients/session/http-session.js")).HttpSession.open(config, context)
      : undefined;
  let evaluator: Promise<ReplyEvaluator> | undefined;
  if (httpSession) {
    httpSession.evaluate = async (...question) => {
      evaluator ??= import("./expressions/reply-evaluator.js").then(
        (loaded) => new loaded.ReplyEvaluator(context.signal),
      );
      return (await evaluator).isTrue(...question);
    };
  }
  const enricher =
    config.enrich && (await (await import("./enrich.js")).openEnricher(config, httpSession!, context, isRun));
  const sandbox = await openSandbox(config, context.signal);
  let steps = compileSteps(config, context.settings, { enrich: enricher?.enrich, sandbox });
  if (enricher) steps = watched(steps, enricher.watch);
  if (httpSession) steps = withRedactedRejects(steps, httpSession.secrets, callsHttp);
  const close = (): void => {
    httpSession?.close();
    sandbox?.close();
    void evaluator?.then((opened) => opened.close());
  };
  return { httpSession, steps, close };
}

/** Undefined if the config has no expression. */
export async function openSandbox(config: Config, signal: AbortSignal): Promise<Sandbox | undefined> {
  if (!(config.filter ?? config.transform)) return undefined;
  return new (await import("./expressions/sandbox.js")).Sandbox(signal, neverFailsWhole(config));
}

export async function withSteps(
  config: Config,
  context: Context & { guard?: (steps: Steps, config: Config) => Steps },
  work: (steps: Steps, httpSession?: HttpSession) => Promise<void>,
): Promise<void> {
  const { steps, httpSession, close } = await openSteps(config, context, true);
  try {
    await work(context.guard?.(steps, config) ?? steps, httpSession);
  } finally {
    close();
  }
}

/** Fails a batch whose last records were rejected only because the service of `enrich` is down. */
function watched(steps: Steps, watch: OutageWatch): Steps {
  return async function* (blocks, readContext) {
    watch.startBatch();
    for await (const block of steps(blocks, readContext)) {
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
  return async function* (blocks, readContext) {
    for await (const block of steps(blocks, readContext)) {
      const rejects = block.rejects.map((reject) => ({
        ...reject,
        reason: secrets.redact(reject.reason),
        raw: isFromApi && !reject.retryable ? secrets.redactBrokenLine(reject.raw) : reject.raw,
      }));
      yield { ...block, rejects };
    }
  };
}
