import { createHash, hash } from "node:crypto";
import { jsonPiecesOf } from "./json-pieces.js";

const DIGEST_LENGTH = 24;

/** The same for equal values, whatever the order of their keys. */
export function digest(value: unknown): string {
  return hash("sha256", sortedJson(value)).slice(0, DIGEST_LENGTH);
}

/** `digest([...values, text])`, without the whole JSON of a long text in memory. `values` is not empty. */
export function digestWithText(values: unknown[], text: string): string {
  const sha256 = createHash("sha256").update(`${sortedJson(values).slice(0, -1)},`);
  for (const piece of jsonPiecesOf(text)) sha256.update(piece);
  return sha256.update("]").digest("hex").slice(0, DIGEST_LENGTH);
}

function sortedJson(value: unknown): string {
  const sorted = (_: string, member: unknown): unknown =>
    member && typeof member === "object" && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member;
  return JSON.stringify(value, sorted);
}
