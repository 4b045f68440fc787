import type { estypes } from "@elastic/elasticsearch";
import { UsageError } from "../../lib/problem.js";
import { SEAM_CHARACTERS } from "./index-entry.js";

type Query = estypes.QueryDslQueryContainer;

interface Term {
  text: string;
  isPrefix: boolean;
}

/** A document must have a term of each group, and none of those that are excluded. */
interface ParsedQuery {
  groups: Term[][];
  excluded: Term[];
}

const MAX_TERMS = 32;
const TOKEN = /(-?)(?:["“”„]([^"“”„]*)["“”]?|([^\s"“”„]+))/g;

/**
 * Parses a search query. Any text is valid syntax: no character is special to the server, and an unclosed quote runs to
 * the end.
 */
export function parseQuery(query: string): ParsedQuery {
  const parsed: ParsedQuery = { groups: [], excluded: [] };
  let joins = false;
  for (const [, minus, phrase, word] of query.matchAll(TOKEN)) {
    const term = { text: phrase ?? word!.replace(/\*+$/, ""), isPrefix: word?.endsWith("*") ?? false };
    const isOr = word === "OR" && !minus && parsed.groups.length > 0;
    if (!isOr && !/[\p{L}\p{N}\p{Extended_Pictographic}]/u.test(term.text)) continue;
    if (minus) parsed.excluded.push(term);
    else if (!isOr && joins) parsed.groups.at(-1)!.push(term);
    else if (!isOr) parsed.groups.push([term]);
    joins = isOr;
  }
  if (query.length <= SEAM_CHARACTERS && parsed.groups.flat().length + parsed.excluded.length <= MAX_TERMS)
    return parsed;
  throw new UsageError(
    "QUERY_TOO_LONG",
    `A query can have ${SEAM_CHARACTERS} characters and ${MAX_TERMS} terms`,
    "Shorten it.",
  );
}

function inField(field: string, { text, isPrefix }: Term): Query {
  return isPrefix
    ? { match_bool_prefix: { [field]: { query: text, operator: "and" } } }
    : { match_phrase: { [field]: text } };
}

function anyOf(should: Query[]): Query {
  return should.length === 1 ? should[0]! : { bool: { should } };
}

function inParts(query: Query): estypes.QueryDslNestedQuery {
  return { path: "parts", score_mode: "max", query };
}

function inDocument(term: Term): Query {
  const fields =
    !term.isPrefix && /[^\p{Script=Latin}\p{N}]/u.test(term.text) ? ["parts.text", "parts.seam"] : ["parts.text"];
  return anyOf([{ nested: inParts(anyOf(fields.map((field) => inField(field, term)))) }, inField("names", term)]);
}

export function serverQuery({ groups, excluded }: ParsedQuery, filter: Query[]): Query {
  const highlight: estypes.SearchHighlight = {
    fields: { "parts.text": { number_of_fragments: 2, fragment_size: 160 } },
    encoder: "html",
    pre_tags: ["<mark>"],
    post_tags: ["</mark>"],
  };
  const inner_hits = { size: 3, _source: false, docvalue_fields: ["parts.page"], highlight };
  const snippets =
    groups.length > 0
      ? [{ nested: { ...inParts(anyOf(groups.flat().map((term) => inField("parts.text", term)))), inner_hits } }]
      : [];
  return {
    bool: {
      must: groups.map((terms) => anyOf(terms.map(inDocument))),
      must_not: excluded.map(inDocument),
      should: snippets,
      filter,
    },
  };
}
