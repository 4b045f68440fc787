import { createHash } from "node:crypto";
import { type Config, outputOf, readOptionsOf } from "../schema/config.js";

/** Covers the keys that shape a file's output. When it changes, every upload is converted again. */
export function outputFingerprint(config: Config): string {
  return digest([readOptionsOf(config), config.fields, config.contract, outputOf(config)]);
}

/** Covers the keys that say how to read. What was learned under other ones is forgotten. */
export function readingFingerprint(config: Config): string {
  return digest(readOptionsOf(config));
}

/** The same for equal values, whatever the order of their keys. */
export function digest(value: unknown): string {
  const sorted = (_: string, member: unknown): unknown =>
    member && typeof member === "object" && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member;
  return createHash("sha256").update(JSON.stringify(value, sorted)).digest("hex").slice(0, 24);
}
