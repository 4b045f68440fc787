import { type Static, Type } from "@sinclair/typebox";
import { byType, oneOf, section, text } from "./building-blocks.js";
import type { Fault, KeyPath } from "./fault.js";

export const DEFAULT_MAX_REQUESTS = 100_000;

const place = Type.Optional(
  oneOf(["query", "body"], { description: "Where the parameters go. In the body they are paths.", default: "query" }),
);

const totalKeys = {
  total_path: Type.Optional(
    text("Where the reply states how many records there are in all.", "meta.total", "header:X-Total-Count"),
  ),
  has_more_path: Type.Optional(text("Where the reply says whether more pages follow. Absent means no.", "has_more")),
};

export const walkKeys = {
  max_requests: Type.Optional(
    Type.Integer({
      minimum: 1,
      description: "The most pages in one run or poll, or for one record of `enrich`.",
      default: DEFAULT_MAX_REQUESTS,
    }),
  ),
  ...totalKeys,
  ignore_total: Type.Optional(
    Type.Boolean({
      description: "For an API whose `total` or page count is not that of the records asked for.",
      default: false,
    }),
  ),
  stop_on_empty: Type.Optional(
    Type.Boolean({ description: "End at an empty page, though it names a next one.", default: false }),
  ),
};

const limit = Type.Optional(Type.Integer({ minimum: 1, description: "The page size to ask for." }));
const sizeKeys = { limit, limit_param: Type.Optional(text("Its parameter. Default: `limit`.")), in: place };

export const Pagination = byType(
  [
    section({
      type: Type.Literal("page"),
      page_param: Type.Optional(text("The page number's parameter. Default: `page`.")),
      start: Type.Optional(Type.Integer({ minimum: 0, description: "The first page's number.", default: 1 })),
      ...sizeKeys,
      ...walkKeys,
    }),
    section({
      type: Type.Literal("offset"),
      offset_param: Type.Optional(text("The offset's parameter. Default: `offset`.")),
      start: Type.Optional(Type.Integer({ minimum: 0, description: "The first record's offset.", default: 0 })),
      ...sizeKeys,
      ...walkKeys,
    }),
    section({
      type: Type.Literal("cursor"),
      cursor_path: text("Where the reply has the next page's cursor.", "meta.next_cursor", "header:X-Next-Cursor"),
      cursor_param: Type.Optional(text("The parameter that takes it. Default: `cursor`.")),
      keep_params: Type.Optional(
        Type.Array(Type.String(), {
          description: "The only other query parameters that are sent with a cursor. Default: all.",
          examples: [["verb"]],
        }),
      ),
      ...sizeKeys,
      ...walkKeys,
    }),
    section({
      type: Type.Literal("keyset"),
      cursor_path: text("The field of a page's last record that the next page starts after.", "id"),
      cursor_param: text("The parameter that takes it.", "starting_after"),
      ...sizeKeys,
      ...walkKeys,
    }),
    section({
      type: Type.Literal("next-url"),
      next_path: text("Where the reply has the next page's address, a link object, or a list of links.", "links.next"),
      ...sizeKeys,
      ...walkKeys,
    }),
    section({ type: Type.Literal("link-header"), ...sizeKeys, ...walkKeys }),
    section({ type: Type.Literal("none"), ...totalKeys }),
  ],
  { description: "How to get the next page.", examples: [{ type: "page", page_param: "page" }] },
);

export type Pagination = Static<typeof Pagination>;

/** `at` is where the call stands in the config. */
export function* paginationFaults(
  { pagination, method, body }: { pagination?: Pagination; method?: string; body?: unknown },
  at: KeyPath,
): Generator<Fault> {
  if (!pagination || pagination.type === "none") return;
  if (pagination.in === "body" && (typeof body === "string" || Array.isArray(body) || method === "GET")) {
    const hint = "Change the body, or use the query.";
    yield { at: [...at, "pagination", "in"], message: "needs a POST whose body is an object", hint };
  }
  if (pagination.limit_param && !pagination.limit) {
    const hint = "Add the page size, or remove limit_param.";
    yield { at: [...at, "pagination", "limit"], message: "is missing", hint };
  }
}
