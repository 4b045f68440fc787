import type { estypes } from "@elastic/elasticsearch";
import type { Query } from "./clauses.js";
import type { LanguageKey } from "./languages.js";
import { MAX_TERMS, type ParsedQuery, type Term, termsOf } from "./query.js";
import type { SearchIndex } from "./search-index.js";
import { filterOf } from "./term-query.js";

const FEWEST_LETTERS = 4;
/** From this length, a word may hold two slips. */
const LONG_WORD = 7;
const CANDIDATES = 5;

/**
 * The query with each word that no document has replaced by a like one. Undefined if there is nothing to replace.
 *
 * The server's dictionary also has the words of other tenants, and those of deleted and redacted text until it merges
 * its segments. So a candidate counts only if a live document under the `filter` has it.
 */
export async function suggestionFor(
  index: SearchIndex,
  query: string,
  { words, conditions }: ParsedQuery,
  { filter, languages }: { filter: Query[]; languages: LanguageKey[] },
): Promise<string | undefined> {
  const areFound = (terms: Term[]): Promise<boolean[]> =>
    index.areFound(terms.map((term) => ({ bool: { filter: [...filter, filterOf(term, languages)] } })));
  const terms = [...words, ...conditions.flatMap((clause) => termsOf(clause))];
  if (terms.length > MAX_TERMS) return undefined;
  const typed = terms.flatMap(spelledWordIn);
  const isKnown = await areFound(typed);
  const unknown = typed.filter((_, i) => !isKnown[i]);
  const candidates = await candidatesFor(index, unknown);
  const isLive = await areFound(candidates.map(({ typo, text }) => ({ ...typo, kind: "phrase", text })));
  const live = candidates.filter((_, i) => isLive[i]);
  let suggestion = query;
  // From the end, so that the places of the earlier words hold.
  for (const typo of unknown.sort((a, b) => b.at - a.at)) {
    const best = live.find((candidate) => candidate.typo === typo);
    if (best) suggestion = suggestion.slice(0, typo.at) + best.text + suggestion.slice(typo.at + typo.text.length);
  }
  return suggestion === query ? undefined : suggestion;
}

/** The term without its punctuation, if it is one word of letters. A number is never corrected. */
function spelledWordIn(term: Term): Term[] {
  const word = /^([\p{L}\p{M}]+)\p{P}*$/u.exec(term.text)?.[1];
  return term.kind === "word" && word && word.length >= FEWEST_LETTERS ? [{ ...term, text: word }] : [];
}

/** The words of the dictionary that are most like each typo, the best first. */
async function candidatesFor(index: SearchIndex, typos: Term[]): Promise<{ typo: Term; text: string }[]> {
  if (typos.length === 0) return [];
  const suggesterOf = ({ text }: Term): estypes.SearchFieldSuggester => ({
    text,
    term: {
      field: "parts.text",
      size: CANDIDATES,
      max_edits: text.length < LONG_WORD ? 1 : 2,
      prefix_length: 0,
      // Whether the dictionary has the typo itself must not show in the answer.
      suggest_mode: "always",
      max_term_freq: 1e9,
    },
  });
  const suggest = Object.fromEntries(typos.map((typo, i) => [i, suggesterOf(typo)]));
  const reply = await index.search({ size: 0, suggest });
  return typos.flatMap((typo, i) => {
    const options = reply?.suggest?.[i]?.[0]?.options ?? [];
    return [options].flat().map(({ text }) => ({ typo, text }));
  });
}
