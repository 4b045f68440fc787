import { unescape } from "node:querystring";
import type { PostgresLogin } from "../../clients/postgres.js";
import { Secrets } from "../../clients/secrets.js";
import { DEFAULT_INTERVAL } from "../../schema/api-source.js";
import { databaseUrl, URL_HINT } from "../../schema/database-rules.js";
import { DATABASE_DEFAULTS, type DatabaseSource } from "../../schema/database-source.js";
import { HarvesterError } from "../../schema/problem.js";
import type { Settings } from "../../schema/settings.js";
import { fillUrl } from "../../schema/template.js";
import { endTimeOf, millisecondsOf } from "../../schema/units.js";
import type { FeedContext, Stretch } from "../feed.js";
import { ticks } from "../polling.js";
import { Sweep } from "./sweep.js";

/** One stretch for each batch of each poll. */
export async function* databaseFeed(context: FeedContext): AsyncGenerator<Stretch, void, undefined> {
  const { clock, signal, isSample } = context;
  const source = context.config.source as DatabaseSource;
  const login = await loginOf(source, context.settings);
  const endTime = endTimeOf(source.end_date);

  const isPolling = source.mode === "polling" && !isSample;
  if (isPolling && endTime <= clock.now().getTime())
    context.notify({
      code: "END_DATE_PASSED",
      message: `source.end_date, ${source.end_date}, has passed, so the table was not read.`,
    });
  context.track(() => ({ source: source.table, bytes_done: 0 }));
  for await (const _tick of isPolling
    ? ticks(millisecondsOf(source.interval ?? DEFAULT_INTERVAL), endTime, clock, signal)
    : [0]) {
    const sweep = new Sweep(login, context);
    try {
      while (sweep.hasMore) yield sweep.nextBatch();
    } finally {
      sweep.close();
    }
  }
}

async function loginOf(
  { url: template, tls, timeout = DATABASE_DEFAULTS.timeout }: DatabaseSource,
  settings: Settings,
): Promise<PostgresLogin> {
  const secrets = new Secrets(settings);
  const url = databaseUrl(fillUrl(template, ({ argument }) => secrets.named(argument!)));
  if (!url)
    throw new HarvesterError(
      "DATABASE_URL_INVALID",
      "source.url, once filled in, is not the address of a database",
      URL_HINT,
    );
  secrets.hide(unescape(url.password));
  return {
    url,
    tls: tls && (await secrets.tls(tls)),
    timeoutMs: millisecondsOf(timeout),
    allowHosts: settings.trust?.allowHosts,
    redact: (text) => secrets.redact(text),
  };
}
