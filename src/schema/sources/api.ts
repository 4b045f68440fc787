import { type Static, Type } from "@sinclair/typebox";
import { millisecondsOf, SIGNED_DURATION, signedMillisecondsOf, UNIT_MS } from "../../lib/units.js";
import { byType, duration, moment, oneOf, section, text } from "../config/building-blocks.js";
import { CALL_CREDENTIAL_PATHS, callDestinations, callFaults, TIME_FORMATS } from "../config/call-rules.js";
import { dateFormatFault } from "../config/date-format.js";
import { expressionFaults } from "../config/expression.js";
import type { Fault } from "../config/fault.js";
import { callKeys } from "../config/http-call.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { expression } from "../config/publish.js";
import { placeholdersIn, solePlaceholder, stringsIn, usesPlaceholder } from "../config/template.js";
import { readingKeys } from "./read-options.js";
import { headerScope, parameterScope, urlScope } from "./request-scope.js";
import { DEFAULT_INTERVAL, momentFaults, pollingFaults } from "./shared-rules.js";
import type { Scope, SourceSpec } from "./spec.js";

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
    Type.Integer({ minimum: 1, description: "The most pages in one run or poll.", default: DEFAULT_MAX_REQUESTS }),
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

const Pagination = byType(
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

const Incremental = section(
  {
    cursor_path: text("The field of each record that grows when it is added or changed.", "updated_at"),
    param: Type.Optional(
      text("The query parameter that takes the cursor. Without it, `${cursor}` places it.", "since"),
    ),
    initial: Type.Optional(
      Type.Unsafe<string | number>({
        type: ["string", "number"],
        description: "The cursor for the first run, spelled as in the records. Default: none is sent.",
      }),
    ),
    lookback: Type.Optional(
      Type.Unsafe<string | number>({
        ...duration("How far before the cursor to ask again: a duration for times, a number for numbers."),
        type: ["string", "integer"],
        minimum: 0,
      }),
    ),
    cursor_format: Type.Optional(
      text("`iso`, `unix`, `unix-ms`, a date pattern, `number` or `text`. Default: a number or a plain date spelling."),
    ),
    param_format: Type.Optional(text("`iso`, `unix`, `unix-ms` or a date pattern. Default: as in the records.")),
  },
  { description: "Ask only for what is new or changed." },
);

const { excel, ...replyReadingKeys } = readingKeys;

export const ApiSource = section(
  {
    type: Type.Literal("api"),
    ...callKeys,
    format: Type.Optional(
      oneOf(["json", "xml", "csv"], {
        description: "What replies hold. Default: JSON, unless their `Content-Type` or file name says XML or CSV.",
      }),
    ),
    ...replyReadingKeys,
    records_optional: Type.Optional(
      Type.Boolean({
        description: "For an API that leaves out `records_path` when it has no records.",
        default: false,
      }),
    ),
    empty_when: Type.Optional(
      expression(
        "An expression that is true for a reply that [means no data](api.md#saying-what-a-reply-means), also under a status such as 400 or 404.",
        "$status = 404",
      ),
    ),
    error_when: Type.Optional(
      expression("An expression that is true for a reply that is an error. It is tested first.", "status != 'OK'"),
    ),
    check_shape: Type.Optional(
      Type.Boolean({
        description:
          "Whether a reply that is [unlike the earlier ones](api.md#replies-that-are-not-data) is held back.",
        default: true,
      }),
    ),
    mode: Type.Optional(oneOf(["once", "polling"], { description: "Whether to keep calling.", default: "once" })),
    interval: Type.Optional(duration("The time from one poll's start to the next one's.", DEFAULT_INTERVAL)),
    end_date: Type.Optional(
      moment("When polling ends: a time with its zone, or the last day, in UTC. Default: never."),
    ),
    window_start: Type.Optional(moment("The first `${window.start}`. Default when polling: one `interval` ago.")),
    window_step: Type.Optional(
      Type.String({
        ...duration("The longest [window](api-fan-out.md#windows) of one request. Default: no limit."),
        examples: ["1d", "6h"],
      }),
    ),
    window_offset: Type.Optional(
      Type.String({
        pattern: SIGNED_DURATION.source,
        description: "Moves the last `${window.end}` away from now: ahead, or with a minus back.",
        examples: ["1d", "-2h"],
      }),
    ),
    pagination: Type.Optional(Pagination),
    incremental: Type.Optional(Incremental),
  },
  { description: "An HTTP API, called once or polled. It takes the keys of an [HTTP call](#http-calls) too." },
);

export type ApiSource = Static<typeof ApiSource>;
export type Pagination = Static<typeof Pagination>;
export type Incremental = Static<typeof Incremental>;

const MAX_WINDOW_DAYS = 36_500;

const fault = (key: string, message: string, hint: string): Fault => ({ at: key.split("."), message, hint });

export const apiSpec: SourceSpec<typeof ApiSource> = {
  schema: ApiSource,
  check: apiFaults,
  destinations: callDestinations,
  credentialPaths: CALL_CREDENTIAL_PATHS,
  scope: apiScope,
  isEndless: ({ mode }) => mode === "polling",
  takesUploads: false,
  extraKeys: ["output.mode", "key"],
  httpCall: (source) => source,
  commitsInSteps: ({ window_step }) => window_step !== undefined,
  guessesFrom: "reply",
};

export function usesWindow({ url, headers, query, body }: ApiSource): boolean {
  return usesPlaceholder([url, headers, query, body], /^window\./);
}

export function asksFor({ url, headers, query, body }: ApiSource, edge: "start" | "end"): boolean {
  return usesPlaceholder([url, headers, query, body], new RegExp(`^window\\.${edge}$`));
}

function asksSinceLastRun(source: ApiSource): boolean {
  return usesPlaceholder(source, /^window\.start$/);
}

function apiScope(source: ApiSource, { key, filter }: PipelineKeys): Scope {
  const { url, headers, query, body, records_path, window_start = "latest", incremental, pagination } = source;
  const hasWindow = asksSinceLastRun(source);
  if (!incremental && !hasWindow) return {};
  const sizeName = pagination?.type === "none" ? undefined : pagination?.limit_param;
  return {
    "source.url": urlScope(url, sizeName),
    "source.headers": headerScope(headers),
    "source.query": parameterScope(query, sizeName),
    "source.body": parameterScope(body, sizeName),
    "source.records_path": records_path,
    "source.window_start": hasWindow ? window_start : undefined,
    "source.incremental.cursor_path": incremental?.cursor_path,
    "source.incremental.param": incremental?.param,
    "source.incremental.initial": incremental?.initial,
    "source.incremental.lookback": incremental?.lookback,
    key,
    filter,
  };
}

function* apiFaults(source: ApiSource, { output, schedule }: PipelineKeys): Generator<Fault> {
  const { incremental, pagination, mode, body } = source;
  yield* callFaults(source, ["source"], [...(incremental ? ["cursor"] : []), "window.start", "window.end"]);
  yield* momentFaults(source, ["end_date", "window_start"]);
  for (const key of ["empty_when", "error_when"] as const)
    if (source[key] !== undefined) yield* expressionFaults(source[key], ["source", key], ["status"]);
  if (incremental) yield* incrementalFaults(incremental, source);

  yield* pollingFaults(source, schedule);
  if (source.window_start && !usesWindow(source)) {
    yield fault("source.window_start", "has no effect", "Put ${window.start} into the URL, query or body.");
  }
  if (!source.window_start && mode !== "polling" && asksSinceLastRun(source)) {
    yield fault("source.window_start", "is missing", "Add the time at which the first window starts.");
  }
  yield* windowFaults(source);
  if (output?.mode === "replace" && (incremental ?? asksSinceLastRun(source))) {
    const hint = "Remove it, or ask the API for all records on every run.";
    yield fault("output.mode", "would replace all records by the new ones alone", hint);
  }
  if (!pagination || pagination.type === "none") return;
  if (pagination.in === "body" && (typeof body === "string" || Array.isArray(body) || source.method === "GET")) {
    yield fault("source.pagination.in", "needs a POST whose body is an object", "Change the body, or use the query.");
  }
  if (pagination.limit_param && !pagination.limit) {
    yield fault("source.pagination.limit", "is missing", "Add the page size, or remove limit_param.");
  }
}

function* windowFaults(source: ApiSource): Generator<Fault> {
  const { window_step, window_offset } = source;
  if (window_step !== undefined) {
    const stepMs = millisecondsOf(window_step);
    if (!asksFor(source, "start") || !asksFor(source, "end")) {
      const hint = "Put ${window.start} and ${window.end} into the URL, query or body.";
      yield fault("source.window_step", "needs both ends of the window in the request", hint);
    }
    if (stepMs === 0 || stepMs % UNIT_MS.s !== 0 || stepMs > MAX_WINDOW_DAYS * UNIT_MS.d)
      yield fault("source.window_step", "is out of range", `Give whole seconds, from 1s to ${MAX_WINDOW_DAYS}d.`);
  }
  if (window_offset === undefined) return;
  if (!asksFor(source, "end"))
    yield fault("source.window_offset", "has no effect", "Put ${window.end} into the URL, query or body.");
  if (Math.abs(signedMillisecondsOf(window_offset)) > MAX_WINDOW_DAYS * UNIT_MS.d)
    yield fault("source.window_offset", "is out of range", `Give at most ${MAX_WINDOW_DAYS}d.`);
}

function* incrementalFaults(incremental: Incremental, { url, headers, query, body }: ApiSource): Generator<Fault> {
  const at = ["source", "incremental"];
  for (const [key, names] of [
    ["cursor_format", [...TIME_FORMATS, "number", "text"]],
    ["param_format", TIME_FORMATS],
  ] as const) {
    const wrong = incremental[key] && dateFormatFault(incremental[key], names);
    if (wrong) yield { at: [...at, key], ...wrong };
  }
  const isInsideText = ([text, [key, below]]: [string, string[]]): boolean =>
    placeholdersIn(text).some(({ name }) => name === "cursor") && (key === "url" || !below || !solePlaceholder(text));
  if (incremental.initial === undefined && [...stringsIn({ url, headers, query, body })].some(isInsideText)) {
    const hint = "Add it: ${cursor} is part of a longer text, so the first run cannot leave it out.";
    yield { at: [...at, "initial"], message: "is missing", hint };
  }
}
