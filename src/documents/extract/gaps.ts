import type { Remark } from "../../schema/documents/documents.js";
import type { Work } from "../workflow/work.js";
import { termsOf } from "./hocr.js";
import { describeNeed, FEWEST_DOUBTFUL } from "./ocr-need.js";
import { isContainer } from "./parsed.js";
import { FEWEST_PIXELS, isPicture, pixelsOf } from "./pictures.js";

/** What mail programs attach by themselves: digital signatures, and blank parts between attachments. */
const MAIL_FILLER = /^(?:text\/(?:plain|html)|application\/(?:(?:x-)?pkcs7|pgp)-signature)$/;

/**
 * The warnings of the workflow's steps. A picture in an e-mail's body is judged like one in a letter, in which a few
 * doubtful characters are specks.
 */
export function stepWarningsOf({ record, text, isInline }: Work): Remark[] {
  if (!isInline || !isPicture(record.attrs.mime_type)) return record.warnings;
  const hasOnlySpecks = termsOf(text).join("").length < FEWEST_DOUBTFUL.picture;
  return record.warnings.filter(({ code }) => code !== "OCR_UNCERTAIN" || !hasOnlySpecks);
}

/** The warnings that can be given only once the workflow has ended, since any step might have added the text. */
export function finalWarningsOf({ record, unscanned, hasText, isIndexed, isInline }: Work): Remark[] {
  if (!isIndexed) return [];
  if (unscanned) {
    if (record.warnings.some(({ code }) => code === "OCR_NEEDED" || code === "PICTURE_NOT_READ")) return [];
    return [{ code: "OCR_NEEDED", message: `${describeNeed(unscanned)}, and its workflow does none` }];
  }
  const type = record.attrs.mime_type;
  if (hasText || record.warnings.length > 0 || isContainer(type)) return [];
  const isLogo = isPicture(type) && (isInline || pixelsOf(record.metadata?.raw ?? []) < FEWEST_PIXELS);
  if (record.parent !== undefined && (isLogo || MAIL_FILLER.test(type))) return [];
  return [{ code: "NO_TEXT", message: `No text was found in it (${type})` }];
}
