import { SHORTEST_COMPOUND_PART } from "./analysis.js";
import { anyOf, bestOf, inParts, phrase, type Query } from "./clauses.js";
import { hasScript, KOREAN_PARTICLES, type LanguageKey, languageOf } from "./languages.js";
import { type Clause, MAX_TERMS, sizeOf, type Term, termsOf } from "./query.js";
import { mayHaveMarks, otherSpellingsOf } from "./spellings.js";

// Where and in which forms each term of a query is looked up.

/** Added for each term that stands there as it was typed. No score for relevance comes near it. */
const EXACT_SCORE = 1000;
/** A term that is both in the text and in a name scores as the better of the two, and this share of the other. */
const SECOND_PLACE_SHARE = 0.004;
/** Below the score of all but the commonest words. */
const COMPOUND_SCORE = 0.03;

export function queryOf(clause: Clause, languages: LanguageKey[], isExcluded = false): Query {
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
    [
      ...formsOf(term, "names_in", languages),
      ...spellingsOf(term, "names"),
      ...respellingsOf(term, "names.respelled", "names.pieces"),
    ],
  );
  return { dis_max: { queries: [inParts(text), names], tie_breaker: SECOND_PLACE_SHARE } };
}

/** Matches the term as it was typed, in any of the fields, or else one of its variants, which ranks lower. */
function ranked(term: Term, fields: string[], variants: Query[]): Query {
  const exact = anyOf(fields.map((field) => exactly(field, term)));
  const asTyped: Query = { constant_score: { filter: exact, boost: EXACT_SCORE } };
  // The server gives every match of a prefix the same score.
  if (term.kind === "prefix") return anyOf([asTyped, ...variants]);
  return anyOf([asTyped, bestOf([exact, ...variants])]);
}

/** Parts with any of the terms that the clauses ask to be in the text. */
export function anyTermInPart(clauses: Clause[], languages: LanguageKey[]): Query | undefined {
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
  return [
    ...formsOf(term, "parts.in", languages),
    ...spellingsOf(term, "parts.text"),
    ...respellingsOf(term, "parts.respelled", "parts.respelled.pieces"),
  ];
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

/** The term as the documents may have spelled it in the field with the exact words. */
function spellingsOf({ kind, text }: Term, field: string): Query[] {
  if (kind === "prefix") return [];
  // The analyzer for Korean works on pairs of syllables.
  if (/^\p{Script=Hangul}$/u.test(text)) return [{ terms: { [field]: KOREAN_PARTICLES.map((end) => text + end) } }];
  return otherSpellingsOf(text).map((spelling) => phrase(field, spelling));
}

/** The term in the documents' words without their marks, and among the pieces of their part numbers. */
function respellingsOf(term: Term, respelled: string, pieces: string): Query[] {
  if (sizeOf(term.text) > MAX_TERMS) return [];
  const queries = mayHaveMarks(term.text) ? [exactly(respelled, term)] : [];
  return term.kind === "prefix" ? queries : [...queries, phrase(pieces, term.text)];
}

function compoundsOf({ kind, text }: Term, languages: LanguageKey[]): Query[] {
  const word = /^[^\p{L}\p{N}]*(\p{Script=Latin}+)[^\p{L}\p{N}]*$/u.exec(text)?.[1];
  if (kind !== "word" || !word || word.length < SHORTEST_COMPOUND_PART) return [];
  // The shortest words are found only at a compound's end, since they stand inside many words by chance.
  const isShortest = word.length === SHORTEST_COMPOUND_PART;
  const queries = languages
    .filter((key) => languageOf(key).hasCompounds)
    .map((key): Query => ({ [isShortest ? "match" : "match_bool_prefix"]: { [`parts.in.${key}.compounds`]: word } }));
  // German drops a last e at a compound's start: Miete, Mietkosten.
  if (!isShortest && /e$/i.test(word) && languages.includes("de"))
    queries.push({ match_bool_prefix: { "parts.in.de": word } });
  return queries.map((filter) => ({ constant_score: { filter, boost: COMPOUND_SCORE } }));
}
