import { hash } from "node:crypto";

/** The same for equal values, whatever the order of their keys. */
export function digest(value: unknown): string {
  const sorted = (_: string, member: unknown): unknown =>
    member && typeof member === "object" && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member;
  return hash("sha256", JSON.stringify(value, sorted)).slice(0, 24);
}
