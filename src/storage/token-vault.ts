import { StoreError } from "../lib/problem.js";
import { Seal } from "../lib/seal.js";
import { keys } from "./keys.js";
import { getRecord, putRecord } from "./records.js";
import type { ObjectStore } from "./stores/store.js";

interface TokenVault {
  load(): Promise<string | undefined>;
  save(token: string): Promise<void>;
}

/**
 * Stores the latest rotated refresh token, encrypted with the configured (first) token as the key. So the vault needs
 * no key of its own, pipelines with the same first token share its rotations, and a new token in the config starts
 * afresh.
 */
export function tokenVault(store: ObjectStore, firstToken: string): TokenVault {
  const seal = new Seal(firstToken);
  return {
    async load() {
      // If the store is not writable, fail now, before a refresh invalidates the current token.
      await store.prepare();
      const key = keys.token(seal.name);
      const record = await getRecord<{ sealed: string }>(store, key);
      const token = record && seal.decrypt(record.sealed);
      if (!record || token !== undefined) return token;
      throw new StoreError("STORE_DAMAGED", `${key} cannot be decrypted`, "Put a new refresh token into the config.");
    },
    save: (token) => putRecord(store, keys.token(seal.name), { sealed: seal.encrypt(token) }),
  };
}
