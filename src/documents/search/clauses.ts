import type { estypes } from "@elastic/elasticsearch";

// The servers' query language, as far as search uses it.

export type Query = estypes.QueryDslQueryContainer;

export function inParts(query: Query): Query {
  return { nested: { path: "parts", score_mode: "max", query } };
}

export function match(field: string, query: string, options: Omit<estypes.QueryDslMatchQuery, "query"> = {}): Query {
  return { match: { [field]: { query, ...options } } };
}

export function phrase(field: string, text: string): Query {
  return { match_phrase: { [field]: text } };
}

export function anyOf(should: Query[]): Query {
  return should.length === 1 ? should[0]! : { bool: { should } };
}

export function bestOf(queries: Query[]): Query {
  if (queries.length <= 1) return queries[0] ?? { match_none: {} };
  return { dis_max: { queries } };
}
