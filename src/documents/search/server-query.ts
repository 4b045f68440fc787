import type { estypes } from "@elastic/elasticsearch";
import { SHORTEST_COMPOUND_PART } from "./analysis.js";
import { ENGLISH_STOP_WORDS, hasScript, type LanguageKey, languageOf } from "./languages.js";
import { type Clause, MAX_TERMS, type ParsedQuery, sizeOf, type Term, termsOf } from "./query.js";
import { mayBeRespelled, otherSpellingsOf } from "./spellings.js";

export type Query = estypes.QueryDslQueryContainer;

/** What is asked of the server: the documents, and the parts in them that give the snippets. */
export interface ServerQuery {
  documents: Query;
  parts?: Query;
  /** The languages whose fields it reads. */
  languages: LanguageKey[];
}

/** The servers refuse a query of more than 1,024 clauses. Past this number, the rarest languages are left out. */
const MAX_CLAUSES = 900;
const CLAUSES_OF_TERM = 16;
const CLAUSES_OF_TERM_IN_LANGUAGE = 5;

/** Added for each term that stands there as it was typed. No score for relevance comes near it. */
const EXACT_SCORE = 1000;
/** A term that is both in the text and in a name scores as the better of the two, and this share of the other. */
const SECOND_PLACE_SHARE = 0.004;
const COMPOUND_WEIGHT = 0.3;
const NAME_WEIGHT = 0.3;
/** In a partial match, the weight of languages other than the question's. */
const OTHER_LANGUAGE_WEIGHT = 0.5;

/** Documents with every word. `present` are the languages that the index has text in, the commonest first. */
export function queryForAll({ words, conditions }: ParsedQuery, present: LanguageKey[]): ServerQuery {
  if (isProse(words, conditions)) return queryForWholeText(words, conditions, present);
  const clauses = [...words, ...conditions];
  const languages = languagesForTerms(clauses, present, MAX_CLAUSES);
  const parts = anyTermInPart(clauses, languages);
  // Terms that share a page count for more.
  const should = parts && clauses.length > 1 ? [inParts(parts)] : [];
  return {
    documents: { bool: { must: clauses.map((clause) => queryOf(clause, languages)), should } },
    parts,
    languages,
  };
}

/** Documents that meet the conditions and have any of the words, ranked by their best page. */
export function queryForSome(
  { words, conditions }: ParsedQuery,
  present: LanguageKey[],
  own: LanguageKey[],
): ServerQuery {
  const text = textOf(words);
  const ordered = [...present].sort((a, b) => Number(own.includes(b)) - Number(own.includes(a)));
  const languages = languagesForText(text, ordered, conditions);
  const weightOf = (key: LanguageKey): number => (own.includes(key) ? 1 : OTHER_LANGUAGE_WEIGHT);
  const foreignText = textOf(words.filter(isNoStopWord));
  const textIn = (key: LanguageKey): string => (own.includes(key) ? text : foreignText);
  const inLanguage = (key: LanguageKey): Query => {
    const should = [match(`parts.in.${key}`, textIn(key))];
    if (languageOf(key).hasCompounds && sizeOf(text) <= MAX_TERMS)
      should.push(match(`parts.in.${key}.compounds`, textIn(key), { boost: COMPOUND_WEIGHT }));
    return { bool: { should, boost: weightOf(key) } };
  };
  // An index of an earlier format has no languages.
  const parts = present.length > 0 ? bestOf(languages.map(inLanguage)) : match("parts.text", text);
  const names = languages.map((key) => match(`names_in.${key}`, textIn(key), { boost: NAME_WEIGHT * weightOf(key) }));
  const should = [inParts(parts), bestOf(names)];
  const filter = filtersOf(conditions, languages);
  return { documents: { bool: { should, minimum_should_match: 1, filter } }, parts, languages };
}

/** Documents that have a word in any of its forms. */
export function queryForWord(word: Term, present: LanguageKey[]): Query {
  return queryOf(word, present);
}

export function inParts(query: Query): Query {
  return { nested: { path: "parts", score_mode: "max", query } };
}

