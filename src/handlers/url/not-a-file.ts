import { addressOf } from "../../clients/http/message.js";
import type { SpooledReply } from "../../clients/http/reply-body.js";
import { checkErrorPath, checkWholeReply, type Redact } from "../../clients/replies/reply-errors.js";
import { envelopeOf } from "../../clients/session/envelope.js";
import { HarvesterError } from "../../lib/problem.js";
import type { UrlSource } from "../../schema/sources/url.js";

const HEAD_BYTES = 8192;
const HTML_START = /^(?:<\?xml[^>]*>\s*)?(?:<!--[^]*?-->\s*)?<(?:!doctype\s+html|html[\s>])/i;

/** Throws if a 200 holds a sign-in page, an error or nothing, any of which would replace the stored file. */
export async function checkIsFile(reply: SpooledReply, source: UrlSource, name: string, redact: Redact): Promise<void> {
  const refusal = (code: string, what: string, hint: string): HarvesterError =>
    new HarvesterError(code, redact(`${addressOf(reply.url)} gave ${what}`), hint);
  if (reply.body.size === 0) throw refusal("FILE_EMPTY", "an empty file", "Check the URL, or run again later.");
  const head = (await reply.body.head(HEAD_BYTES)).toString().trim();
  if (isPage(head, reply) && !wantsPage(source, name)) {
    const hint =
      'Check the URL and auth: it may be a sign-in or error page. To keep a page, use the format "other" and the header "Accept: text/html".';
    throw refusal("FORMAT_MISMATCH", "an HTML page, not the file", hint);
  }
  try {
    await checkForError(reply, head, source, redact);
  } catch (error) {
    throw error instanceof HarvesterError ? refusal(error.code, `no file: ${error.message}`, error.hint) : error;
  }
}

/** Many scripts send data as `text/html`, so that type alone proves nothing. */
function isPage(head: string, { headers, body }: SpooledReply): boolean {
  if (HTML_START.test(head)) return true;
  if (!/html/i.test(headers["content-type"] ?? "")) return false;
  const isSentence = body.size < HEAD_BYTES && /^[^[{\p{Cc}]\P{Cc}*$/u.test(head);
  return /^<(?!\?xml)/.test(head) || (isSentence && !head.startsWith("<?xml"));
}

function wantsPage({ format, headers = {} }: UrlSource, name: string): boolean {
  const isAccepted = Object.entries(headers).some(([key, value]) => /^accept$/i.test(key) && /html/i.test(`${value}`));
  return format === "other" && (isAccepted || /\.x?html?$/i.test(name));
}

/** A short JSON or XML document is judged as an API's reply is. */
async function checkForError(reply: SpooledReply, head: string, source: UrlSource, redact: Redact): Promise<void> {
  if (!reply.body.bytes || !/^[{<]/.test(head)) return;
  const format = head.startsWith("{") ? "json" : "xml";
  // What cannot be read as one document is left to the format's reader.
  const envelope = await envelopeOf(reply, { format, encoding: source.encoding }).catch(() => undefined);
  if (!envelope) return;
  if (source.error_path !== undefined) checkErrorPath(envelope, source.error_path, redact);
  else if (envelope.isOneObject) checkWholeReply(envelope, "record");
}
