import { UsageError } from "../../lib/problem.js";
import { SEAM_CHARACTERS } from "./index-definition.js";
import { SCRIPTS } from "./languages.js";

export type Field = "from" | "to" | "title";

const FIELDS: Record<string, Field> = {
  from: "from",
  author: "from",
  to: "to",
  cc: "to",
  bcc: "to",
  title: "title",
  subject: "title",
};

export interface Term {
  kind: "word" | "phrase" | "prefix";
  text: string;
  /** Where it must stand. Default: anywhere in the document. */
  field?: Field;
  /** Where its text starts in the query. */
  at: number;
}

export type Clause = Term | { kind: "and" | "or"; clauses: Clause[] } | { kind: "not"; clause: Clause };

/** A document matches if it has all the words, and meets all the conditions. */
export interface ParsedQuery {
  /** The plain words, which a partial match may lack. */
  words: Term[];
  /** What the query asks for with an operator, quotes or a field. */
  conditions: Clause[];
}

type Token = Term | { kind: "AND" | "OR" | "NOT" | ")" } | { kind: "("; field?: Field };

/** The most terms that are looked up one by one. Past it, plain words are prose, and are looked up as one text. */
export const MAX_TERMS = 32;
const MAX_CHARACTERS = 4000;
const MAX_WORDS = 400;
const MAX_DEPTH = 5;

const FIELD = String.raw`(?:(${Object.keys(FIELDS).join("|")}):\s?(?=\S))?`;
const TOKEN = new RegExp(String.raw`(-?)${FIELD}(?:(\()|["“”„]([^"“”„]*)["“”]?|([^\s"“”„]+))`, "gid");
const UNSPACED = SCRIPTS.cjk + SCRIPTS.thai;
const WORD_OR_SIGN = new RegExp(String.raw`[${UNSPACED}\p{Extended_Pictographic}]|[^${UNSPACED}\p{P}\p{S}\s]+`, "gu");

/**
 * Parses a search query. Any text is valid syntax: no character is special to the server, and an unclosed quote or
 * bracket runs to the end.
 */
export function parseQuery(query: string): ParsedQuery {
  if (query.length > MAX_CHARACTERS || sizeOf(query) > MAX_WORDS)
    throw tooLong(`A query can have ${MAX_CHARACTERS} characters and ${MAX_WORDS} words`);
  const tokens = tokensOf(query);
  const isProse = tokens.filter((token) => "text" in token).length > MAX_TERMS;
  const parsed: ParsedQuery = { words: [], conditions: [] };
  for (const { clause, isRequired } of new Parser(tokens).all(0)) {
    // In prose, quotation marks are punctuation.
    const isWord = clause.kind === "word" || (isProse && clause.kind === "phrase");
    if (isWord && !clause.field && !isRequired) parsed.words.push(clause);
    else parsed.conditions.push(clause);
  }
  const terms = parsed.conditions.flatMap((clause) => termsOf(clause, { withExcluded: true }));
  if (terms.length > MAX_TERMS || terms.reduce((sum, { text }) => sum + text.length, 0) > SEAM_CHARACTERS)
    throw tooLong(
      `A query's phrases, prefixes and operators can cover ${MAX_TERMS} terms of ${SEAM_CHARACTERS} characters in all`,
    );
  return parsed;
}

/** About how many terms the server makes of a text. Where words have no spaces, each letter counts. */
export function sizeOf(text: string): number {
  return text.match(WORD_OR_SIGN)?.length ?? 0;
}

export function termsOf(clause: Clause, options = { withExcluded: false }): Term[] {
  if ("text" in clause) return [clause];
  if (clause.kind === "not") return options.withExcluded ? termsOf(clause.clause, options) : [];
  return clause.clauses.flatMap((inner) => termsOf(inner, options));
}