/**
 * A language's analyzer drops only its own stop words. Another language's would be rare in its documents, and so weigh
 * much: "die" in English, or "the" in German. Most such words are short, or English.
 */
function isNoStopWord({ text }: Term): boolean {
  const word = text.toLowerCase().replace(/\p{P}/gu, "");
  return !/^[a-z]{1,3}$/.test(word) && !ENGLISH_STOP_WORDS.has(word);
}

function isProse(words: Term[], conditions: Clause[]): boolean {
  return words.length + allTerms(conditions).length > MAX_TERMS;
}

/** Prose has too many words to look up one by one, so they must all be in one part. */
function queryForWholeText(words: Term[], conditions: Clause[], present: LanguageKey[]): ServerQuery {
  const text = textOf(words);
  const languages = languagesForText(text, present, conditions);
  const fields = ["parts.text", ...languages.map((key) => `parts.in.${key}`)];
  const parts = anyOf(fields.map((field) => match(field, text, { operator: "and" })));
  return { documents: { bool: { must: inParts(parts), filter: filtersOf(conditions, languages) } }, parts, languages };
}

function filtersOf(conditions: Clause[], languages: LanguageKey[]): Query[] {
  const some = languagesForTerms(conditions, languages, MAX_CLAUSES / 2);
  return conditions.map((clause) => queryOf(clause, some));
}

function languagesForTerms(clauses: Clause[], present: LanguageKey[], room: number): LanguageKey[] {
  const terms = allTerms(clauses);
  const most = Math.floor((room / terms.length - CLAUSES_OF_TERM) / CLAUSES_OF_TERM_IN_LANGUAGE);
  return languagesIn(textOf(terms), present).slice(0, Math.max(1, most));
}

function languagesForText(text: string, present: LanguageKey[], conditions: Clause[]): LanguageKey[] {
  const room = conditions.length > 0 ? MAX_CLAUSES / 2 : MAX_CLAUSES;
  return languagesIn(text, present).slice(0, Math.max(1, Math.floor(room / (3 * sizeOf(text)))));
}

/** Those of the languages that the text could be in. Numbers, and scripts with no language here, fit any. */
function languagesIn(text: string, languages: LanguageKey[]): LanguageKey[] {
  const fitting = languages.filter((key) => hasScript(text, languageOf(key).script));
  return fitting.length > 0 ? fitting : languages;
}

function queryOf(clause: Clause, languages: LanguageKey[], isExcluded = false): Query {
  if ("text" in clause) return inDocument(clause, languages, isExcluded);
  if (clause.kind === "not") return { bool: { must_not: queryOf(clause.clause, languages, !isExcluded) } };
  const inner = clause.clauses.map((one) => queryOf(one, languages, isExcluded));
  return clause.kind === "or" ? anyOf(inner) : { bool: { must: inner } };
}

/** An excluded word takes its forms with it, and no compounds: a guess must not hide a document. */
function inDocument(term: Term, languages: LanguageKey[], isExcluded: boolean): Query {
  const { field } = term;
  if (field === "title") return ranked(term, ["title"], formsOf(term, "title_in", languages));
  if (field) {
    const fields = field === "from" ? ["from", "author"] : ["to"];
    return ranked(
      term,
      fields,
      fields.flatMap((name) => spellingsOf(term, name)),
    );
  }
  const mayCrossPages = term.kind !== "prefix" && /[^\p{Script=Latin}\p{N}]/u.test(term.text);
  const text = ranked(term, mayCrossPages ? ["parts.text", "parts.seam"] : ["parts.text"], [
    ...variantsInPart(term, languages),
    ...(isExcluded ? [] : compoundsOf(term, languages)),
  ]);
  const names = ranked(
    term,
    ["names"],
    [...formsOf(term, "names_in", languages), ...spellingsOf(term, "names", "names.respelled")],
  );
  return { dis_max: { queries: [inParts(text), names], tie_breaker: SECOND_PLACE_SHARE } };
}

