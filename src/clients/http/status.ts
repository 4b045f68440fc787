import { STATUS_CODES } from "node:http";
import { quote } from "../../schema/words.js";
import { HttpError, type HttpReply } from "./message.js";
import { isRateLimited } from "./pacing.js";

const MAX_PARSED_BYTES = 64 * 1024;
const MESSAGE_KEY = /^(message|msg|error|error_description|detail|title|reason|description)$/i;

/** `redact` comes before the text is cut short, which could leave half a secret. */
export function statusError(reply: HttpReply, redact: (text: string) => string): HttpError {
  const { status } = reply;
  const said = redact(explanationOf(reply));
  const message = `answered ${status} ${STATUS_CODES[status] ?? ""}`.trim() + (said && `: ${quote(said)}`);
  const fail = (code: string, hint: string, isTransient = false): HttpError =>
    new HttpError(code, message, hint, { status, isTransient });
  if (isRateLimited(reply)) return fail("HTTP_RATE_LIMITED", "Set rate_limit to what the API allows.", true);
  if (status === 408 || status >= 500) return fail("HTTP_STATUS", "Try again later, or raise retry.attempts.", true);
  if (status === 401 || status === 403) return fail("HTTP_UNAUTHORIZED", "Check auth, and what it may read.");
  return fail("HTTP_STATUS", "Check the URL, query and body against the API's manual.");
}

/** Only the server's own words, since the rest of a body may repeat the request. */
function explanationOf({ headers, body }: HttpReply): string {
  if (body.length > MAX_PARSED_BYTES) return "";
  const words: string[] = [];
  try {
    JSON.parse(body.toString(), (key, value: unknown) => {
      if (typeof value === "string" && MESSAGE_KEY.test(key)) words.push(value);
      return value;
    });
  } catch {
    return headers["content-type"]?.startsWith("text/plain") ? body.toString().trim() : "";
  }
  return [...new Set(words)].join("; ");
}
