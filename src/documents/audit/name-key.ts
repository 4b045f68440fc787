import { createHmac, randomBytes } from "node:crypto";
import { decrypt, encrypt } from "../../lib/seal.js";
import { keys } from "../../storage/keys.js";
import { encodeRecord, getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";

const KEY_BYTES = 32;

/**
 * Encrypts the file names in a pipeline's audit entries. The key lies in the pipeline's state, where its true names are
 * anyway. So MongoDB never holds a true name, and a purge, by deleting the key, ends every name wherever its entry is.
 */
export class NameKey {
  private constructor(private readonly material: Buffer) {}

  /** Undefined if no name has been recorded since the pipeline's last purge. */
  static async find(store: ObjectStore, pipeline: string): Promise<NameKey | undefined> {
    const stored = await getRecord<{ key: string }>(store, keys.auditKey(pipeline));
    return stored && new NameKey(Buffer.from(stored.key, "base64"));
  }

  static async findOrCreate(store: ObjectStore, pipeline: string): Promise<NameKey> {
    for (;;) {
      const found = await NameKey.find(store, pipeline);
      if (found) return found;
      const key = randomBytes(2 * KEY_BYTES).toString("base64");
      await store.create(keys.auditKey(pipeline), encodeRecord({ key }));
    }
  }

  encrypt(name: string): string {
    return encrypt(this.material.subarray(0, KEY_BYTES), Buffer.from(name)).toString("base64");
  }

  /** Undefined for a name from before a purge. */
  decrypt(sealed: string): string | undefined {
    return decrypt(this.material.subarray(0, KEY_BYTES), Buffer.from(sealed, "base64"))?.toString();
  }

  /** What entries are looked up by. */
  digest(name: string): string {
    return createHmac("sha256", this.material.subarray(KEY_BYTES)).update(name).digest().toString("base64url", 0, 16);
  }
}
