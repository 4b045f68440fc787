import type { ApiSource, Incremental } from "./api-source.js";
import { callFaults, TIME_FORMATS } from "./call-rules.js";
import type { Config } from "./config.js";
import { dateFormatFault } from "./date-format.js";
import type { Fault } from "./fault.js";
import { momentFaults, pollingFaults } from "./shared-rules.js";
import { placeholdersIn, solePlaceholder, stringsIn, usesPlaceholder } from "./template.js";

const fault = (key: string, message: string, hint: string): Fault => ({ at: key.split("."), message, hint });

export function usesWindow({ url, headers, query, body }: ApiSource): boolean {
  return usesPlaceholder([url, headers, query, body], /^window\./);
}

export function* apiFaults(source: ApiSource, { output, schedule }: Config): Generator<Fault> {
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
