import { randomUUID } from "node:crypto";
import { StoreError } from "../lib/problem.js";
import { NEWEST_FORMAT } from "../schema/stored/log.js";
import { keys } from "./keys.js";
import type { ObjectStore } from "./stores/store.js";

/** A record has format 1 unless it names another, as one must whose shape has changed since. */
export function encodeRecord(record: object): Buffer {
  return Buffer.from(`${JSON.stringify({ format: 1, ...record })}\n`);
}

export function decodeRecord<T>(key: string, text: string): T {
  let parsed: { format?: unknown };
  try {
    parsed = { ...(JSON.parse(text) as object) };
  } catch (cause) {
    throw new StoreError("STORE_DAMAGED", `${key} is not valid JSON`, "Restore it from a backup.", { cause });
  }
  const { format, ...record } = parsed;
  if (format !== 1 && format !== NEWEST_FORMAT) {
    const message = `${key} has format ${JSON.stringify(format)}, and this version reads up to format ${NEWEST_FORMAT}`;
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

/**
 * Readies a store for writing, and refuses one on which two runs could both win the same log slot. Racing writes take
 * many requests, so they are sent only to a new store, unless `alwaysRace` is set.
 */
export async function prepareForWriting(store: ObjectStore, { alwaysRace = false } = {}): Promise<void> {
  await store.prepare();
  // The probe's key is written after the race, so a store that failed the race is still new to the next run.
  if (store.raceCreates && (alwaysRace || !(await store.stat(keys.probe)))) {
    const winners = await store.raceCreates(keys.race(randomUUID()));
    if (winners > 1) throw unsafeStore(store, `let ${winners} racing create-only writes of one key succeed`);
  }
  const probe = (): Promise<boolean> => store.create(keys.probe, encodeRecord({}));
  if ((await probe()) && (await probe())) throw unsafeStore(store, "ignores create-only writes");
}

function unsafeStore(store: ObjectStore, fault: string): StoreError {
  return new StoreError(
    "STORE_UNSAFE",
    `${store.location} ${fault}, so it cannot keep each record once`,
    "Use a server that honours If-None-Match on PUT, such as a current MinIO or Amazon S3.",
  );
}
