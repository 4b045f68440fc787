import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { serviceKeys } from "../storage/keys.js";
import { encodeRecord, getRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";

const PAUSE_MS = 50;

/**
 * Runs conditional edits of one pipeline's config one after another, across servers. A lock that a dead server left is
 * passed over once it is `leaseMs` old, by taking the next number.
 */
export async function withEditLock<T>(
  store: ObjectStore,
  id: string,
  leaseMs: number,
  edit: () => Promise<T>,
): Promise<T> {
  const record = encodeRecord({ format: 2, holder: randomUUID(), at: new Date().toISOString() });
  let number = 1;
  for (;;) {
    const key = serviceKeys.editLock(id, number);
    if ((await store.create(key, record)) || (await store.get(key))?.equals(record)) break;
    const other = await getRecord<{ at: string }>(store, key);
    if (other && Date.parse(other.at) + leaseMs < Date.now()) number++;
    else await sleep(PAUSE_MS);
  }
  try {
    return await edit();
  } finally {
    await store.remove(serviceKeys.editLock(id, number));
  }
}
