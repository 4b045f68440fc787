import { randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { codeOf, messageOf, StoreError, UsageError } from "../lib/problem.js";
import { Seal } from "../lib/seal.js";
import { requireSetting, type S3Settings, type Settings } from "../schema/settings/settings.js";
import { serviceKeys } from "./keys.js";
import { encodeRecord, getRecord, putRecord } from "./records.js";
import type { ObjectStore } from "./stores/store.js";

export interface Sealed {
  sealed: string;
}

const newSecret = (): string => randomBytes(32).toString("base64url");

/**
 * Envelope encryption: values are encrypted with a data key, which is stored encrypted with the operator's key.
 * Rotating the operator's key therefore takes one write.
 */
export class Keyring {
  private constructor(private readonly seal: Seal) {}

  /** A keyring for a key from `newSealKey`, which opens nothing else in the store. */
  static ofKey(key: string): Keyring {
    return new Keyring(Seal.ofKey(key));
  }

  static async open(store: ObjectStore, settings: Settings): Promise<Keyring> {
    const { encryptionKeys } = settings;
    // The default key is the S3 secret key, and a temporary one would be gone at the next start.
    if ("server" in settings.store && !lastingSecretKey(settings.store.server))
      requireSetting(encryptionKeys[0], "HARVESTER_ENCRYPTION_KEY", "a service, or an erase, with temporary S3 keys");
    const earlier = await getRecord<Sealed>(store, serviceKeys.dataKey);
    const fallback = await defaultKey(settings, !earlier && encryptionKeys.length === 0);
    const seals = [...encryptionKeys, ...(fallback ? [fallback] : [])].map((key) => new Seal(key));
    if (!earlier) await store.create(serviceKeys.dataKey, encodeRecord({ sealed: seals[0]!.encrypt(newSecret()) }));
    const { sealed } = earlier ?? (await getRecord<Sealed>(store, serviceKeys.dataKey))!;
    for (const seal of seals) {
      const dataKey = seal.decrypt(sealed);
      if (dataKey === undefined) continue;
      if (seal !== seals[0]) await putRecord(store, serviceKeys.dataKey, { sealed: seals[0]!.encrypt(dataKey) });
      return new Keyring(new Seal(dataKey));
    }
    throw new UsageError(
      "KEY_DIFFERS",
      `The credentials and erasures in ${store.location} are encrypted under another key`,
      "Set HARVESTER_ENCRYPTION_KEY as on the other servers. If it was never set, give it NEW,OLD, where OLD is the former S3 secret key or the text of the store's .key file.",
    );
  }

  /** A digest that only a holder of the data key can compute. */
  digest(text: string): string {
    return this.seal.digest(text);
  }

  encrypt(value: unknown): Sealed {
    return { sealed: this.seal.encrypt(JSON.stringify(value)) };
  }

  /** Decrypts a value. Undefined if this keyring did not encrypt it. */
  tryDecrypt<T>({ sealed }: Sealed): T | undefined {
    const text = this.seal.decrypt(sealed);
    return text === undefined ? undefined : (JSON.parse(text) as T);
  }

  decrypt<T>(record: Sealed): T {
    const value = this.tryDecrypt<T>(record);
    if (value !== undefined) return value;
    throw new StoreError("STORE_DAMAGED", "A stored config cannot be decrypted", "Submit it again.");
  }
}

/** The token that all servers on this store accept when none is set. */
export async function generatedToken(store: ObjectStore, keyring: Keyring): Promise<string> {
  await store.create(serviceKeys.token, encodeRecord(keyring.encrypt(newSecret())));
  return keyring.decrypt<string>((await getRecord<Sealed>(store, serviceKeys.token))!);
}

/** Undefined if the S3 keys are temporary, or may be. */
function lastingSecretKey({ keys }: S3Settings): string | undefined {
  return keys === "aws" || keys.sessionToken ? undefined : keys.secretKey;
}

/** The default encryption key: a secret that every process has, and that a copy of the store does not contain. */
async function defaultKey({ store }: Settings, mayMake: boolean): Promise<string | undefined> {
  if ("server" in store) return lastingSecretKey(store.server);
  const file = `${resolve(store.folder)}.key`;
  try {
    if (mayMake) await writeFile(file, newSecret(), { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    if (codeOf(error) !== "EEXIST")
      throw new UsageError(
        "SETTING_MISSING",
        `Cannot make a key: ${messageOf(error)}`,
        "Set HARVESTER_ENCRYPTION_KEY.",
      );
  }
  const key = (await readFile(file, "utf8").catch(() => "")).trim();
  if (key || !mayMake) return key;
  throw new UsageError("SETTING_MISSING", `${file} holds no key`, "Start again, or set HARVESTER_ENCRYPTION_KEY.");
}
