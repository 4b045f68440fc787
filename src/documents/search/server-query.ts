import { UsageError } from "../../lib/problem.js";
import { anyOf, bestOf, inParts, match, type Query } from "./clauses.js";
import { ENGLISH_STOP_WORDS, hasScript, type LanguageKey, languageOf } from "./languages.js";
import { type Clause, MAX_TERMS, type ParsedQuery, sizeOf, type Term, termsOf } from "./query.js";
import { anyTermInPart, filterOf, rankingOf } from "./term-query.js";

/** What is asked of the server: the documents, and the parts in them that give the snippets. */
export interface ServerQuery {
  documents: Query;
  parts?: Query;
  /** The languages whose fields it reads. */
  languages: LanguageKey[];
}

/** The servers refuse a query of more than 1,024 clauses. Filters need some of those. */
const MAX_CLAUSES = 900;
// The weights in a partial match.
const COMPOUND_WEIGHT = 0.3;
const NAME_WEIGHT = 0.3;
const OTHER_LANGUAGE_WEIGHT = 0.5;

/** Documents with every word. `present` are the languages that the index has text in, the commonest first. */
export function queryForAll(parsed: ParsedQuery, present: LanguageKey[]): ServerQuery {
  const { words, conditions } = parsed;
  const clauses = [...words, ...conditions];
  return fitted(parsed, present, (languages) => {
    if (allTerms(clauses).length > MAX_TERMS) return queryForProse(parsed, languages);
    const terms = clauses.flatMap((clause) => termsOf(clause));
    const filter = clauses.map((clause) => filterOf(clause, languages));
    const documents = { bool: { filter, should: rankingOf(terms, languages) } };
    return { documents, parts: anyTermInPart(terms, languages), languages };
  });
}

/** Prose has too many words to look up one by one, so they must all be in one part. */
function queryForProse({ words, conditions }: ParsedQuery, languages: LanguageKey[]): ServerQuery {
  const fields = ["parts.text", ...languages.map((key) => `parts.in.${key}`)];
  const parts = anyOf(fields.map((field) => match(field, textOf(words), { operator: "and" })));
  const filter = conditions.map((clause) => filterOf(clause, languages));
  return { documents: { bool: { must: inParts(parts), filter } }, parts, languages };
}

/**
 * Documents that meet the conditions and have any of the words, ranked by their best page. `own` are the languages that
 * the question seems to be in.
 */
export function queryForSome(parsed: ParsedQuery, present: LanguageKey[], own: LanguageKey[]): ServerQuery {
  const text = textOf(parsed.words);
  const foreignText = textOf(parsed.words.filter(isNoStopWord));
  const textIn = (key: LanguageKey): string => (own.includes(key) ? text : foreignText);
  const weightOf = (key: LanguageKey): number => (own.includes(key) ? 1 : OTHER_LANGUAGE_WEIGHT);
  function inText(key: LanguageKey): Query {
    const should = [match(`parts.in.${key}`, textIn(key))];
    if (languageOf(key).hasCompounds && sizeOf(text) <= MAX_TERMS)
      should.push(match(`parts.in.${key}.compounds`, textIn(key), { boost: COMPOUND_WEIGHT }));
    return { bool: { should, boost: weightOf(key) } };
  }
  const ownFirst = present.toSorted((a, b) => weightOf(b) - weightOf(a));
  return fitted(parsed, ownFirst, (languages) => {
    // An index of an earlier format has no languages.
    const parts = present.length > 0 ? bestOf(languages.map(inText)) : match("parts.text", text);
    const names = languages.map((key) => match(`names_in.${key}`, textIn(key), { boost: NAME_WEIGHT * weightOf(key) }));
    const should = [inParts(parts), bestOf(names)];
    const filter = parsed.conditions.map((clause) => filterOf(clause, languages));
    return { documents: { bool: { should, minimum_should_match: 1, filter } }, parts, languages };
  });
}

/**
 * A language's analyzer drops only its own stop words. Another language's would be rare in its documents, and so weigh
 * much: "die" in English, or "the" in German. Most such words are short, or English.
 */
function isNoStopWord({ text }: Term): boolean {
  const word = text.toLowerCase().replace(/\p{P}/gu, "");
  return !/^[a-z]{1,3}$/.test(word) && !ENGLISH_STOP_WORDS.has(word);
}

/** Builds the query for the languages that its script allows, less as many of the last as the limit on clauses asks. */
function fitted(
  { words, conditions }: ParsedQuery,
  present: LanguageKey[],
  build: (languages: LanguageKey[]) => ServerQuery,
): ServerQuery {
  const text = textOf([...words, ...allTerms(conditions)]);
  const inScript = present.filter((key) => hasScript(text, languageOf(key).script));
  // Numbers, and scripts with no language here, fit any.
  let languages = inScript.length > 0 ? inScript : present;
  for (;;) {
    const query = build(languages);
    const clauses = clausesIn(query.documents);
    if (clauses <= MAX_CLAUSES) return query;
    if (languages.length <= 1)
      throw new UsageError("QUERY_TOO_LONG", "The query has too many words beside its operators", "Shorten it.");
    languages = languages.slice(0, Math.max(1, Math.floor((languages.length * MAX_CLAUSES) / clauses)));
  }
}

/** How many clauses the server makes of a query, at most. */
function clausesIn({ bool, dis_max, nested, constant_score, match, match_bool_prefix }: Query): number {
  const [words] = Object.values(match ?? match_bool_prefix ?? {}) as (string | { query: string })[];
  if (words !== undefined) return sizeOf(typeof words === "string" ? words : words.query);
  const inner = [
    bool?.must,
    bool?.should,
    bool?.filter,
    bool?.must_not,
    dis_max?.queries,
    nested?.query,
    constant_score?.filter,
  ];
  const queries = inner.flat().filter((query) => query !== undefined);
  return queries.length === 0 ? 1 : queries.reduce((sum, query) => sum + clausesIn(query), nested ? 1 : 0);
}

function allTerms(clauses: Clause[]): Term[] {
  return clauses.flatMap((clause) => termsOf(clause, { withExcluded: true }));
}

function textOf(terms: Term[]): string {
  return terms.map(({ text }) => text).join(" ");
}
