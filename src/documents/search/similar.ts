import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { inParts, type Query } from "./clauses.js";
import type { Entry } from "./index-entry.js";
import type { LanguageKey } from "./languages.js";
import type { SearchIndex } from "./search-index.js";

/** A long document is judged by this many of its parts, from end to end. */
const MAX_PARTS = 10;
const TELLING_WORDS = 25;

/** Other documents that have some of this one's most telling words. It must lie in one of the `pipelines`. */
export async function similarTo(index: SearchIndex, id: string, pipelines: string[] | undefined): Promise<Query> {
  const itself: Query = { ids: { values: [id] } };
  const reply = await index.search<Pick<Entry, "pipeline"> & Partial<Pick<Entry, "parts">>>({
    query: itself,
    _source: ["pipeline", "parts.in"],
  });
  const entry = reply?.hits.hits[0]?._source;
  if (!entry || pipelines?.includes(entry.pipeline) === false)
    throw new HarvesterError(
      "DOCUMENT_UNKNOWN",
      `There is no searchable document ${quote(id)}`,
      "Give the id of a hit, or one that `harvester documents list` shows.",
    );
  const { parts = [] } = entry;
  const stride = Math.ceil(parts.length / MAX_PARTS);
  const sampled = parts.filter((_, i) => i % stride === 0);
  const languages = new Set(sampled.flatMap((part) => Object.keys(part.in) as LanguageKey[]));
  const queries = [...languages].map((key): Query => ({
    more_like_this: {
      fields: [`parts.in.${key}`],
      like: sampled.flatMap((part) => part.in[key] ?? []).join("\n"),
      max_query_terms: TELLING_WORDS,
      min_term_freq: 1,
      // A word that only this document has cannot lead to another.
      min_doc_freq: 2,
      minimum_should_match: "20%",
      boost_terms: 1,
    },
  }));
  if (queries.length === 0) return { match_none: {} };
  return { bool: { must: inParts({ dis_max: { queries } }), must_not: itself } };
}
