import { type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import { formatPath, pathKeys, type PathStep } from "../../lib/path.js";
import type { Problem } from "../../lib/problem.js";
import { matchesAny, quote } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import { addressOf, HttpError } from "../http/message.js";
import type { Envelope } from "../session/envelope.js";
import { statusesInPlaceOfData } from "./statuses.js";
import {
  CALL_FAULT,
  DATA_NAME,
  FAILED,
  isEnvelopeKey,
  NAMES,
  NO_DATA,
  NO_ERROR,
  NOTHING,
  PENDING,
  plainName,
  REFUSAL_NAME,
  SUCCESS,
  TROUBLE,
} from "./wording.js";

// Some APIs answer 200, and put the error into the reply.

export type Redact = (text: string) => string;

const MAX_SAID = 300;

export function checkErrorPath(reply: Envelope, path: string | undefined, redact: Redact): void {
  if (path !== undefined && !NOTHING.test(saidAt(reply, path))) throw apiError(reply, [path], redact);
}

/** For a reply with no data: throws if it has a common sign of failure, even though the config sets no `error_path`. */
export function checkUsualSigns(reply: Envelope, redact: Redact): void {
  const failed = [...errorsIn(reply), ...outcomesIn(reply, FAILED)];
  if (failed.length > 0 && !saysNoData(reply))
    throw apiError(reply, [...failed, ...messagesIn(reply)], redact, "error_path");
}

export function checkEmptyPage(reply: Envelope, source: ApiSource, redact: Redact): void {
  if (source.error_path !== undefined) return;
  checkUsualSigns(reply, redact);
  const pending = outcomesIn(reply, PENDING);
  if (pending.length > 0) throw apiError(reply, pending, redact, "error_path");
  // A null at `records_path` may mean an empty list. Beside a message that is not a known success, it is an error.
  if (source.records_optional || source.records_path === undefined || reply.get(source.records_path) !== "null") return;
  const messages = messagesIn(reply);
  const isWell =
    saysSuccess(reply) || messages.every((path) => matchesAny(saidAt(reply, path), [NO_ERROR, SUCCESS, NO_DATA]));
  if (!isWell) throw apiError(reply, messages, redact, "records_optional");
}

/**
 * For a reply that would be stored whole, as a record or an `enrich` detail. Throws if it reports a failure and has no
 * data. A status alone, such as "failed" or "pending", may be the very data that a detail call asks for.
 */
export function checkWholeReply(reply: Envelope, role: "record" | "detail"): void {
  const failed = [
    ...errorsIn(reply),
    ...deniedSuccessIn(reply),
    ...outcomesIn(reply, messagesIn(reply).length > 0 ? /^"?(false|error|[45]\d\d)"?$/i : /^"error"$/i),
    ...(role === "record" ? outcomesIn(reply, PENDING) : []),
    ...messagesIn(reply).filter((path) => TROUBLE.test(saidAt(reply, path)) && !saysSuccess(reply)),
  ];
  if (failed.length > 0 && holdsNoData(reply) && !(role === "detail" && isVerdict(reply)))
    throw notData(reply, [...failed, ...messagesIn(reply)], role);
  checkStatusInPlaceOfData(reply, role);
}

/**
 * Throws for a reply such as `{"status": "OVER_QUERY_LIMIT", "results": []}`. If `dataPath` is given, the value there
 * is known to be empty.
 */
export function checkStatusInPlaceOfData(reply: Envelope, role: "record" | "detail", dataPath?: string): void {
  const paths = statusesInPlaceOfData(reply, dataPath).map(({ path }) => path);
  if (paths.length > 0) throw notData(reply, paths, role);
}

function notData(reply: Envelope, paths: string[], role: "record" | "detail"): HttpError {
  const message = `the reply is an error, not data: ${describe(reply, paths)}`;
  const setting = role === "detail" ? "enrich.error_path" : "error_path";
  return new HttpError("API_ERROR", message, `If this is data, set ${setting} to where real errors are.`);
}

/**
 * Whether the reply is a negative answer about the record, not a failed call:
 * `{"valid": false, "error": "Mailbox does not exist"}`.
 */
function isVerdict(reply: Envelope): boolean {
  const { document, top } = reply;
  const isAnswer = (key: string): boolean =>
    !isEnvelopeKey(key) &&
    !matchesAny(plainName(key), [DATA_NAME, REFUSAL_NAME, /more|next/]) &&
    /^"?false"?$/.test(saidAt(reply, formatPath([...top, key])));
  const isAboutCall = (path: string): boolean => matchesAny(saidAt(reply, path), [TROUBLE, CALL_FAULT]);
  return (
    document!.keys(top).some(isAnswer) &&
    outcomesIn(reply, FAILED).length === 0 &&
    ![...errorsIn(reply), ...messagesIn(reply)].some(isAboutCall)
  );
}

/** Whether a reply has nothing but a status, messages and empty values. */
export function holdsNoData(reply: Envelope): boolean {
  if (!reply.document?.isObject) return false;
  const { top } = reply;
  if (top.some((root) => NAMES.error.test(plainName(root)))) return true;
  return reply.document.keys(top).every((key) => {
    return isEnvelopeKey(key) || NOTHING.test(saidAt(reply, formatPath([...top, key])));
  });
}

/** Errors that stand beside data, which may then lack records or values. `dataPath` is where the data is. */
export function errorsBesideData(reply: Envelope, dataPath: string | undefined, redact: Redact): Problem | undefined {
  const failed = dataPath === undefined ? graphQlErrorsIn(reply) : failuresBeside(reply, reply.stepsOf(dataPath));
  return partialData(reply, failed, "the reply has errors beside its data", redact);
}

/** For a reply with no records: a search that was cut short has not shown that there are none. */
export function cutShortSearch(reply: Envelope, redact: Redact): Problem | undefined {
  return partialData(reply, cutShortFlagsIn(reply), "the reply has no records, and says that it is incomplete", redact);
}

function partialData(reply: Envelope, paths: string[], finding: string, redact: Redact): Problem | undefined {
  if (paths.length === 0) return undefined;
  return {
    code: "API_PARTIAL_DATA",
    message: `${finding}: ${describe(reply, paths, redact)}`,
    hint: "Records or values may be missing. If they never are, set error_path to where real errors are.",
  };
}

/** Whether a reply reports a failure beside its other fields. GraphQL's partial results do not count. */
export function tellsOfFailure(reply: Envelope): boolean {
  return failuresBeside(reply, []).length > 0 && graphQlErrorsIn(reply).length === 0;
}

function graphQlErrorsIn(reply: Envelope): string[] {
  const keys = reply.document?.keys() ?? [];
  const isGraphQl = keys.includes("data") && keys.every((key) => /^(data|errors|extensions)$/.test(key));
  return isGraphQl && holdsText(reply.get("errors")) ? ["errors"] : [];
}

/**
 * The paths that report a failure beside the data. An error count or a status may describe the records, so only
 * unambiguous signs count.
 */
function failuresBeside(reply: Envelope, dataPath: PathStep[]): string[] {
  const isOnDataPath = (path: string): boolean => pathKeys(path).every((key, i) => key === dataPath[i]);
  return [
    ...pathsIn(reply, NAMES.error).filter((path) => !isOnDataPath(path) && holdsText(reply.get(path))),
    ...deniedSuccessIn(reply),
    ...cutShortFlagsIn(reply),
  ];
}

function cutShortFlagsIn(reply: Envelope): string[] {
  return [
    ...pathsIn(reply, /^(timedout|incompleteresults|partialresults?)$/).filter((path) =>
      /^"?true"?$/.test(saidAt(reply, path)),
    ),
    ...["_shards.failed"].filter((path) => !NOTHING.test(saidAt(reply, path))),
  ];
}

/** Whether a value has words in it, other than warnings and those for "no error". */
function holdsText(value: JsonTree | undefined): boolean {
  if (value === undefined || isWarning(value)) return false;
  if (typeof value !== "string") return [...value.values()].some(holdsText);
  return /^".*\p{L}/u.test(value) && !matchesAny(value, [NOTHING, NO_ERROR, SUCCESS]);
}

/**
 * Whether an error, or every error in a list, is marked as a mere warning, as by
 * `"extensions": {"severity": "WARNING"}`.
 */
function isWarning(error: JsonTree | undefined): boolean {
  if (Array.isArray(error)) return error.length > 0 && error.every(isWarning);
  if (!(error instanceof Map)) return false;
  const isMark = ([key, value]: [string, JsonTree]): boolean =>
    /^(severity|level|type|code|classification)$/.test(plainName(key)) &&
    /^"(warn(ing)?|info(rmation(al)?)?|notice)"$/i.test(stringifyTree(value));
  return [...error].some(isMark) || isWarning(error.get("extensions"));
}

export function saysSuccess(reply: Envelope): boolean {
  return outcomesIn(reply, /^"?true"?$/).length > 0 || outcomesIn(reply, NO_ERROR).length > 0;
}

export function saysNoData(reply: Envelope): boolean {
  return [...toldIn(reply, NAMES.error), ...messagesIn(reply)].some((path) => NO_DATA.test(saidAt(reply, path)));
}

function deniedSuccessIn(reply: Envelope): string[] {
  return pathsIn(reply, /^((is)?success|ok)$/).filter((path) => /^"?false"?$/.test(saidAt(reply, path)));
}

function errorsIn(reply: Envelope): string[] {
  return toldIn(reply, NAMES.error).filter(
    (path) => !NO_ERROR.test(saidAt(reply, path)) && !isWarning(reply.get(path)),
  );
}

function messagesIn(reply: Envelope): string[] {
  return toldIn(reply, NAMES.message);
}

function outcomesIn(reply: Envelope, value: RegExp): string[] {
  return pathsIn(reply, NAMES.outcome).filter((path) => value.test(saidAt(reply, path)));
}

/** The paths of the keys whose `plainName` matches `name`: at the top level, under XML's root, or under `meta`. */
function pathsIn(reply: Envelope, name: RegExp): string[] {
  const { top } = reply;
  const parents = top.length > 0 ? [[], top, [...top, "meta"]] : [[], ["meta"]];
  return parents.flatMap((above) =>
    (reply.document?.keys(above) ?? [])
      .filter((key) => name.test(plainName(key)))
      .map((key) => formatPath([...above, key])),
  );
}

function toldIn(reply: Envelope, name: RegExp): string[] {
  return pathsIn(reply, name).filter((path) => !NOTHING.test(saidAt(reply, path)));
}

function saidAt(reply: Envelope, path: string): string {
  return stringifyTree(reply.get(path) ?? "null");
}

function describe(reply: Envelope, paths: string[], redact: Redact = (text) => text): string {
  return [...new Set(paths)]
    .map((path) => `${quote(path)}: ${redact(saidAt(reply, path)).slice(0, MAX_SAID)}`)
    .join(", ");
}

function apiError(reply: Envelope, paths: string[], redact: Redact, setting?: string): HttpError {
  const message = `${redact(addressOf(reply.url))} answered with an error in ${describe(reply, paths, redact)}`;
  const advice = setting ? ` If this only means that there is no data, set ${setting}.` : "";
  return new HttpError("API_ERROR", message, `Check the request against the API's manual.${advice}`);
}
