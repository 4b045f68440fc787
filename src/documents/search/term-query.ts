import { SHORTEST_COMPOUND_PART } from "./analysis.js";
import { anyOf, bestOf, inParts, phrase, type Query } from "./clauses.js";
import { hasScript, KOREAN_PARTICLES, type LanguageKey, languageOf } from "./languages.js";
import { type Clause, MAX_TERMS, sizeOf, type Term } from "./query.js";
import { mayHaveMarks, otherSpellingsOf } from "./spellings.js";

// Where and in which forms each term of a query is looked up.

/** Added for each term that a document has as it was typed. No score for relevance comes near it. */
const EXACT_SCORE = 1000;
/** Below the score of all but the commonest words. */
const COMPOUND_SCORE = 0.03;

/** The documents that meet a clause. It is meant as a filter. */
export function filterOf(clause: Clause, languages: LanguageKey[], isExcluded = false): Query {
  if ("text" in clause) return anyOf(placesOf(clause, languages, isExcluded));
  if (clause.kind === "not") return { bool: { must_not: filterOf(clause.clause, languages, !isExcluded) } };
  const inner = clause.clauses.map((one) => filterOf(one, languages, isExcluded));
  return clause.kind === "or" ? anyOf(inner) : { bool: { filter: inner } };
}

/**
 * What ranks the documents that have passed the filters: how many terms they have as typed, and then their best page
 * and their names. Scoring is most of a search's cost, so it leaves the rare spellings out.
 */
export function rankingOf(all: Term[], languages: LanguageKey[]): Query[] {
  // A term as long as a sentence has few hits to rank, and may take many clauses.
  const terms = all.filter(({ text }) => sizeOf(text) <= MAX_TERMS);
  function scoreOf(term: Term, exactField: string, folder: string): Query {
    const forms = formsOf(term, folder, languages);
    return forms.length > 0 ? bestOf(forms) : exactly(exactField, term);
  }
  const inText = terms.filter(({ field }) => !field);
  const inTitle = terms.filter(({ field }) => field === "title");
  return [
    ...terms.map((term) => ({ constant_score: { filter: anyOf(exactPlacesOf(term)), boost: EXACT_SCORE } })),
    ...(inText.length > 0 ? [inParts(anyOf(inText.map((term) => scoreOf(term, "parts.text", "parts.in"))))] : []),
    ...inText.map((term) => scoreOf(term, "names", "names_in")),
    ...inTitle.map((term) => scoreOf(term, "title", "title_in")),
  ];
}

/** The parts that have any of the terms, for snippets. */
export function anyTermInPart(terms: Term[], languages: LanguageKey[]): Query | undefined {
  const inText = terms.filter(({ field }) => !field);
  if (inText.length === 0) return undefined;
  return anyOf(
    inText.flatMap((term) => [
      exactly("parts.text", term),
      bestOf([...variantsInPart(term, languages), ...compoundsOf(term, languages)]),
    ]),
  );
}

function exactFieldsOf({ field }: Term): string[] {
  return field === "from" ? ["from", "author"] : [field ?? "names"];
}

function exactlyInPart(term: Term): Query[] {
  const mayCrossPages = term.kind !== "prefix" && /[^\p{Script=Latin}\p{N}]/u.test(term.text);
  return (mayCrossPages ? ["parts.text", "parts.seam"] : ["parts.text"]).map((field) => exactly(field, term));
}

function exactPlacesOf(term: Term): Query[] {
  const inNames = exactFieldsOf(term).map((field) => exactly(field, term));
  return term.field ? inNames : [inParts(anyOf(exactlyInPart(term))), ...inNames];
}

/** An excluded word takes its forms with it, and no compounds: a guess must not hide a document. */
function placesOf(term: Term, languages: LanguageKey[], isExcluded: boolean): Query[] {
  const inNames = exactFieldsOf(term).flatMap((field) => [exactly(field, term), ...spellingsOf(term, field)]);
  if (term.field === "title") return [...inNames, ...formsOf(term, "title_in", languages)];
  if (term.field) return inNames;
  const compounds = isExcluded ? [] : compoundsOf(term, languages);
  return [
    inParts(anyOf([...exactlyInPart(term), ...variantsInPart(term, languages), ...compounds])),
    ...inNames,
    ...formsOf(term, "names_in", languages),
    ...respellingsOf(term, "names.respelled", "names.pieces"),
  ];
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
