import { CALL_CREDENTIAL_PATHS, callDestinations, callFaults, TIME_FORMATS } from "../config/call-rules.js";
import { dateFormatFault } from "../config/date-format.js";
import type { Fault } from "../config/fault.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { placeholdersIn, solePlaceholder, stringsIn, usesPlaceholder } from "../config/template.js";
import { ApiSource, type Incremental } from "./api-schema.js";
import { momentFaults, pollingFaults } from "./shared-rules.js";
import type { Scope, SourceSpec } from "./spec.js";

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
  guessesFrom: "reply",
};

export function usesWindow({ url, headers, query, body }: ApiSource): boolean {
  return usesPlaceholder([url, headers, query, body], /^window\./);
}

/**
 * The config keys that a stored position is valid for. Headers and `auth` are left out, so that a credential can be
 * rotated.
 */
function apiScope(source: ApiSource, { key, filter }: PipelineKeys): Scope {
  const { url, query, body, records_path, window_start, incremental } = source;
  const hasPosition = incremental !== undefined || key !== undefined || usesWindow(source);
  if (!hasPosition) return {};
  return {
    "source.url": url,
    "source.query": query,
    "source.body": body,
    "source.records_path": records_path,
    "source.window_start": window_start,
    "source.incremental.cursor_path": incremental?.cursor_path,
    "source.incremental.param": incremental?.param,
    "source.incremental.initial": incremental?.initial,
    key,
    filter,
  };
}

function* apiFaults(source: ApiSource, { output, schedule }: PipelineKeys): Generator<Fault> {
  const { incremental, pagination, mode, body } = source;
  yield* callFaults(source, ["source"], [...(incremental ? ["cursor"] : []), "window.start", "window.end"]);
  yield* momentFaults(source, ["end_date", "window_start"]);
  if (incremental) yield* incrementalFaults(incremental, source);

  yield* pollingFaults(source, schedule);
  if (source.window_start && !usesWindow(source)) {
    yield fault("source.window_start", "has no effect", "Put ${window.start} into the URL, query or body.");
  }
  const asksSinceLastRun = usesPlaceholder(source, /^window\.start$/);
  if (!source.window_start && mode !== "polling" && asksSinceLastRun) {
    yield fault("source.window_start", "is missing", "Add the time at which the first window starts.");
  }
  if (output?.mode === "replace" && (incremental ?? asksSinceLastRun)) {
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
