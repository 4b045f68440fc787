import { MIB } from "../../lib/limits.js";
import { StoreError } from "../../lib/problem.js";
import { keys } from "../../storage/keys.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { DocumentRecord, Fields } from "./record.js";

/** Together well below MongoDB's 16 MiB for a record, which holds the metadata too. */
const MAX_INLINE_BYTES = { text: 8 * MIB, fields: 2 * MIB };
const MAX_SHORT_FIELD = 1000;

/** The record with its text. What is too large for MongoDB goes to the store. */
export async function withContent(store: ObjectStore, record: DocumentRecord, text: string): Promise<DocumentRecord> {
  const { pipeline, root, _id, document, fields = {} } = record;
  if (!document) return record;
  async function stored(content: string, maxBytes: number, extension: string): Promise<string | undefined> {
    if (Buffer.byteLength(content) <= maxBytes) return undefined;
    const key = `${keys.texts(pipeline, root)}${_id}.${extension}`;
    await store.put(key, [Buffer.from(content)]);
    return key;
  }
  const content_key = await stored(text, MAX_INLINE_BYTES.text, "txt");
  const fields_key = await stored(JSON.stringify(fields), MAX_INLINE_BYTES.fields, "json");
  return {
    ...record,
    fields_key,
    document: { ...document, ...(content_key ? { content_key } : { content: text }) },
    fields: fields_key
      ? Object.fromEntries(
          Object.entries(fields).filter(([, value]) => JSON.stringify(value).length <= MAX_SHORT_FIELD),
        )
      : fields,
  };
}

export async function textOfRecord(store: ObjectStore, { document }: DocumentRecord): Promise<string> {
  return document?.content_key === undefined ? (document?.content ?? "") : required(store, document.content_key);
}

/** The record with all that `withContent` has put into the store. */
export async function wholeRecord(store: ObjectStore, record: DocumentRecord): Promise<DocumentRecord> {
  const { document, fields, fields_key } = record;
  return {
    ...record,
    fields: fields_key === undefined ? fields : (JSON.parse(await required(store, fields_key)) as Fields),
    document: document && { ...document, content: await textOfRecord(store, record) },
  };
}

/** Removes a source file's long texts from the store, except those in `kept`. This includes orphans left by a crash. */
export async function removeTexts(
  store: ObjectStore,
  { pipeline, root }: DocumentRecord,
  kept = new Set<string | undefined>(),
): Promise<void> {
  for (const { key } of await store.list(keys.texts(pipeline, root))) if (!kept.has(key)) await store.remove(key);
}

async function required(store: ObjectStore, key: string): Promise<string> {
  const bytes = await store.get(key);
  if (bytes) return bytes.toString();
  throw new StoreError(
    "STORE_DAMAGED",
    `${key} is missing from ${store.location}`,
    "Check HARVESTER_STORE, or restore it from a backup.",
  );
}
