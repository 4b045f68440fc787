import type { estypes } from "@elastic/elasticsearch";
import { UsageError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { SORTS } from "../../schema/rest/search.js";

export type Sort = (typeof SORTS)[number];

/** What the hits are sorted by. The id comes last, so that paging is stable. */
export const ORDERS: Record<Sort, estypes.SortCombinations[]> = {
  relevance: ["_score", { id: "asc" }],
  date: [{ date: "desc" }, { id: "asc" }],
  // An index of an earlier format has no such field.
  name: [{ sort_name: { order: "asc", unmapped_type: "keyword", missing: "" } }, { id: "asc" }],
};

/** The `next` that leads past a hit with these sort values. */
export function cursorOf(sort: Sort, values: unknown[]): string {
  return Buffer.from(JSON.stringify([sort, ...values])).toString("base64url");
}

export function placeOf(sort: Sort, cursor: string): estypes.SortResults {
  const [madeFor, value, id] = listIn(Buffer.from(cursor, "base64url").toString());
  const isValue = sort === "name" ? typeof value === "string" : typeof value === "number" && Math.abs(value) < 2 ** 53;
  if (madeFor === sort && isValue && typeof id === "string") return [value as string | number, id];
  throw new UsageError(
    "USAGE",
    `${quote(cursor)} is not a place in the results`,
    "Give the `next` of the page before, with the same sort.",
  );
}

function listIn(json: string): unknown[] {
  try {
    return [JSON.parse(json) as unknown].flat();
  } catch {
    return [];
  }
}
