import { StoreError } from "../../lib/problem.js";
import type { Settings } from "../../schema/settings/settings.js";
import type { ErasureFact, ErasureList } from "../../schema/stored/erasures.js";
import { Keyring, type Sealed } from "../../storage/keyring.js";
import { keys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { Erasures } from "./erasures.js";

/** Opening a keyring takes a tenth of a second, and a worker keeps its store open. */
const keyrings = new WeakMap<ObjectStore, Keyring>();

export async function keyringOf(store: ObjectStore, settings: Settings): Promise<Keyring> {
  if (!keyrings.has(store)) keyrings.set(store, await Keyring.open(store, settings));
  return keyrings.get(store)!;
}

export async function loadErasures(
  { store, id }: { store: ObjectStore; id: string },
  { list }: ErasureFact,
  settings: Settings,
): Promise<Erasures> {
  const keyring = await keyringOf(store, settings);
  const key = keys.erasureList(id, list);
  const sealed = await getRecord<Sealed>(store, key);
  const stored = sealed && keyring.tryDecrypt<ErasureList>(sealed);
  if (stored) return new Erasures(stored, stored.key === undefined ? keyring : Keyring.ofKey(stored.key));
  const hint = "Restore it and state/.service/key.json from a backup. Without them, erased values could return.";
  throw new StoreError("STORE_DAMAGED", `${key} is missing, or cannot be decrypted`, hint);
}
