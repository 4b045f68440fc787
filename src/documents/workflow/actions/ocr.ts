import { Unreadable } from "../../../clients/tika.js";
import { plural } from "../../../lib/words.js";
import { describeNeed, NO_OCR_NEED } from "../../extract/ocr-need.js";
import type { Act } from "../work.js";
import { takeExtraction } from "./extract.js";

/** If it fails, the document keeps the text that it has, with a warning. */
export const ocr: Act<"ocr"> = async ({ languages, force = false }, work, tools) => {
  const { unscanned: need, record } = work;
  if (!need && !(force && work.isScannable)) return "nothing needs OCR";
  const { metadata, attrs } = record;
  const options = { type: attrs.mime_type, extension: attrs.extension, need, languages, isForced: force };
  try {
    takeExtraction(work, await tools.extractor().scan(await tools.original(), options));
    // Keep the existing metadata, since an earlier action may have changed it, and OCR of a WebP image gives none.
    if (work.isAltered || attrs.mime_type === "image/webp") record.metadata = metadata;
    // A workflow that does not force OCR must not reuse this text.
    if (force) work.isAltered = true;
    return plural(work.text.length, "character");
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    const message = `${describeNeed(need ?? NO_OCR_NEED)}, and ${error.message}`;
    if (error.code === "PICTURE_NOT_READ") record.warnings.push({ code: error.code, message: error.message });
    else record.warnings.unshift({ code: "OCR_NEEDED", message });
    return "it could not be done";
  }
};
