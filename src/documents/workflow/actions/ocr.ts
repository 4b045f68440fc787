import { Unreadable } from "../../../clients/tika.js";
import { plural } from "../../../lib/words.js";
import type { Act } from "../work.js";
import { takeExtraction } from "./extract.js";

/** If it fails, the document keeps the text that it has, with a warning. */
export const ocr: Act<"ocr"> = async ({ languages }, work, tools) => {
  const { unscanned, record } = work;
  if (!unscanned) return "nothing needs OCR";
  const { metadata } = record;
  try {
    takeExtraction(work, await tools.extractor().scan(await tools.original(), unscanned.hasEmbedded, languages));
    // Keep the existing metadata, since an earlier action may have changed it.
    if (work.isAltered) record.metadata = metadata;
    return plural(work.text.length, "character");
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    const what = unscanned.pages.length > 0 ? `Page ${unscanned.pages.slice(0, 50).join(", ")}` : "It";
    record.warnings.unshift({ code: "OCR_NEEDED", message: `${what} needs OCR, and ${error.message}` });
    return "it could not be done";
  }
};
