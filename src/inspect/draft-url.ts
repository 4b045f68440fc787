import type { HttpReply } from "../clients/http/message.js";
import type { Context } from "../clients/session/context.js";
import { HttpSession } from "../clients/session/http-session.js";
import { RequestBuilder } from "../clients/session/request.js";
import { Downloads } from "../handlers/url/downloads.js";
import type { Config } from "../schema/config/config.js";
import { pipelineIdFrom } from "../schema/config/pipeline-id.js";
import { ConfigError, validateConfig } from "../schema/config/validate.js";
import type { UrlSource } from "../schema/sources/url.js";
import { hasPageParameter } from "./draft-api.js";
import { draftConfig } from "./draft-config.js";

const FILE_NAME = /\.(csv|tsv|txt|jsonl|ndjson|parquet|xls[xm]|zip|gz)$/i;
const REPLY_TYPE = /^text\/|json|[/+]xml\b|csv|javascript/i;

/** Drafts a `url` source, and reads the whole file with it. Undefined if the address is an API's. */
export async function draftUrlConfig(
  { url, headers }: Pick<UrlSource, "url" | "headers">,
  context: Context,
): Promise<(Config & { source: UrlSource }) | undefined> {
  const source: UrlSource = { type: "url", url, headers, format: "other", retry: { attempts: 2 } };
  const validation = validateConfig({ id: "draft", source: { ...source, type: "api", format: undefined } });
  if (!validation.ok) throw new ConfigError(validation.problems);
  const httpSession = await HttpSession.ofCall(source, "draft", context);
  try {
    const request = new RequestBuilder(httpSession.secrets).build(source);
    const reply = await httpSession.source!.client.open(request);
    await reply.body.close();
    if (!isFile(reply, request.url)) return undefined;
    for await (const { input } of new Downloads(source, httpSession, context.notify).fetch({ isDue: () => true })) {
      const draft = await draftConfig(input, context.notify);
      const { type, ...reading } = draft.source;
      return {
        ...draft,
        id: pipelineIdFrom(input.name),
        source: { type: "url", url, headers, ...reading } as UrlSource,
      };
    }
    return undefined;
  } finally {
    httpSession.close();
  }
}

/** Anything with a sign of pages is an API, since a `url` source would read only the first of them. */
function isFile({ status, url, headers }: HttpReply<unknown>, asked: URL): boolean {
  if (status !== 200 || /rel="?next/.test(headers.link ?? "") || hasPageParameter(asked)) return false;
  const type = headers["content-type"] ?? "text/plain";
  const isDownload = /^\s*attachment/i.test(headers["content-disposition"] ?? "") || !REPLY_TYPE.test(type);
  return isDownload || FILE_NAME.test(asked.pathname) || FILE_NAME.test(url.pathname);
}
