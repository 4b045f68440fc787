import type { ObjectStore } from "../../storage/stores/store.js";
import { type Catalog, stateNamesOf } from "../catalog/catalog.js";
import { type DocumentRecord, READER_VERSION } from "../catalog/record.js";
import { removeTexts, textOfRecord, withContent } from "../catalog/texts.js";
import type { Extraction } from "../extract/extractor.js";
import { MAIL_TYPE } from "../extract/media-type.js";
import type { ReaderParts } from "../extract/reader.js";
import { type Plan, redacts } from "../workflow/plan.js";

export interface KeeperParts {
  catalog: Catalog;
  store: ObjectStore;
  ocrLanguages: string;
}

/**
 * Returns the function that saves one source file's documents to the catalog. Saving the source file's own record marks
 * the work as done, so every other write comes before it.
 */
export function keeperOf(
  upload: DocumentRecord,
  plan: Plan,
  { catalog, store }: KeeperParts,
  onSaved: () => void,
): ReaderParts["keep"] {
  const ids = [upload._id];
  const texts = new Set<string | undefined>();
  const wasReadBefore = upload.attrs.md5 !== undefined;
  return async (given, text) => {
    const record = await withContent(store, { ...given, tags: upload.tags, user_fields: upload.user_fields }, text);
    ids.push(record._id);
    texts.add(record.document?.content_key).add(record.fields_key);
    // An earlier extraction may have left other members, and names and texts that this one has redacted.
    const mayBeRenamed = record.parent ? wasReadBefore : record.file_name !== upload.file_name;
    if (mayBeRenamed) await catalog.renameStates([record._id], stateNamesOf(record));
    if (wasReadBefore && !record.parent) {
      if (redacts(plan)) await catalog.renameOthers(record, ids);
      await catalog.markDeleted({ root: upload._id, _id: { $nin: ids } });
      await removeTexts(store, upload, texts);
    }
    if (!(await catalog.save(record)) && !record.parent) await catalog.markDeleted({ root: upload._id });
    onSaved();
  };
}

/** Reuses the extraction of another document with the same SHA-256, if that document's workflow left it unaltered. */
export async function twinOf(
  { _id, attrs, pipeline }: DocumentRecord,
  { steps }: Plan,
  { catalog, store, ocrLanguages }: KeeperParts,
): Promise<Extraction | undefined> {
  if (steps.some(({ action }) => action.type === "ocr" && action.force)) return undefined;
  const at = steps.findIndex(({ action }) => action.type === "ocr");
  const { opens, action } = steps[at]!;
  const scansAtOnce = !opens && !action.when && steps[at - 1]?.action.type === "extract" && action.type === "ocr";
  const twin = await catalog.get({
    "attrs.sha256": attrs.sha256,
    file_state: { $ne: "DELETED" },
    reason: { $exists: false },
    warnings: { $size: 0 },
    _id: { $ne: _id },
    metadata: { $exists: true },
    "document.reader": READER_VERSION,
    "document.altered": { $exists: false },
    "document.ocr": { $in: scansAtOnce ? [null, action.languages ?? ocrLanguages] : [null] },
    // Another pipeline's long text may be in another store, or be deleted at any moment.
    $or: [{ pipeline }, { "document.content_key": { $exists: false } }],
  });
  if (!twin) return undefined;
  // The extension may decide whether a file is text or an e-mail.
  const isByExtension = ["text/plain", MAIL_TYPE].includes(twin.attrs.mime_type);
  if (isByExtension && (twin.attrs.extension === "eml") !== (attrs.extension === "eml")) return undefined;
  const { page_starts: pageStarts, ocr } = twin.document!;
  return {
    type: twin.attrs.mime_type,
    text: await textOfRecord(store, twin),
    pageStarts,
    ocr,
    metadata: twin.metadata!,
    warnings: [],
  };
}
