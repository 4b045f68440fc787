import { type HttpRequest, webAddress, withoutParams } from "../http/message.js";
import { isYes, linkIn, nextInLinkHeader } from "./signs.js";
import type { Envelope } from "../session/envelope.js";
import type { Param } from "../session/request.js";
import { valueIn } from "../../formats/json/lookup.js";
import { type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import { pathKeys } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import type { Pagination } from "../../schema/sources/api.js";

/** A page's number, offset, cursor or address, as JSON. Undefined for a first page that needs none. */
export type PageToken = string | undefined;

/** What a reply shows about the pages after it. */
export interface PageFacts {
  reply: Pick<Envelope, "url" | "headers" | "get">;
  count: number;
  lastRecord(): JsonTree | undefined;
}

/** The next pagination step. `stuck` does not mean complete: more pages may exist, but cannot be reached. */
export type Step = { kind: "next"; token: string } | { kind: "done" } | { kind: "stuck"; why: string };

const DONE: Step = { kind: "done" };

/** Whether pages are addressed by number or offset. Such pages shift when records are added, removed or reordered. */
export function isByNumber(pagination: Pagination | undefined): boolean {
  return pagination?.type === "page" || pagination?.type === "offset";
}

/** Whether a page is asked for only once the page before it has said that it holds more. */
export function namesNextPage(pagination: Pagination): boolean {
  if (pagination.type === "none" || pagination.stop_on_empty) return false;
  const isNamed = pagination.type === "cursor" || pagination.type === "next-url" || pagination.type === "link-header";
  return isNamed || pagination.has_more_path !== undefined;
}

/** Whether pagination depends only on a reply's body, and on no header. */
export function isToldInBody(pagination: Pagination): boolean {
  return !Object.values(pagination).some((value) => /^(header:|link-header$)/i.test(String(value)));
}

/** The paths that pagination looks up in a reply. */
export function replyPathsOf(pagination: Pagination): (string | undefined)[] {
  const checks = [pagination.total_path, pagination.has_more_path];
  if (pagination.type === "cursor") return [...checks, pagination.cursor_path];
  return pagination.type === "next-url" ? [...checks, pagination.next_path] : checks;
}

export function firstToken(pagination: Pagination): PageToken {
  if (pagination.type === "page") return String(pagination.start ?? 1);
  return pagination.type === "offset" ? String(pagination.start ?? 0) : undefined;
}

/** How to request a page: by its own URL, or by parameters added to the configured URL. */
export function pageRequest(pagination: Pagination, token: PageToken): { url?: URL; params: Param[] } {
  if (pagination.type === "none") return { params: [] };
  const param = (name: string, value: string | number | undefined): Param[] =>
    value === undefined ? [] : [{ name, value: String(value), inBody: pagination.in === "body" }];
  const limit = param(pagination.limit_param ?? "limit", pagination.limit);
  switch (pagination.type) {
    case "page":
      return { params: [...param(pagination.page_param ?? "page", token), ...limit] };
    case "offset":
      return { params: [...param(pagination.offset_param ?? "offset", token), ...limit] };
    case "cursor":
    case "keyset":
      return { params: [...param(pagination.cursor_param ?? "cursor", token), ...limit] };
    case "next-url":
    case "link-header":
      return { url: token === undefined ? undefined : new URL(JSON.parse(token) as string), params: limit };
  }
}

/** Some APIs, such as those of OAI-PMH, refuse a cursor that comes with the query that it stands for. */
export function withKeptParams(request: HttpRequest, pagination: Pagination, token: PageToken): HttpRequest {
  if (pagination.type !== "cursor" || !pagination.keep_params || token === undefined) return request;
  const kept = [...pagination.keep_params, pagination.cursor_param ?? "cursor"];
  return { ...request, url: withoutParams(request.url, (name) => !kept.includes(name)) };
}

export function nextPage(pagination: Pagination, token: PageToken, facts: PageFacts): Step {
  const path = pagination.has_more_path;
  const hasMore = path === undefined ? undefined : isYes(facts.reply.get(path));
  if (hasMore === false) return DONE;
  const step = follow(pagination, token, facts, hasMore);
  if (step.kind === "done" && hasMore)
    return { kind: "stuck", why: `${quote(path!)} says that more follows, and the reply gives no way to it` };
  return facts.count === 0 && "stop_on_empty" in pagination && pagination.stop_on_empty ? DONE : step;
}

function follow(pagination: Pagination, token: PageToken, facts: PageFacts, hasMore?: boolean): Step {
  const { reply, count } = facts;
  // A short page does not end pagination, since a server may return fewer records than were asked for.
  switch (pagination.type) {
    case "none":
      return DONE;
    case "page":
      return count > 0 || hasMore ? { kind: "next", token: String(Number(token) + 1) } : DONE;
    case "offset":
      return count > 0 ? { kind: "next", token: String(Number(token) + count) } : DONE;
    case "cursor":
      // Empty pages can come before more data, so only the cursor decides.
      return afterValue(reply.get(pagination.cursor_path)) ?? DONE;
    case "keyset": {
      if (count === 0) return DONE;
      const why = `the page's last record has no ${quote(pagination.cursor_path)}`;
      return (
        afterValue(valueIn(facts.lastRecord() ?? "null", pathKeys(pagination.cursor_path))) ?? { kind: "stuck", why }
      );
    }
    case "next-url":
      return toAddress(linkIn(reply.get(pagination.next_path)), reply.url);
    case "link-header":
      return toAddress(nextInLinkHeader(reply), reply.url);
  }
}

function afterValue(value: JsonTree | undefined): Step | undefined {
  // An XML element with attributes and no text is empty too.
  const isEmpty = value instanceof Map && [...value.keys()].every((key) => key.startsWith("@"));
  const token = value === undefined || isEmpty ? "null" : stringifyTree(value);
  return /^(null|false|""|\[\])$/.test(token) ? undefined : { kind: "next", token };
}

function toAddress(link: string | undefined, base: URL): Step {
  if (link === undefined) return DONE;
  const url = webAddress(link, base);
  if (!url) return { kind: "stuck", why: "the link to the next page is no HTTP address" };
  // A server behind a TLS proxy often links to itself by plain HTTP.
  if (base.protocol === "https:" && url.host === base.host) url.protocol = "https:";
  return { kind: "next", token: JSON.stringify(url.href) };
}
