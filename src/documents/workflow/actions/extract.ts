import { Unreadable } from "../../../clients/tika.js";
import { plural } from "../../../lib/words.js";
import { UNKNOWN_TYPE } from "../../catalog/record.js";
import type { Extraction } from "../../extract/extractor.js";
import { isClutter } from "../../extract/media-type.js";
import { type Act, isSkipped, skipped, type Work } from "../work.js";

export const extract: Act<"extract"> = async (_, work, tools) => {
  const { record, skipTypes, twin } = work;
  const found =
    twin ??
    (await tools
      .extractor()
      .extract(await tools.original(), record.attrs.extension, (type) => isSkipped(type, skipTypes))
      .catch((error: unknown) => {
        if (error instanceof Unreadable) record.attrs.mime_type = error.type ?? record.attrs.mime_type;
        throw error;
      }));
  record.attrs.mime_type = found.type;
  work.twin = undefined;
  if (isSkipped(found.type, skipTypes)) work.reason = skipped(`${found.type} is in documents.skip_types`);
  else if (found.type === UNKNOWN_TYPE) work.reason = skipped("it is of no known type");
  else if (isClutter(found.type, record.attrs.name)) work.reason = skipped("it is an operating system's own file");
  else takeExtraction(work, found);
  return `${found.type}, ${plural(work.text.length, "character")}${twin ? ", as read before" : ""}`;
};

export function takeExtraction(work: Work, extraction: Extraction): void {
  const { text, pageStarts, unscanned, isScannable, ocr, metadata, warnings } = extraction;
  Object.assign(work, { text, pageStarts, unscanned, isScannable, ocr, isExtracted: true });
  Object.assign(work.record, { metadata, warnings });
}
