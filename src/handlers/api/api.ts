import { type ApiSource, DEFAULT_INTERVAL } from "../../schema/api-source.js";
import { usesWindow } from "../../schema/sources/api.js";
import { Seal } from "../../schema/seal.js";
import { placeholdersIn, stringsIn } from "../../schema/template.js";
import { millisecondsOf, startTimeOf } from "../../schema/units.js";
import type { FeedContext, Stretch } from "../feed.js";
import { ticks } from "../polling.js";
import { CursorRules } from "./cursor.js";
import { type Api, Poll } from "./poll.js";
import { identitiesOf } from "./recogniser.js";

/** One call of the API with all its pages, or one for each poll. */
export async function* apiFeed(context: FeedContext): AsyncGenerator<Stretch, void, undefined> {
  const { config, clock, calls } = context;
  const source = config.source as ApiSource;
  const intervalMs = millisecondsOf(source.interval ?? DEFAULT_INTERVAL);
  const api: Api = {
    ...context,
    source,
    windowStart: source.window_start ? startTimeOf(source.window_start) : clock.now().getTime() - intervalMs,
    connection: calls!.source!,
    secrets: calls!.secrets,
    cursors: source.incremental && new CursorRules(source.incremental),
    hasWindow: usesWindow(source),
    seal: sealOf(source, context),
  };
  if (source.mode !== "polling" || context.isSample) return yield new Poll(api);
  for await (const _tick of ticks(source, context, "the API was not called")) yield new Poll(api);
}

/** A page's address or cursor may hold a credential, so it is stored encrypted. It also opens only for the same request. */
function sealOf(source: ApiSource, { config, settings }: FeedContext): Seal {
  const { url, method, headers, query, body, auth, records_path, incremental } = source;
  const request = [url, method, headers, query, body, auth, records_path, incremental, identitiesOf(config)];
  const secrets = [...stringsIn(request)]
    .flatMap(([text]) => placeholdersIn(text))
    .map(({ argument }) => settings.secret(argument ?? ""));
  return new Seal(JSON.stringify([request, { ...source.pagination, max_requests: undefined }, secrets]));
}
