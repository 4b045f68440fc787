import type { estypes } from "@elastic/elasticsearch";
import { inParts } from "./clauses.js";
import { languageOf } from "./languages.js";
import type { SearchIndex } from "./search-index.js";
import type { ServerQuery } from "./server-query.js";

export interface Snippet {
  /** Null for a format with no pages. */
  page: number | null;
  /** HTML in which only `<mark>` is markup. */
  html: string;
}

const PARTS_SHOWN = 3;

/** The snippets of these documents, by id. They are asked for apart, so that only the hits pay for them. */
export async function snippetsOf(
  index: SearchIndex,
  ids: string[],
  { parts, languages }: ServerQuery,
): Promise<Map<string, Snippet[]>> {
  if (!parts || ids.length === 0) return new Map();
  const fields: Record<string, estypes.SearchHighlightField> = {};
  for (const key of languages) {
    fields[`parts.in.${key}`] = {};
    if (languageOf(key).hasCompounds) fields[`parts.in.${key}.compounds`] = {};
  }
  fields["parts.in.*.exact"] = { require_field_match: false };
  fields["parts.text"] = {};
  fields["parts.respelled*"] = {};
  const highlight: estypes.SearchHighlight = {
    fields,
    number_of_fragments: 2,
    fragment_size: 160,
    encoder: "html",
    pre_tags: ["<mark>"],
    post_tags: ["</mark>"],
  };
  const inner_hits = { size: PARTS_SHOWN, _source: false, docvalue_fields: ["parts.page"], highlight };
  const reply = await index.search({
    query: { bool: { filter: { ids: { values: ids } }, must: { nested: { ...inParts(parts).nested!, inner_hits } } } },
    _source: false,
    size: ids.length,
  });
  const hits = reply?.hits.hits ?? [];
  return new Map(hits.map((hit) => [hit._id!, (hit.inner_hits?.parts?.hits.hits ?? []).flatMap(snippetsIn)]));
}

/** Each field marks the words that it finds. The one that marks the most different words is shown. */
function snippetsIn({ fields, highlight = {} }: estypes.SearchHit): Snippet[] {
  const page = (fields?.["parts.page"] as number[] | undefined)?.[0] ?? null;
  const marked = (snippets: string[]): number =>
    new Set(
      snippets
        .join()
        .toLowerCase()
        .match(/<mark>[^<]*/g),
    ).size;
  // A respelled passage is shorter than a snippet.
  const isPassage = (field: string): boolean => field.startsWith("parts.respelled");
  const ordered = Object.entries(highlight).sort(
    ([a, aSnippets], [b, bSnippets]) =>
      marked(bSnippets) - marked(aSnippets) || Number(isPassage(a)) - Number(isPassage(b)),
  );
  return (ordered[0]?.[1] ?? []).map((snippet) => ({ page, html: snippet.replace(/\s+/g, " ").trim() }));
}
