import { STATUS_CODES } from "node:http";
import { quote } from "../../lib/words.js";
import { contentRangeOf, HttpError, type HttpReply } from "./message.js";
import { isRateLimited } from "./pacing.js";

const MAX_PARSED_BYTES = 64 * 1024;
const MESSAGE_KEY =
  /^(errors?|faultstring|detail|title|(error|exception|reason)?_?(messages?|msg|text|reason|description))$/i;

/** The server's text is redacted before it is truncated, since truncating first could leave half a secret. */
export async function statusError(reply: HttpReply, redact: (text: string) => string): Promise<HttpError> {
  const { status } = reply;
  const said = redact(await explanationOf(reply));
  const message = `answered ${status} ${STATUS_CODES[status] ?? ""}`.trim() + (said && `: ${quote(said)}`);
  const fail = (code: string, hint: string, isTransient = false): HttpError =>
    new HttpError(code, message, hint, { status, isTransient, reply });
  if (isRateLimited(reply)) return fail("HTTP_RATE_LIMITED", "Set rate_limit to what the API allows.", true);
  if (status === 408 || status >= 500) return fail("HTTP_STATUS", "Try again later, or raise retry.attempts.", true);
  if (status === 401 || status === 403) return fail("HTTP_UNAUTHORIZED", "Check auth, and what it may read.");
  return fail("HTTP_STATUS", "Check the URL, query and body against the API's manual.");
}

/** For a 206 whose body is only a piece of the data that was asked for. */
export function cutError(reply: HttpReply<unknown>): HttpError | undefined {
  const { status } = reply;
  const { unit, first, last = 0, total } = contentRangeOf(reply) ?? {};
  if (status !== 206 || unit !== "bytes" || (first === 0 && last + 1 === total)) return undefined;
  const message = `answered 206 with only a part of the content: ${quote(reply.headers["content-range"]!)}`;
  return new HttpError("API_REPLY_CUT", message, "Remove any Range header from the request.", { status });
}

/** Extracts only the error messages from a body, since the rest may echo the request. */
async function explanationOf({ headers, body }: HttpReply): Promise<string> {
  if (body.length > MAX_PARSED_BYTES) return "";
  const text = body.toString().trim();
  if (/^<(!doctype html|html)/i.test(text)) return "";
  const content = await parseDocument(body);
  if (content !== undefined) return serverWordsIn(content);
  return headers["content-type"]?.startsWith("text/plain") ? text : "";
}

/** A short body as JSON or XML. Undefined for any other. */
export async function parseDocument(body: Buffer): Promise<unknown> {
  if (body.length > MAX_PARSED_BYTES) return undefined;
  const text = body.toString().trim();
  try {
    return text.startsWith("<") ? await parseXml(text) : JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function parseXml(text: string): Promise<unknown> {
  const { XMLParser } = await import("fast-xml-parser");
  const options = { ignoreAttributes: false, attributeNamePrefix: "", removeNSPrefix: true, parseTagValue: false };
  return new XMLParser({ ...options, htmlEntities: true }).parse(text);
}

/** The messages in a parsed reply. */
export function serverWordsIn(content: unknown): string {
  return [...new Set(messagesIn(content, true))].join("; ");
}

function messagesIn(value: unknown, isMessage: boolean): string[] {
  if (typeof value === "string") return isMessage && value !== "" ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => messagesIn(item, isMessage));
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, member]) =>
    messagesIn(member, key === "#text" ? isMessage : MESSAGE_KEY.test(key)),
  );
}
