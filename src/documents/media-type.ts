import { UNKNOWN_TYPE } from "./record.js";

export const MAIL_TYPE = "message/rfc822";

const HEAD_BYTES = 64 * 1024;
/** What Tika takes an e-mail for when it does not know the first header. */
const MISTAKEN_FOR_MAIL = ["text/plain", "text/html", "application/xhtml+xml", UNKNOWN_TYPE];
const TEXT_EXTENSIONS = ["txt", "text", "csv", "tsv", "log", "md"];
/** A byte-order mark read as Latin-1, and blank lines. */
const PREAMBLE = /^(?:\xef\xbb\xbf)?[\r\n]*/;
const HEADER_LINE = /^(?:[!-9;-~]+:|[ \t])/;
const MAIL_HEADER = /^(?:from|to|subject|date|message-id):/im;
const MIME_HEADER = /^(?:mime-version|content-type|content-transfer-encoding):/im;

/** The type to read a file as, where Tika's verdict on its first bytes would leave its text encoded or unread. */
export function correctedType(detected: string, bytes: Buffer, extension: string): string | undefined {
  if (!MISTAKEN_FOR_MAIL.includes(detected)) return undefined;
  const head = bytes.toString("latin1", 0, HEAD_BYTES);
  if (isMail(head, extension)) return MAIL_TYPE;
  const isText = detected === UNKNOWN_TYPE && TEXT_EXTENSIONS.includes(extension) && !head.includes("\0");
  return isText ? "text/plain" : undefined;
}

/** A memo may start with To and From too, so it takes a MIME header or the extension as well. */
function isMail(head: string, extension: string): boolean {
  const [headers = ""] = head.replace(PREAMBLE, "").split(/\r?\n\r?\n/, 1);
  const lines = headers.trimEnd().split("\n");
  if (!lines.every((line) => HEADER_LINE.test(line)) || !MAIL_HEADER.test(headers)) return false;
  return extension === "eml" || MIME_HEADER.test(headers);
}

/** An e-mail parser would take a blank first line for the end of the headers. */
export function withoutPreamble(mail: Buffer): Buffer {
  return mail.subarray(PREAMBLE.exec(mail.toString("latin1", 0, HEAD_BYTES))![0].length);
}