function tokensOf(query: string): Token[] {
  const tokens: Token[] = [];
  for (const match of query.matchAll(TOKEN)) {
    const [, minus, fieldName, bracket, phrase, typed = ""] = match;
    const closers = closersOf(typed);
    const word = closers > 0 ? typed.replace(new RegExp(String.raw`\){1,${closers}}[.,;:?!]*$`), "") : typed;
    const term: Term = {
      kind: phrase !== undefined ? "phrase" : word.endsWith("*") ? "prefix" : "word",
      text: phrase ?? word.replace(/\*+$/, ""),
      field: FIELDS[fieldName?.toLowerCase() ?? ""],
      at: (match.indices![4] ?? match.indices![5])?.[0] ?? 0,
    };
    if ((word === "AND" || word === "OR" || word === "NOT") && !minus && !fieldName) {
      tokens.push({ kind: word });
    } else if (bracket || /[\p{L}\p{N}\p{Extended_Pictographic}]/u.test(term.text)) {
      if (minus) tokens.push({ kind: "NOT" });
      tokens.push(bracket ? { kind: "(", field: term.field } : term);
    }
    for (let i = 0; i < closers; i++) tokens.push({ kind: ")" });
  }
  return tokens;
}

/** How many brackets at a word's end close a group. That of `401(k)` belongs to the word. */
function closersOf(word: string): number {
  const unopened = word.split(")").length - word.split("(").length;
  return /\)[.,;:?!]*$/.test(word) ? Math.max(0, unopened) : 0;
}

interface Item {
  clause: Clause;
  /** Whether an `AND` stands beside it. */
  isRequired: boolean;
}

/** `NOT` binds tightest, then `OR`, then `AND`. An operator with nothing to work on is passed over. */
class Parser {
  private at = 0;

  constructor(private readonly tokens: Token[]) {}

  all(depth: number): Item[] {
    if (depth > MAX_DEPTH) throw tooLong(`A query's brackets can be ${MAX_DEPTH} deep`);
    const items: Item[] = [];
    let isRequired = false;
    while (this.at < this.tokens.length) {
      if (this.take(")")) {
        if (depth > 0) break;
      } else if (this.take("AND")) {
        isRequired = true;
        if (items.length > 0) items.at(-1)!.isRequired = true;
      } else {
        for (const item of this.any(depth)) items.push({ ...item, isRequired: item.isRequired || isRequired });
        isRequired = false;
      }
    }
    return items;
  }

  private any(depth: number): Item[] {
    const choices: Item[][] = [];
    do {
      const items = this.one(depth);
      if (items.length > 0) choices.push(items);
    } while (this.take("OR"));
    if (choices.length <= 1) return choices.flat();
    return [{ clause: { kind: "or", clauses: choices.map(joined) }, isRequired: true }];
  }

  private one(depth: number): Item[] {
    let isNegated = false;
    while (this.take("NOT")) isNegated = !isNegated;
    const items = this.termOrGroup(depth);
    if (!isNegated || items.length === 0) return items;
    return [{ clause: { kind: "not", clause: joined(items) }, isRequired: true }];
  }

  private termOrGroup(depth: number): Item[] {
    const token = this.tokens[this.at];
    if (!token || !("field" in token)) return [];
    this.at++;
    if (token.kind !== "(") return [{ clause: token, isRequired: false }];
    const items = this.all(depth + 1);
    for (const term of items.flatMap(({ clause }) => termsOf(clause, { withExcluded: true })))
      term.field ??= token.field;
    return items;
  }

  private take(kind: Token["kind"]): boolean {
    if (this.tokens[this.at]?.kind !== kind) return false;
    this.at++;
    return true;
  }
}

function joined(items: Item[]): Clause {
  return items.length === 1 ? items[0]!.clause : { kind: "and", clauses: items.map(({ clause }) => clause) };
}

function tooLong(message: string): UsageError {
  return new UsageError("QUERY_TOO_LONG", message, "Shorten it.");
}
