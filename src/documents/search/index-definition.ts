import type { estypes } from "@elastic/elasticsearch";
import { analysis } from "./analysis.js";
import { LANGUAGE_KEYS, type LanguageKey, languageOf } from "./languages.js";

type Property = estypes.MappingProperty;

/** Raise it with any change to the mapping, the analyzers or the entries. An index of a lower format is rebuilt. */
export const INDEX_FORMAT = 2;
/** How much text on each side of a cut between parts is indexed again: the longest phrase that a query can hold. */
export const SEAM_CHARACTERS = 300;

/** Ranking goes by the forms. The other fields keep no lengths, which are a tenth of the cost of indexing. */
const EXACT = { type: "text", analyzer: "folded", norms: false } as const;

function formsIn(key: LanguageKey): estypes.MappingTextProperty {
  return { type: "text", analyzer: `${key}_forms`, search_analyzer: key === "cjk" ? "cjk_query" : undefined };
}

/** A part's text is sent once, under its language, and the server copies it to `parts.text` for the exact words. */
function partIn(key: LanguageKey): Property {
  // The server highlights no copy, so exact words are highlighted in this view, which takes no room.
  const fields: Record<string, Property> = { exact: { ...EXACT, index: false } };
  if (languageOf(key).hasCompounds)
    fields.compounds = {
      type: "text",
      analyzer: "compound_ends",
      search_analyzer: `${key}_compound_part`,
      index_options: "freqs",
    };
  return { ...formsIn(key), copy_to: "parts.text", fields };
}

function forEachLanguage(property: (key: LanguageKey) => Property): Property {
  return { properties: Object.fromEntries(LANGUAGE_KEYS.map((key) => [key, property(key)])) };
}

export function indexDefinition(): Pick<estypes.IndicesCreateRequest, "settings" | "mappings"> {
  const respelled = { ...EXACT, analyzer: "respelled" } as const;
  const pieces = { ...EXACT, analyzer: "pieces" } as const;
  return {
    settings: {
      auto_expand_replicas: "0-1",
      // How long a delete's tombstone is kept, which blocks a late write of an earlier revision.
      gc_deletes: "24h",
      "mapping.nested_objects.limit": 1_000_000,
      analysis: analysis(),
    },
    mappings: {
      dynamic: "strict",
      _meta: { format: INDEX_FORMAT },
      properties: {
        id: { type: "keyword" },
        pipeline: { type: "keyword" },
        file_name: { type: "keyword", index: false, doc_values: false },
        sort_name: { type: "keyword", index: false },
        type: { type: "keyword" },
        extension: { type: "keyword", ignore_above: 100 },
        date: { type: "date", format: "epoch_millis" },
        year: { type: "keyword" },
        size: { type: "long", index: false, doc_values: false },
        language: { type: "keyword", ignore_above: 100 },
        forms: { type: "keyword" },
        tags: { type: "keyword" },
        partial: { type: "boolean" },
        fields: { type: "keyword", ignore_above: 2000 },
        names: { ...EXACT, fields: { respelled, pieces } },
        names_in: forEachLanguage(formsIn),
        title: EXACT,
        title_in: forEachLanguage(formsIn),
        author: EXACT,
        from: EXACT,
        to: EXACT,
        parts: {
          type: "nested",
          properties: {
            page: { type: "integer" },
            in: forEachLanguage(partIn),
            text: EXACT,
            seam: EXACT,
            respelled: { ...respelled, fields: { pieces } },
          },
        },
      },
    },
  };
}
