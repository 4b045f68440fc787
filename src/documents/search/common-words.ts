import { anyOf, match } from "./clauses.js";
import type { Term } from "./query.js";
import type { IndexOverview, SearchIndex } from "./search-index.js";

/** How many times a question's words may stand in the index's parts, all told, before ranking by them gets slow. */
const MAX_POSTINGS = 400_000;
/** A word that fewer parts have says too much to be left out. */
const COMMON_SHARE = 0.2;
const FEWEST_KEPT = 3;
const SAMPLED_DOCUMENTS = 200;
/** The servers allow no more filters in an aggregation than clauses in a query. */
const MAX_CLAUSES = 900;
const SAMPLED_LANGUAGES = 2;

/**
 * A question's words, less its commonest if the index is so large that they would make it slow. Those are nearly all of
 * the cost, and hardly change the ranking.
 */
export async function withoutCommonWords(
  index: SearchIndex,
  words: Term[],
  { documents, languages }: IndexOverview,
  maxPostings = MAX_POSTINGS,
): Promise<Term[]> {
  const texts = [...new Set(words.map(({ text }) => text))].slice(0, MAX_CLAUSES / SAMPLED_LANGUAGES);
  if (documents * texts.length <= maxPostings || documents <= SAMPLED_DOCUMENTS || languages.length === 0) return words;
  const fields = languages.slice(0, SAMPLED_LANGUAGES).map((key) => `parts.in.${key}`);
  const filters = texts.map((text) => anyOf(fields.map((field) => match(field, text, { operator: "and" }))));
  // Ids are hashes, so the lowest are a fair sample, and the same one for each page of the results.
  const lastId = Math.ceil((SAMPLED_DOCUMENTS / documents) * 16 ** 8)
    .toString(16)
    .padStart(8, "0");
  const reply = await index.search({
    size: 0,
    query: { range: { id: { lt: lastId } } },
    aggs: { parts: { nested: { path: "parts" }, aggs: { words: { filters: { filters } } } } },
  });
  const sample = reply?.aggregations?.parts as { doc_count: number; words: { buckets: { doc_count: number }[] } };
  const counts = texts.map((text, i) => ({ text, parts: sample.words.buckets[i]!.doc_count }));
  const found = counts.filter(({ parts }) => parts > 0).sort((a, b) => b.parts - a.parts);
  const scale = documents / SAMPLED_DOCUMENTS;
  let postings = scale * found.reduce((sum, { parts }) => sum + parts, 0);
  const common = new Set<string>();
  for (const { text, parts } of found.slice(0, -FEWEST_KEPT)) {
    if (postings <= maxPostings || parts < COMMON_SHARE * sample.doc_count) break;
    common.add(text);
    postings -= scale * parts;
  }
  return words.filter(({ text }) => !common.has(text));
}
