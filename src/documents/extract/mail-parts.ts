import type { Parsed } from "../../clients/tika.js";
import { MAIL_TYPE, OUTLOOK_TYPE } from "./media-type.js";
import { valuesOf } from "./parsed.js";
import { termsOf } from "./hocr.js";
import { bodyOf, plainText } from "./text.js";

// What Tika does not tell of an e-mail's parts: the alternatives that it passed over, and which parts the body shows.

const ALTERNATIVE = /^(content-type:\s{0,80}multipart\/)alternative/gim;
const PARAGRAPH_END = /<\/p>|\n[ \t\r]*\n/;
/** What a plain-text body has in place of the pictures, link schemes and list numbers of an HTML one. */
const STAND_IN = /\[(?:image|cid):[^\]]{0,300}\]|\[\d{1,3}\]|\b(?:mailto|tel|https?):|^[> \t]{0,20}\d{1,3}[.)]\s/gim;
const OUTLOOK_PICTURE = /^image\d{3}\.\w+$/;

/** The e-mail with its alternatives as ordinary parts, so that Tika reads them all. Undefined if it has none. */
export function withAllAlternatives(mail: Buffer): Buffer | undefined {
  const source = mail.toString("latin1");
  const mixed = source.replace(ALTERNATIVE, "$1mixed");
  return mixed === source ? undefined : Buffer.from(mixed, "latin1");
}

/** Adds to an e-mail's body the paragraphs of `everyPart` that have a word which the body lacks. */
export function withMissingParagraphs(mail: Parsed, everyPart: Parsed): Parsed {
  const body = bodyOf(mail);
  // The XHTML has the targets of links, which plain text spells out.
  const known = new Set([
    ...termsOf(plainText(body)),
    ...termsOf(body.match(/\b(?:href|src|alt)="[^"]*"/g)?.join() ?? ""),
  ]);
  const missing = bodyOf(everyPart)
    .split(PARAGRAPH_END)
    .filter((paragraph) => termsOf(plainText(paragraph).replace(STAND_IN, " ")).some((term) => !known.has(term)));
  const added = missing.map((paragraph) => `<p>${paragraph}</p>`).join("");
  return { ...mail, "X-TIKA:content": valuesOf(mail, "X-TIKA:content").join("") + added };
}

/** Returns the test of whether a container's member is shown in the body of an e-mail, rather than attached to it. */
export function inlineTestOf(container: Buffer, type: string): (path: string, bytes: Buffer) => boolean {
  if (type === OUTLOOK_TYPE) return (path) => OUTLOOK_PICTURE.test(path);
  if (type !== MAIL_TYPE) return () => false;
  let attached: Buffer[] | undefined;
  return (_, bytes) => !(attached ??= attachmentsOf(container)).some((attachment) => attachment.equals(bytes));
}

/** Only those in Base64, as pictures are. */
function attachmentsOf(mail: Buffer): Buffer[] {
  return mail
    .toString("latin1")
    .split(/\n--/)
    .flatMap((part) => {
      const bodyStart = part.search(/\n\r?\n/);
      const headers = part.slice(0, Math.max(0, bodyStart));
      if (!/^content-transfer-encoding:\s*base64/im.test(headers)) return [];
      const isShown = /^content-(?:id:|location:|disposition:\s*inline)/im.test(headers);
      const isAttached = !isShown || /^content-disposition:\s*attachment/im.test(headers);
      return isAttached ? Buffer.from(part.slice(bodyStart), "base64") : [];
    });
}
