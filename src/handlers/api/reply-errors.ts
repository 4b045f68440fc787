import { addressOf, HttpError } from "../../clients/http/message.js";
import { stringifyTree } from "../../formats/json/tree.js";
import type { ApiSource } from "../../schema/api-source.js";
import { quote } from "../../schema/words.js";
import type { Envelope } from "./envelope.js";

// Some APIs answer 200, and put the error into the reply.

type Redact = (text: string) => string;

const NOTHING = /^(null|"?(false|0|)"?|\[\]|\{\})$/;
/** A 404 is how some say that there are no more records. */
const FAILED = /^"?(false|error|fail|failed|failure|(?!404)[45]\d\d)"?$/i;
const OUTCOME_KEYS = ["success", "ok", "status", "code", "statusCode", "status_code"];
const MESSAGE_KEYS = ["message", "msg", "detail", "reason"];
const ALL_IS_WELL = /^"(ok|success\w*)\W*"$/i;

export function checkErrorPath(reply: Envelope, path: string | undefined, redact: Redact): void {
  if (path !== undefined && !NOTHING.test(saidAt(reply, path))) throw apiError(reply, [path], redact);
}

/** For a reply that has no data. With a sign of failure that is no empty result, whether or not the config thought of it. */
export function checkUsualSigns(reply: Envelope, redact: Redact): void {
  for (const path of ["error", "errors"]) checkErrorPath(reply, path, redact);
  const outcome = OUTCOME_KEYS.find((key) => FAILED.test(saidAt(reply, key)));
  if (outcome) throw apiError(reply, [outcome, ...messagesIn(reply)], redact, "error_path");
}

export function checkEmptyPage(reply: Envelope, source: ApiSource, redact: Redact): void {
  if (source.error_path !== undefined) return;
  checkUsualSigns(reply, redact);
  // Null may be an empty list, but with a message beside it that is not certain.
  if (source.records_optional || source.records_path === undefined || reply.get(source.records_path) !== "null") return;
  const messages = messagesIn(reply).filter((key) => !ALL_IS_WELL.test(saidAt(reply, key)));
  if (messages.length > 0) throw apiError(reply, messages, redact, "records_optional");
}

function messagesIn(reply: Envelope): string[] {
  return MESSAGE_KEYS.filter((key) => !NOTHING.test(saidAt(reply, key)));
}

function saidAt(reply: Envelope, path: string): string {
  return stringifyTree(reply.get(path) ?? "null");
}

function apiError(reply: Envelope, paths: string[], redact: Redact, setting?: string): HttpError {
  const said = paths.map((path) => `${quote(path)}: ${redact(saidAt(reply, path)).slice(0, 300)}`).join(", ");
  const message = `${redact(addressOf(reply.url))} answered with an error in ${said}`;
  const advice = setting ? ` If this only means that there is no data, set ${setting}.` : "";
  return new HttpError("API_ERROR", message, `Check the request against the API's manual.${advice}`);
}
