import { type Static, type TUnsafe, Type } from "@sinclair/typebox";
import { byType, duration, oneOf, SCALAR, type Scalar, section, size, text } from "./building-blocks.js";
import { Pagination } from "./pagination.js";

export const CALL_DEFAULTS = { timeout: "60s", max_reply_size: "1GB", attempts: 5, delay: "500ms", max_wait: "1h" };

/** Names of headers and parameters that hold credentials. */
export const SECRET_NAME = /auth|token|key$|secret|pass|pwd|sig|cookie|session|credential|appid/i;

/** Names of an item's members that hold credentials. A plain `key` is more often an id. */
export const SECRET_MEMBER = /token|secret|passw|api_?key/i;

function scalars(description: string): TUnsafe<Record<string, Scalar>> {
  return Type.Unsafe({ type: "object", additionalProperties: { type: SCALAR }, description });
}

/** The keys that say what to send. */
const requestKeys = {
  url: text("The address, with `http://` or `https://`.", "https://api.example.com/v1/readings"),
  method: Type.Optional(oneOf(["GET", "POST"], { description: "Default: `GET`, and `POST` when there is a body." })),
  headers: Type.Optional(scalars("Request headers. They go to the origin of `url` and to no other.")),
  query: Type.Optional(
    Type.Unsafe<Record<string, Scalar | Scalar[]>>({
      type: "object",
      additionalProperties: { type: [...SCALAR, "array"], items: { type: SCALAR } },
      description: "Query parameters, not escaped. A list repeats its parameter.",
    }),
  ),
  body: Type.Optional(
    Type.Unsafe<string | object>({
      type: ["object", "array", "string"],
      description: "Sent as JSON, or as a form under that `Content-Type`. Text is sent as it is.",
    }),
  ),
};

const Auth = byType(
  [
    section({
      type: Type.Literal("basic"),
      username: Type.String({ description: "The user name." }),
      password: Type.String({ description: "The password." }),
    }),
    section({ type: Type.Literal("bearer"), token: text("Sent as `Authorization: Bearer <token>`.") }),
    section({
      type: Type.Literal("api-key"),
      value: text("The key.", "${secret:API_KEY}"),
      in: Type.Optional(oneOf(["header", "query"], { description: "Where it is sent.", default: "header" })),
      name: Type.Optional(text("The header or parameter. Default: `X-API-Key`, or `api_key` in the query.")),
    }),
    section(
      {
        type: Type.Literal("login"),
        ...requestKeys,
        url: text("The address that gives a token."),
        token_path: text("Where the token is in the reply.", "data.token", "header:X-Auth-Token"),
        expires_in_path: Type.Optional(
          text("Where its life in seconds is. Default: `expires_in`, or the `exp` of a JSON Web Token."),
        ),
        header: Type.Optional(
          text("The header that takes the bare token. Default: `Authorization`, with `Bearer` before the token."),
        ),
      },
      { description: "A call that gives a token. It takes `method`, `headers`, `query` and `body` too." },
    ),
    section({
      type: Type.Literal("oauth2"),
      token_url: text("The token endpoint."),
      client_id: text("The client's id."),
      client_secret: Type.Optional(text("The client's secret. Required without `refresh_token`.")),
      refresh_token: Type.Optional(text("With it, the grant is `refresh_token`; without, `client_credentials`.")),
      scope: Type.Optional(text("Scopes, with spaces between them.")),
      params: Type.Optional(scalars("More form fields for the token request, such as `audience`.")),
      client_auth: Type.Optional(
        oneOf(["body", "basic"], { description: "How the client's id and secret are sent.", default: "body" }),
      ),
    }),
  ],
  { description: "How to sign in.", examples: [{ type: "bearer", token: "${secret:API_TOKEN}" }] },
);

