import { UsageError } from "../../lib/problem.js";
import { endTimeOf, MOMENT, startTimeOf } from "../../lib/units.js";
import { quote } from "../../lib/words.js";
import type { Query } from "./clauses.js";

export interface SearchFilters {
  /** Default: all. */
  pipelines?: string[];
  /** A media type, or an extension. */
  type?: string;
  author?: string;
  /** Each is `NAME=VALUE`, of a field that a workflow or a user has set. */
  field?: string[];
  /** A document must have them all. */
  tag?: string[];
  /** An ISO 639-1 code. */
  language?: string;
  /** Only the documents that are searchable in part, or with `false` only the others. */
  partial?: boolean;
  since?: string;
  until?: string;
}

const MAX_AUTHOR_CHARACTERS = 100;

/** Every filter but `type`, which applies after the types are counted. */
export function filtersOf(filters: SearchFilters): Query[] {
  const { pipelines, field = [], tag = [], language, partial, author, since, until } = filters;
  for (const moment of [since, until]) {
    if (moment === undefined || (MOMENT.test(moment) && !Number.isNaN(startTimeOf(moment)))) continue;
    throw new UsageError("USAGE", `${quote(moment)} is not a date`, "Write 2027-01-31, or 2027-01-31T18:00:00Z.");
  }
  if (field.some((pair) => !pair.includes("=")))
    throw new UsageError("USAGE", "A field filter has no value", "Write it as customer=north.");
  const queries: Query[] = [
    ...field.map((pair) => ({ term: { fields: pair } })),
    ...tag.map((name) => ({ term: { tags: name } })),
  ];
  if (pipelines) queries.push({ terms: { pipeline: pipelines } });
  if (language !== undefined) queries.push({ term: { language: language.toLowerCase() } });
  if (partial !== undefined) queries.push({ term: { partial } });
  if (author !== undefined)
    queries.push({ match: { author: { query: author.slice(0, MAX_AUTHOR_CHARACTERS), operator: "and" } } });
  if (since ?? until)
    queries.push({ range: { date: { gte: since && startTimeOf(since), lt: until && endTimeOf(until) } } });
  return queries;
}

export function typeFilterOf({ type }: SearchFilters): Query | undefined {
  if (type === undefined) return undefined;
  const name = type.toLowerCase();
  return { term: name.includes("/") ? { type: name } : { extension: name.replace(/^\./, "") } };
}
