import { Seal } from "../../lib/seal.js";
import { millisecondsOf, startTimeOf } from "../../lib/units.js";
import { placeholdersIn, stringsIn } from "../../schema/config/template.js";
import { usesWindow } from "../../schema/sources/api.js";
import type { ApiSource } from "../../schema/sources/api.js";
import { identifyingNames } from "../../schema/sources/for-each.js";
import { DEFAULT_INTERVAL } from "../../schema/sources/shared-rules.js";
import { ticks } from "../polling.js";
import type { SourceBatch, StreamContext } from "../stream-source.js";
import type { ApiContext, NextStep } from "./api-context.js";
import { CursorRules } from "./cursor.js";
import { identitiesOf } from "./deduplicator.js";
import { fanOutBatches } from "./for-each/fan-out.js";
import { Poll } from "./poll.js";
import { offsetOf } from "./window.js";

/** Yields one batch per poll, or per window of a poll, with all its pages. Unless the mode is "polling", there is only one poll. */
export async function* apiStream(context: StreamContext): AsyncGenerator<SourceBatch, void, undefined> {
  const { config, clock, httpSession } = context;
  const source = config.source as ApiSource;
  const intervalMs = millisecondsOf(source.interval ?? DEFAULT_INTERVAL);
  const startedAt = clock.now().getTime();
  const intervalAgo = startedAt - intervalMs + Math.min(0, offsetOf({ source }));
  const api: ApiContext = {
    ...context,
    source,
    windowStart: source.window_start ? startTimeOf(source.window_start) : intervalAgo,
    connection: httpSession!.source!,
    secrets: httpSession!.secrets,
    cursors: source.incremental && new CursorRules(source.incremental),
    hasWindow: usesWindow(source),
    seal: sealOf(source, context),
    polledAt: startedAt,
  };
  if (source.mode !== "polling" || context.isSample || context.side) return yield* batchesOfPoll(api);
  for await (const _tick of ticks(source, context, "the API was not called"))
    yield* batchesOfPoll({ ...api, polledAt: clock.now().getTime() });
}

/** A window that fails or is incomplete ends the poll, so that the position never passes it. */
function* batchesOfPoll(api: ApiContext): Generator<SourceBatch, void, undefined> {
  if (api.source.for_each) return yield* fanOutBatches(api);
  let step: NextStep | undefined;
  do {
    const poll: Poll = new Poll({ ...api, step });
    yield poll;
    step = poll.isCommitted ? poll.nextStep : undefined;
  } while (step);
}

/**
 * The cipher for resume tokens, since a page's URL or cursor may hold a credential. Its key derives from the request,
 * so a token cannot be decrypted after the request changes.
 */
function sealOf(source: ApiSource, { config, settings }: StreamContext): Seal {
  const { url, method, headers, query, body, auth, records_path, incremental } = source;
  const request: unknown[] = [url, method, headers, query, body, auth, records_path, incremental, identitiesOf(config)];
  if (source.for_each) request.push([...identifyingNames(source), source.for_each.into ?? ""]);
  const secrets = [...stringsIn(request)]
    .flatMap(([text]) => placeholdersIn(text))
    .map(({ argument }) => settings.secret(argument ?? ""));
  return new Seal(JSON.stringify([request, { ...source.pagination, max_requests: undefined }, secrets]));
}
