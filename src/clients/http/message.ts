import { unescape } from "node:querystring";
import type { Readable } from "node:stream";
import { HarvesterError } from "../../lib/problem.js";

export interface HttpRequest {
  method: "GET" | "POST" | "PUT" | "DELETE";
  url: URL;
  /** Names are in lower case. */
  headers: Record<string, string>;
  body?: string | Buffer | Readable;
  /** Whether it goes without credentials, even to their own origin. */
  isAnonymous?: boolean;
  /** For a request that follows an export: the address that started it. Its own address is kept out of messages. */
  exportOf?: URL;
  /** For a job's status: a 302 or 303 is then the reply, so that the result behind it is not downloaded as one. */
  stopsAtResult?: boolean;
}

export interface HttpReply<Body = Buffer> {
  status: number;
  /** Where it came from, after any redirects. */
  url: URL;
  headers: Partial<Record<string, string>>;
  body: Body;
  /** Whether the request for it went without credentials, since it had led to another origin. */
  isAnonymous?: boolean;
  /** Whether a 303 led to it. */
  isSeeOther?: boolean;
  /** For the result of an export: the request that gives it again, without starting another export. */
  resultRequest?: HttpRequest;
}

/** What redirects, retries and waits need of a reply. `bytes` has a short body. */
export type AnyReply = HttpReply<{ readonly bytes?: Buffer; close(): Promise<void> }>;

/** A call that has failed. Its message is free of secrets. */
export class HttpError extends HarvesterError {
  override readonly name: string = "HttpError";

  constructor(
    code: string,
    message: string,
    hint: string,
    /** `isFinal` marks a failure that has had all its tries. `reply` is the one with the status, which is not redacted. */
    readonly facts: { status?: number; isTransient?: boolean; isFinal?: boolean; reply?: HttpReply } = {},
  ) {
    super(code, message, hint);
  }

  /** One code may cover transient and permanent failures, as HTTP_STATUS does, so `facts` decides and not the code. */
  override get isTransient(): boolean {
    return this.facts.isTransient ?? false;
  }
}

/** What `Content-Range` says, as in `0-3/12`, `items 0-3/*` or `bytes 0-99/1000`. */
export function contentRangeOf({
  headers,
}: Pick<HttpReply, "headers">): { unit?: string; first?: number; last?: number; total?: number } | undefined {
  const match = /^\s*(?:([a-z][\w-]*)[ =]+)?(?:(\d+)-(\d+)|\*)\s*\/\s*(?:(\d+)|\*)/i.exec(
    headers["content-range"] ?? "",
  );
  if (!match) return undefined;
  const [first, last, total] = match.slice(2).map((digits) => (digits === undefined ? undefined : Number(digits)));
  return { unit: match[1]?.toLowerCase(), first, last, total };
}

/** A URL for use in messages. The query is left out, since it may hold an API key. */
export function addressOf({ origin, pathname }: URL): string {
  return origin + pathname;
}

/** An address that a server gave. Any credentials in it are dropped. */
export function webAddress(text: string, base?: URL): URL | undefined {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  return url && /^https?:$/.test(url.protocol)
    ? Object.assign(url, { username: "", password: "", hash: "" })
    : undefined;
}

export function withHeaders(request: HttpRequest, headers: HttpRequest["headers"]): HttpRequest {
  return { ...request, headers: { ...request.headers, ...headers } };
}

/** Ranges count the bytes as they are sent, so a file must be sent as it is stored. */
export function asStored(request: HttpRequest): HttpRequest {
  return withHeaders(request, { "accept-encoding": "identity" });
}

/** Keeps the other parameters as they were spelled, which `searchParams` does not. */
export function withoutParams(url: URL, drops: (name: string, value: string) => boolean): URL {
  const decoded = (text: string): string => unescape(text.replaceAll("+", " "));
  const kept = url.search
    .slice(1)
    .split("&")
    .filter((pair) => pair && !drops(decoded(pair.split("=", 1)[0]!), decoded(pair.slice(pair.indexOf("=") + 1))));
  return Object.assign(new URL(url), { search: kept.join("&") });
}

export function withParam(url: URL, name: string, values: string[]): URL {
  const rest = withoutParams(url, (other) => other === name);
  const added = values.map((value) => `${escapeComponent(name)}=${escapeComponent(value)}`);
  return Object.assign(rest, { search: [rest.search.slice(1), ...added].filter(Boolean).join("&") });
}

/** `encodeURIComponent` alone throws on half a surrogate pair. */
export function escapeComponent(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}
