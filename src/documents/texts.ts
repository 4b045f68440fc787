import { MIB } from "../schema/limits.js";
import { StoreError } from "../schema/problem.js";
import { keys } from "../storage/keys.js";
import type { ObjectStore } from "../storage/store.js";
import type { Content, DocumentRecord } from "./record.js";

/** Well below MongoDB's 16 MiB for a record, which holds the metadata too. */
const MAX_INLINE_BYTES = 8 * MIB;

export async function keepText(
  store: ObjectStore,
  { pipeline, root, _id }: DocumentRecord,
  text: string,
): Promise<Pick<Content, "content" | "content_key">> {
  if (Buffer.byteLength(text) <= MAX_INLINE_BYTES) return { content: text };
  const content_key = `${keys.texts(pipeline, root)}${_id}.txt`;
  await store.put(content_key, [Buffer.from(text)]);
  return { content_key };
}

export async function textOfRecord(store: ObjectStore, { document }: DocumentRecord): Promise<string> {
  if (document?.content_key === undefined) return document?.content ?? "";
  const bytes = await store.get(document.content_key);
  if (bytes) return bytes.toString();
  throw new StoreError(
    "STORE_DAMAGED",
    `${document.content_key} is missing from ${store.location}`,
    "Check HARVESTER_STORE, or restore it from a backup.",
  );
}

/** An upload's long texts, those that a crash has left with no record included. */
export async function removeTexts(store: ObjectStore, { pipeline, root }: DocumentRecord): Promise<void> {
  for (const { key } of await store.list(keys.texts(pipeline, root))) await store.remove(key);
}
