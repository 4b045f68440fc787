import { createCipheriv, createDecipheriv, createHmac, randomBytes, scryptSync } from "node:crypto";

const IV_BYTES = 12;
const TAG_BYTES = 16;
const MATERIAL_BYTES = 48;

/** A random key for `Seal.ofKey`. */
export function newSealKey(): string {
  return randomBytes(MATERIAL_BYTES).toString("base64url");
}

/** Encrypts text for the store, under a key made from credentials that the store does not hold. */
export class Seal {
  private derived?: Buffer;

  constructor(private readonly secret: string) {}

  /** A key from `newSealKey` cannot be guessed, and so needs no slow derivation. */
  static ofKey(key: string): Seal {
    const seal = new Seal(key);
    seal.derived = Buffer.from(key, "base64url");
    return seal;
  }

  /** An identifier derived from the secret, which only holders of the secret can compute. */
  get name(): string {
    return this.material.toString("hex", 32);
  }

  /** A keyed digest of 128 bits. */
  digest(text: string): string {
    return createHmac("sha256", this.material).update(text).digest().toString("base64url", 0, 16);
  }

  encrypt(text: string): string {
    return encrypt(this.material.subarray(0, 32), Buffer.from(text)).toString("base64");
  }

  /** Decrypts. Undefined if the text was encrypted with another secret, or has been tampered with. */
  decrypt(sealed: string): string | undefined {
    return decrypt(this.material.subarray(0, 32), Buffer.from(sealed, "base64"))?.toString();
  }

  /** Derives the key material with scrypt, since the secret may be a guessable password. */
  private get material(): Buffer {
    return (this.derived ??= scryptSync(this.secret, "harvester", MATERIAL_BYTES));
  }
}

export function encrypt(key: Buffer, bytes: Buffer): Buffer {
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv("aes-256-gcm", key, iv);
  const encrypted = [cipher.update(bytes), cipher.final()];
  return Buffer.concat([iv, cipher.getAuthTag(), ...encrypted]);
}

export function decrypt(key: Buffer, sealed: Buffer): Buffer | undefined {
  try {
    const decipher = createDecipheriv("aes-256-gcm", key, sealed.subarray(0, IV_BYTES));
    decipher.setAuthTag(sealed.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}
