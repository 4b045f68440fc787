import type { estypes } from "@elastic/elasticsearch";
import type { DocumentRecord } from "../catalog/record.js";

/**
 * The size of an indexed text part: far below Elasticsearch's highlighting limit, and small enough to highlight
 * quickly.
 */
const PART_CHARACTERS = 10_000;
/** How much text on each side of a cut between parts is indexed again: the longest phrase that a query can hold. */
export const SEAM_CHARACTERS = 300;

/** `asciifolding` knows Latin letters only. These are the Greek and Cyrillic ones. */
function accentMappings(): string[] {
  const letters = [0x370, 0x1f00].flatMap((first) =>
    Array.from({ length: 0x100 }, (_, i) => String.fromCodePoint(first + i)),
  );
  const bare = (letter: string): string => letter.normalize("NFD").replace(/\p{M}/gu, "");
  return letters
    .filter((letter) => /\p{L}/u.test(letter) && bare(letter) !== letter)
    .map((letter) => `${letter}=>${bare(letter)}`);
}

const words = { type: "text", analyzer: "folded" } as const;

export const INDEX_DEFINITION: Pick<estypes.IndicesCreateRequest, "settings" | "mappings"> = {
  settings: {
    auto_expand_replicas: "0-1",
    // How long a delete's tombstone is kept, which blocks a late write of an earlier revision.
    gc_deletes: "24h",
    "mapping.nested_objects.limit": 1_000_000,
    analysis: {
      char_filter: {
        accents: { type: "mapping", mappings: [...accentMappings(), "ς=>σ"] },
        marks: { type: "pattern_replace", pattern: "[\\u0300-\\u036f\\u00ad]", replacement: "" },
        // The tokenizer would keep `12,34` and `l'eau` whole, and neither half could be found.
        joiners: { type: "pattern_replace", pattern: "[.,:;'’_]", replacement: " " },
      },
      analyzer: {
        folded: {
          type: "custom",
          char_filter: ["accents", "marks", "joiners"],
          tokenizer: "standard",
          filter: ["lowercase", "asciifolding"],
        },
      },
    },
  },
  mappings: {
    dynamic: "strict",
    properties: {
      id: { type: "keyword" },
      pipeline: { type: "keyword" },
      file_name: { type: "keyword", index: false, doc_values: false },
      type: { type: "keyword" },
      extension: { type: "keyword", ignore_above: 100 },
      date: { type: "date", format: "epoch_millis" },
      fields: { type: "keyword", ignore_above: 500 },
      names: words,
      author: words,
      parts: {
        type: "nested",
        properties: { page: { type: "integer" }, text: { ...words, index_options: "offsets" as const }, seam: words },
      },
    },
  },
};

/** One entry holds a whole document, so that a query can ask for words on different pages. */
export function entryOf(
  { _id, pipeline, file_name, attrs, metadata, document, fields = {} }: DocumentRecord,
  text: string,
): object {
  const starts = document!.page_starts;
  const parts: { page?: number; text: string; seam?: string }[] = [];
  for (let at = 0, page = 0; at < text.length;) {
    while (page < starts.length && starts[page]! <= at) page++;
    const end = cutAt(text, at, Math.min(starts[page] ?? Infinity, text.length));
    const seam = end < text.length ? seamAt(text, end) : undefined;
    parts.push({ page: starts.length > 0 ? Math.max(1, page) : undefined, text: text.slice(at, end), seam });
    at = end;
  }
  return {
    id: _id,
    pipeline,
    file_name,
    type: attrs.mime_type,
    extension: attrs.extension,
    author: metadata?.author,
    parts,
    date: (metadata?.created ?? metadata?.modified ?? attrs.modified_at).getTime(),
    fields: Object.entries(fields).flatMap(([name, value]) =>
      [value]
        .flat()
        .flatMap((item) => (typeof item === "object" || name === "signatures" ? [] : `${name}=${item as string}`)),
    ),
    names: [attrs.name, metadata?.title ?? "", metadata?.author ?? ""],
  };
}

/** The whole words around a cut, since a phrase may run across it. */
function seamAt(text: string, cut: number): string {
  const from = cut - SEAM_CHARACTERS;
  const to = cut + SEAM_CHARACTERS;
  const seam = text.slice(Math.max(0, from), to);
  return seam.slice(
    from > 0 ? seam.search(/\s/) + 1 : 0,
    to < text.length && /\s/.test(seam) ? seam.search(/\s\S*$/) : undefined,
  );
}

/** Where a text part ends: at the page's end, or else at the size limit, on whitespace if possible. */
function cutAt(text: string, start: number, pageEnd: number): number {
  if (pageEnd - start <= PART_CHARACTERS) return pageEnd;
  const space = text.slice(start, start + PART_CHARACTERS).search(/\s\S{0,1000}$/);
  const isInPair = /[\udc00-\udfff]/.test(text[start + PART_CHARACTERS]!);
  return start + (space > 0 ? space + 1 : PART_CHARACTERS - Number(isInPair));
}
