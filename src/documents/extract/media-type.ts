import { MIB } from "../../lib/limits.js";
import { UNKNOWN_TYPE } from "../catalog/record.js";

export const MAIL_TYPE = "message/rfc822";
export const OUTLOOK_TYPE = "application/vnd.ms-outlook";
export const MAILBOX_TYPE = "application/mbox";

/** What Tika takes an e-mail for when it does not know the first header. */
const MISTAKEN_FOR_MAIL = /^(?:text\/.*|message\/.*|multipart\/.*|application\/(?:xhtml\+xml|xml|octet-stream))$/;
/** Tika gives this type to any text with a mail header in its second line, and decodes none of it. */
const APPLE_MAIL_TYPE = "message/x-emlx";
const TEXT_EXTENSIONS = ["txt", "text", "csv", "tsv", "log", "md"];
const TEXT_SAMPLE_BYTES = 64 * 1024;
/** A byte-order mark read as Latin-1, blank lines, and then Apple Mail's count of bytes or a mailbox's `From` line. */
const PREAMBLE = /^(?:\xef\xbb\xbf)?[\r\n]*(?:(?<length>\d{1,10}) *\r?\n)?(?:>*From (?!:).*\r?\n)?/;
const HEADER_LINE = /^(?:[!-9;-~]+:|[ \t])/;
const MAIL_HEADER = /^(?:from|to|subject|date|message-id):/im;
const MIME_HEADER = /^(?:mime-version|content-type|content-transfer-encoding):/im;

/** The type to read a file as, where Tika's verdict on its first bytes would leave its text encoded or unread. */
export function correctedType(detected: string, bytes: Buffer, extension: string): string | undefined {
  if (!MISTAKEN_FOR_MAIL.test(detected)) return undefined;
  const message = messageIn(bytes);
  if (detected === MAIL_TYPE) return message.length < bytes.length ? MAIL_TYPE : undefined;
  if (isMail(message, extension)) return bytes.toString("latin1", 0, 5) === "From " ? MAILBOX_TYPE : MAIL_TYPE;
  if (detected === APPLE_MAIL_TYPE) return MIME_HEADER.test(headersOf(message)) ? MAIL_TYPE : "text/plain";
  if (detected !== UNKNOWN_TYPE || !TEXT_EXTENSIONS.includes(extension)) return undefined;
  return bytes.subarray(0, TEXT_SAMPLE_BYTES).includes(0) ? undefined : "text/plain";
}

/** Whether it is macOS's `._name`, with another file's attributes, or Windows' cache of previews. */
export function isClutter(type: string, name: string): boolean {
  return type === "multipart/appledouble" || (type === "application/x-tika-msoffice" && /^thumbs\.db$/i.test(name));
}

/** A plain-text memo may start with To and From too, so an e-mail also needs a MIME header or an e-mail extension. */
function isMail(message: Buffer, extension: string): boolean {
  const headers = headersOf(message);
  // The last line of headers that were cut may have lost its colon.
  const isCut = headers.length === MIB;
  const lines = headers.trimEnd().split("\n");
  if (isCut) lines.pop();
  if (!lines.every((line) => HEADER_LINE.test(line))) return false;
  if (extension === "eml" || extension === "emlx") return isCut || MAIL_HEADER.test(headers);
  return MAIL_HEADER.test(headers) && MIME_HEADER.test(headers);
}

function headersOf(message: Buffer): string {
  return message.toString("latin1", 0, MIB).split(/\r?\n\r?\n/, 1)[0]!;
}

/**
 * An e-mail without what mail programs save around it. A parser would take a blank first line for the end of the headers,
 * and the property list at the end of Apple Mail's files for a part of the body.
 */
export function messageIn(file: Buffer): Buffer {
  const preamble = PREAMBLE.exec(file.toString("latin1", 0, TEXT_SAMPLE_BYTES))!;
  const rest = file.subarray(preamble[0].length);
  if (preamble.groups!.length === undefined) return rest;
  const length = Number(preamble.groups!.length);
  const hasPropertyList = /^\s*<\?xml/.test(rest.toString("latin1", length, length + 16));
  return hasPropertyList ? rest.subarray(0, length) : rest;
}