/** Matches the term as it was typed, in any of the fields, or else one of its variants, which ranks lower. */
function ranked(term: Term, fields: string[], variants: Query[]): Query {
  const exact = anyOf(fields.map((field) => exactly(field, term)));
  const asTyped: Query = { constant_score: { filter: exact, boost: EXACT_SCORE } };
  // The server gives every match of a prefix the same score.
  if (term.kind === "prefix") return asTyped;
  return anyOf([asTyped, bestOf([exact, ...variants])]);
}

/** Parts with any of the terms that the clauses ask to be in the text. */
function anyTermInPart(clauses: Clause[], languages: LanguageKey[]): Query | undefined {
  const terms = clauses.flatMap((clause) => termsOf(clause)).filter(({ field }) => !field);
  if (terms.length === 0) return undefined;
  return anyOf(
    terms.flatMap((term) => [
      exactly("parts.text", term),
      bestOf([...variantsInPart(term, languages), ...compoundsOf(term, languages)]),
    ]),
  );
}

function variantsInPart(term: Term, languages: LanguageKey[]): Query[] {
  return [...formsOf(term, "parts.in", languages), ...spellingsOf(term, "parts.text", "parts.respelled")];
}

function exactly(field: string, { kind, text }: Term): Query {
  return kind === "prefix" ? { match_bool_prefix: { [field]: { query: text, operator: "and" } } } : phrase(field, text);
}

/** A phrase keeps to its own forms, except in scripts whose words only their language's analyzer can tell apart. */
function formsOf({ kind, text }: Term, folder: string, languages: LanguageKey[]): Query[] {
  // A stop word would drop out of a word with marks, so that "A-1" would find any "1".
  const isOneWord = kind === "word" && !/[\p{L}\p{N}][^\p{L}\p{M}\p{N}]+[\p{L}\p{N}]/u.test(text);
  const isPlain = isOneWord || (kind === "word" && /^\P{L}*\p{L}{4,}(?:\P{L}\p{L}{4,})+\P{L}*$/u.test(text));
  return languages
    .filter((key) => hasScript(text, languageOf(key).script) && (isPlain || key === "cjk" || key === "th"))
    .map((key) => phrase(`${folder}.${key}`, text));
}

function spellingsOf({ kind, text }: Term, field: string, respelledField?: string): Query[] {
  if (kind === "prefix" || !mayBeRespelled(text)) return [];
  const queries = otherSpellingsOf(text).map((spelling) => phrase(field, spelling));
  return respelledField ? [...queries, phrase(respelledField, text)] : queries;
}

/** The shortest words are found only at a compound's end, since they stand inside many words by chance. */
function compoundsOf({ kind, text }: Term, languages: LanguageKey[]): Query[] {
  const word = /^\P{L}*(\p{Script=Latin}+)[^\p{L}\p{N}]*$/u.exec(text)?.[1];
  if (kind !== "word" || !word || /\d/.test(text) || word.length < SHORTEST_COMPOUND_PART) return [];
  const type = word.length === SHORTEST_COMPOUND_PART ? "match" : "match_bool_prefix";
  return languages
    .filter((key) => languageOf(key).hasCompounds)
    .map((key) => ({
      constant_score: { filter: { [type]: { [`parts.in.${key}.compounds`]: word } }, boost: COMPOUND_WEIGHT / 10 },
    }));
}

function allTerms(clauses: Clause[]): Term[] {
  return clauses.flatMap((clause) => termsOf(clause, { withExcluded: true }));
}

function textOf(terms: Term[]): string {
  return terms.map(({ text }) => text).join(" ");
}

function match(field: string, query: string, options: Omit<estypes.QueryDslMatchQuery, "query"> = {}): Query {
  return { match: { [field]: { query, ...options } } };
}

function phrase(field: string, text: string): Query {
  return { match_phrase: { [field]: text } };
}

function anyOf(should: Query[]): Query {
  return should.length === 1 ? should[0]! : { bool: { should } };
}

function bestOf(queries: Query[]): Query {
  if (queries.length <= 1) return queries[0] ?? { match_none: {} };
  return { dis_max: { queries } };
}