export const tlsKeys = {
  ca: Type.Optional(text("The CA certificates to trust, in place of the usual ones: PEM text or a file's path.")),
  cert: Type.Optional(text("A client certificate: PEM text or a file's path.")),
  key: Type.Optional(text("Its private key: PEM text or a file's path.")),
};

/** The keys that every outbound HTTP call shares. */
export const callKeys = {
  ...requestKeys,
  auth: Type.Optional(Auth),
  error_path: Type.Optional(
    text("A reply is an error when this holds anything but null, false, 0, or an empty text, list or object.", "error"),
  ),
  timeout: Type.Optional(duration("The time for one request, up to its last byte.", CALL_DEFAULTS.timeout)),
  max_reply_size: Type.Optional(size("The most that one reply may hold, unpacked.", CALL_DEFAULTS.max_reply_size)),
  retry: Type.Optional(
    section(
      {
        attempts: Type.Optional(
          Type.Integer({ minimum: 1, maximum: 100, description: "Tries in all.", default: CALL_DEFAULTS.attempts }),
        ),
        delay: Type.Optional(duration("The first pause. It doubles each time, up to a minute.", CALL_DEFAULTS.delay)),
        max_wait: Type.Optional(
          duration("The longest that a server may ask to be left alone.", CALL_DEFAULTS.max_wait),
        ),
      },
      { description: "For 408, 429, 5xx and network faults." },
    ),
  ),
  rate_limit: Type.Optional(
    section(
      {
        requests: Type.Integer({ minimum: 1, description: "How many." }),
        per: Type.Optional(duration("In what time.", "1s")),
      },
      { description: "Spaces requests evenly.", examples: [{ requests: 100, per: "1m" }] },
    ),
  ),
  tls: Type.Optional(section(tlsKeys, { description: "For a private CA, or a server that wants a certificate." })),
};

export const Enrich = section(
  {
    ...callKeys,
    url: text("The address, in which `${record.PATH}` is a value of the record.", "https://example.com/${record.id}"),
    into: text("The key that the reply is put under.", "detail"),
    value_path: Type.Optional(text("The part of the reply to keep. Default: all of it.", "data")),
    records_path: Type.Optional(
      text(
        "Where each page has its items, which are [kept as one list](api-details.md#details-with-pages).",
        "comments",
      ),
    ),
    pagination: Type.Optional(
      Type.Unsafe<Pagination>({
        ...Pagination,
        description:
          "How to get the detail's [next page](#pagination). Without it, a reply with more pages is rejected.",
      }),
    ),
    empty_when: Type.Optional(
      text("For a list: an expression that is true for a reply that means no items.", "$status = 404"),
    ),
    error_when: Type.Optional(text("For a list: an expression that is true for a reply that is an error.")),
    concurrency: Type.Optional(Type.Integer({ minimum: 1, maximum: 64, description: "Calls at once.", default: 4 })),
  },
  { description: "An HTTP call for each record. It takes the keys of an [HTTP call](#http-calls) too." },
);

export const Call = section(callKeys);
export type Call = Static<typeof Call>;
export type RequestTemplate = Pick<Call, keyof typeof requestKeys>;
export type Auth = Static<typeof Auth>;
export type Enrich = Static<typeof Enrich>;

/** Whether the detail is the list of all its pages' items. A bare `{"type": "none"}` keeps the first reply as it is. */
export function keepsList({ records_path, pagination }: Enrich): boolean {
  const walksPages = pagination !== undefined && (pagination.type !== "none" || Object.keys(pagination).length > 1);
  return records_path !== undefined || walksPages;
}

/** What decides the items of a detail's list. Undefined for any other detail. */
export function listScope(enrich: Enrich): { records_path?: string; isFirstPage: boolean; start?: number } | undefined {
  if (!keepsList(enrich)) return undefined;
  const { records_path, pagination } = enrich;
  const start = pagination && "start" in pagination ? pagination.start : undefined;
  return { records_path, isFirstPage: pagination?.type === "none", start };
}
