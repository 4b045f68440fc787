import { StoreError } from "../lib/problem.js";
import { Seal } from "../lib/seal.js";
import { keys } from "./keys.js";
import { encodeRecord, getRecord, putRecord } from "./records.js";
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
export function tokenVault(store: ObjectStore, firstToken: string, pipeline: string): TokenVault {
  const seal = new Seal(firstToken);
  let isNoted = false;
  return {
    async load() {
      // If the store is not writable, fail now, before a refresh invalidates the current token.
      await store.prepare();
      if (!isNoted) await store.create(keys.tokenUser(seal.name, pipeline), encodeRecord({}));
      isNoted = true;
      const key = keys.token(seal.name);
      const record = await getRecord<{ sealed: string }>(store, key);
      const token = record && seal.decrypt(record.sealed);
      if (!record || token !== undefined) return token;
      throw new StoreError("STORE_DAMAGED", `${key} cannot be decrypted`, "Put a new refresh token into the config.");
    },
    save: (token) => putRecord(store, keys.token(seal.name), { sealed: seal.encrypt(token) }),
  };
}

/** Removes the tokens that this pipeline has used, unless another has used them too. `guard` is asked before each. */
export async function releaseTokens(store: ObjectStore, pipeline: string, guard: () => Promise<void>): Promise<void> {
  const uses = (await store.names(keys.tokenUsers, "", Infinity)).map((use) => use.split(".") as [string, string]);
  for (const [name] of uses.filter(([, user]) => user === pipeline)) {
    const isShared = uses.some(([other, user]) => other === name && user !== pipeline);
    await guard();
    if (!isShared) await store.remove(keys.token(name));
    await store.remove(keys.tokenUser(name, pipeline));
  }
}
