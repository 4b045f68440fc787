import { StoreError } from "../lib/problem.js";
import { STORE_FORMAT } from "../schema/stored/log.js";
import { keys } from "./keys.js";
import type { ObjectStore } from "./stores/store.js";

export function encodeRecord(record: object): Buffer {
  return Buffer.from(`${JSON.stringify({ format: STORE_FORMAT, ...record })}\n`);
}

export function decodeRecord<T>(key: string, text: string): T {
  let parsed: { format?: unknown };
  try {
    parsed = { ...(JSON.parse(text) as object) };
  } catch (cause) {
    throw new StoreError("STORE_DAMAGED", `${key} is not valid JSON`, "Restore it from a backup.", { cause });
  }
  const { format, ...record } = parsed;
  if (format !== STORE_FORMAT) {
    const message = `${key} has format ${JSON.stringify(format)}, and this version reads format ${STORE_FORMAT}`;
    throw new StoreError("STORE_FORMAT_UNKNOWN", message, "Upgrade Harvester.");
  }
  return record as T;
}

export async function getRecord<T>(store: ObjectStore, key: string): Promise<T | undefined> {
  const bytes = await store.get(key);
  return bytes && decodeRecord<T>(key, bytes.toString());
}

export function putRecord(store: ObjectStore, key: string, record: object): Promise<void> {
  return store.put(key, [encodeRecord(record)]);
}

/** Readies a store for writing, and refuses one on which two runs could both win the same log slot. */
export async function prepareForWriting(store: ObjectStore): Promise<void> {
  await store.prepare();
  const probe = (): Promise<boolean> => store.create(keys.probe, encodeRecord({}));
  if ((await probe()) && (await probe())) {
    throw new StoreError(
      "STORE_UNSAFE",
      `${store.location} ignores create-only writes, so it cannot keep each record once`,
      "Use a server that honours If-None-Match on PUT, such as a current MinIO or Amazon S3.",
    );
  }
}
