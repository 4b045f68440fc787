import type { estypes } from "@elastic/elasticsearch";
import { UsageError } from "../../lib/problem.js";
import { endTimeOf, MOMENT, startTimeOf } from "../../lib/units.js";
import { quote } from "../../lib/words.js";
import { SEAM_CHARACTERS } from "./index-entry.js";
import { parseQuery, serverQuery } from "./query.js";
import type { SearchIndex } from "./search-index.js";

export interface SearchOptions {
  /** Default: all. */
  pipelines?: string[];
  /** A media type, or an extension. */
  type?: string;
  author?: string;
  /** Each is `NAME=VALUE`, of a field that a workflow has set. */
  field?: string[];
  since?: string;
  until?: string;
  limit?: number;
  /** The `next` of the page before. */
  after?: string;
}

interface Hit {
  id: string;
  pipeline: string;
  file_name: string;
  type: string;
  /** That of the first snippet. Null for a format with no pages. */
  page: number | null;
  /** HTML in which only `<mark>` is markup. */
  snippets: string[];
  snippet_pages: (number | null)[];
}

export interface SearchResult {
  total: number;
  hits: Hit[];
  /** How many documents of each type match, whatever type was asked for. */
  types: Record<string, number>;
  next?: string;
}

const MAX_LIMIT = 1000;

export async function search(index: SearchIndex, query: string, options: SearchOptions = {}): Promise<SearchResult> {
  const { type, limit = 10, after } = options;
  if (limit > MAX_LIMIT)
    throw new UsageError("USAGE", `A page holds at most ${MAX_LIMIT} hits`, "Get the rest with --after.");
  const parsed = parseQuery(query);
  // A query of only punctuation matches nothing. An empty query, or `*`, matches everything.
  const isVoid = parsed.groups.length + parsed.excluded.length === 0 && !/^[\s*]*$/.test(query);
  const reply = await index.search<Pick<Hit, "pipeline" | "file_name" | "type">>({
    query: isVoid ? { match_none: {} } : serverQuery(parsed, filtersOf(options)),
    post_filter:
      type === undefined
        ? undefined
        : {
            term: type.includes("/")
              ? { type: type.toLowerCase() }
              : { extension: type.toLowerCase().replace(/^\./, "") },
          },
    aggs: { types: { terms: { field: "type", size: 200 } } },
    _source: ["pipeline", "file_name", "type"],
    size: limit,
    track_total_hits: true,
    sort: ["_score", { id: "asc" }],
    search_after: after === undefined ? undefined : placeOf(after),
    // Replicas score a little differently, which would shuffle the pages.
    preference: "harvester",
  });
  if (!reply) return { total: 0, hits: [], types: {} };
  const { hits, total } = reply.hits;
  const buckets = (reply.aggregations!.types as { buckets: { key: string; doc_count: number }[] }).buckets;
  return {
    total: (total as estypes.SearchTotalHits).value,
    hits: hits.map(({ _id, _source, inner_hits }) => {
      const found = (inner_hits?.parts?.hits.hits ?? []).flatMap(({ fields, highlight }) => {
        const page = (fields?.["parts.page"] as number[] | undefined)?.[0] ?? null;
        return (highlight?.["parts.text"] ?? []).map((snippet) => ({
          page,
          snippet: snippet.replace(/\s+/g, " ").trim(),
        }));
      });
      return {
        id: _id!,
        ..._source!,
        page: found[0]?.page ?? null,
        snippets: found.map(({ snippet }) => snippet),
        snippet_pages: found.map(({ page }) => page),
      };
    }),
    types: Object.fromEntries(buckets.map(({ key, doc_count }) => [key, doc_count])),
    next: hits.length === limit && limit > 0 ? hits.at(-1)!.sort!.join("_") : undefined,
  };
}

function filtersOf({ pipelines, field = [], author, since, until }: SearchOptions): estypes.QueryDslQueryContainer[] {
  for (const moment of [since, until]) {
    if (moment === undefined || (MOMENT.test(moment) && !Number.isNaN(startTimeOf(moment)))) continue;
    throw new UsageError("USAGE", `${quote(moment)} is not a date`, "Write 2027-01-31, or 2027-01-31T18:00:00Z.");
  }
  if (field.some((pair) => !pair.includes("=")))
    throw new UsageError("USAGE", "A field filter has no value", "Write it as language=de.");
  const range = { gte: since && startTimeOf(since), lt: until && endTimeOf(until) };
  return [
    ...(pipelines ? [{ terms: { pipeline: pipelines } }] : []),
    ...field.map((pair) => ({ term: { fields: pair } })),
    ...(author === undefined
      ? []
      : [{ match: { author: { query: author.slice(0, SEAM_CHARACTERS / 3), operator: "and" as const } } }]),
    ...((since ?? until) ? [{ range: { date: range } }] : []),
  ];
}

function placeOf(after: string): [number, string] {
  const [, score, id] = /^(\d{1,9}(?:\.\d+)?(?:e-\d+)?)_([\da-f]+)$/.exec(after) ?? [];
  if (id) return [Number(score), id];
  throw new UsageError("USAGE", `${quote(after)} is not a place in the results`, "Give the `next` of the page before.");
}
