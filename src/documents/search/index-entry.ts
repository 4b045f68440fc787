import { MIB } from "../../lib/limits.js";
import type { DocumentRecord, Metadata } from "../catalog/record.js";
import { detectLanguages } from "./detection.js";
import { SEAM_CHARACTERS } from "./index-definition.js";
import { defaultLanguageOf, type LanguageKey, languageKeyOf, languageOf, type Script, SCRIPTS } from "./languages.js";
import { passagesToRespell, wholeWordsIn, wordSplitAt } from "./spellings.js";

type ByLanguage = Partial<Record<LanguageKey, string[]>>;

interface Part {
  page?: number;
  in: ByLanguage;
  seam?: string;
  respelled?: string[];
}

/** One entry holds a whole document, so that a query can ask for words on different pages. */
export interface Entry {
  id: string;
  pipeline: string;
  file_name: string;
  sort_name: string;
  type: string;
  extension: string;
  date: number;
  year: string;
  size: number;
  language?: string;
  /** The languages under which it has text. */
  forms: LanguageKey[];
  tags?: string[];
  partial: boolean;
  fields: string[];
  /** What is searched beside the text: the file's name, title, author, recipients, keywords and tags. */
  names: string[];
  names_in: ByLanguage;
  title?: string;
  title_in: ByLanguage;
  author?: string;
  from: string[];
  to: string[];
  parts: Part[];
}

/**
 * The size of an indexed text part: far below Elasticsearch's highlighting limit, and small enough to highlight
 * quickly.
 */
const PART_CHARACTERS = 10_000;
/** A longer text is indexed under its main language alone, and is not respelled, so that its entry fits in a request. */
const MAX_REPEATED_CHARACTERS = 10 * MIB;
const MAX_SORT_CHARACTERS = 1000;

const SENDER_KEYS = ["Message-From", "Message:From-Email", "Message:From-Name"];
const RECIPIENT_KEYS = ["To", "Cc", "Bcc"].flatMap((kind) => [
  `Message-${kind}`,
  `Message:${kind}-Email`,
  `Message:${kind.toUpperCase()}-Email`,
]);
const KEYWORD_KEYS = ["dc:subject", "meta:keyword", "pdf:docinfo:keywords", "keywords", "dc:description"];

/** Runs of each script's words, with the spaces, digits and marks between them. */
const RUNS = Object.entries(SCRIPTS).map(([script, letters]) => ({
  script: script as Script,
  pattern: new RegExp(String.raw`[${letters}][${letters}\P{L}]*`, "gu"),
}));
const BEYOND_LATIN = /[\u0370-\u1dff\u1f00-\u1fff\u2e80-\uffff]/;

export function entryOf(record: DocumentRecord, text: string): Entry {
  const { _id, pipeline, file_name, attrs, metadata, tags, fields = {} } = record;
  const from = rawValues(metadata, SENDER_KEYS);
  const to = rawValues(metadata, RECIPIENT_KEYS);
  const subjects = [attrs.name, metadata?.title, ...rawValues(metadata, KEYWORD_KEYS), ...(tags ?? [])];
  const topics = [...new Set(subjects)].filter((name) => name !== undefined);
  const { language, forms } = languagesOf(text || topics.join(" "), fields.language);
  const parts = partsOf(text, record.document!.page_starts, forms);
  const names_in = byLanguage(topics.join("\n"), forms);
  const date = metadata?.created ?? metadata?.modified ?? attrs.modified_at;
  const allForms = [names_in, ...parts.map((part) => part.in)].flatMap(Object.keys) as LanguageKey[];
  return {
    id: _id,
    pipeline,
    file_name,
    sort_name: sortNameOf(file_name),
    type: attrs.mime_type,
    extension: attrs.extension,
    date: date.getTime(),
    year: String(date.getUTCFullYear()),
    size: attrs.size,
    language,
    forms: [...new Set(allForms)],
    tags,
    partial: record.warnings.length > 0,
    fields: fieldPairsOf(record),
    names: [...topics, metadata?.author ?? "", ...from, ...to],
    names_in,
    title: metadata?.title,
    title_in: byLanguage(metadata?.title ?? "", forms),
    author: metadata?.author,
    from,
    to,
    parts,
  };
}

/** A language that the workflow has found or set comes before those that are detected here. */
function languagesOf(text: string, given: unknown): { language?: string; forms: LanguageKey[] } {
  const detected = detectLanguages(text);
  const language = typeof given === "string" ? given : detected.code;
  const main = language === undefined ? undefined : languageKeyOf(language);
  const forms = [...new Set(main ? [main, ...detected.forms] : detected.forms)];
  return { language, forms: text.length > MAX_REPEATED_CHARACTERS ? forms.slice(0, 1) : forms };
}

function partsOf(text: string, pageStarts: number[], forms: LanguageKey[]): Part[] {
  const parts: Part[] = [];
  // German's own analyzer takes ä for ae.
  const withUmlauts = !forms.includes("de");
  const isRespelled = text.length <= MAX_REPEATED_CHARACTERS;
  for (let at = 0, page = 0; at < text.length;) {
    while (page < pageStarts.length && pageStarts[page]! <= at) page++;
    const end = cutAt(text, at, Math.min(pageStarts[page] ?? Infinity, text.length));
    const own = text.slice(at, end);
    // A phrase may run across the cut.
    const seam = end < text.length ? wholeWordsIn(text, end - SEAM_CHARACTERS, end + SEAM_CHARACTERS) : undefined;
    const respelled = isRespelled ? passagesToRespell(own, { withUmlauts }) : [];
    const splitWord = wordSplitAt(text, end);
    if (splitWord) respelled.push(splitWord);
    parts.push({
      page: pageStarts.length > 0 ? Math.max(1, page) : undefined,
      in: byLanguage(own, forms),
      seam,
      respelled: respelled.length > 0 ? respelled : undefined,
    });
    at = end;
  }
  return parts;
}

/** The text under each of these languages, and its words in any other script under that script's default. */
function byLanguage(text: string, forms: LanguageKey[]): ByLanguage {
  if (text === "") return {};
  const texts: ByLanguage = Object.fromEntries(forms.map((key) => [key, [text]]));
  const isAllLatin = !BEYOND_LATIN.test(text);
  for (const { script, pattern } of RUNS) {
    if (isAllLatin && script !== "latin") continue;
    if (forms.some((key) => languageOf(key).script === script)) continue;
    const runs = text.match(pattern);
    if (runs) texts[defaultLanguageOf(script)] = runs;
  }
  return texts;
}

/** Where a text part ends: at the page's end, or else at the size limit, on whitespace if possible. */
function cutAt(text: string, start: number, pageEnd: number): number {
  if (pageEnd - start <= PART_CHARACTERS) return pageEnd;
  const space = text.slice(start, start + PART_CHARACTERS).search(/\s\S{0,1000}$/);
  const isInPair = /[\udc00-\udfff]/.test(text[start + PART_CHARACTERS]!);
  return start + (space > 0 ? space + 1 : PART_CHARACTERS - Number(isInPair));
}

function rawValues(metadata: Metadata | undefined, keys: string[]): string[] {
  return (metadata?.raw ?? []).filter(({ name }) => keys.includes(name)).map(({ value }) => value);
}

/** Each plain value of a workflow's or a user's field, as `name=value`. */
function fieldPairsOf({ fields = {}, user_fields = {} }: DocumentRecord): string[] {
  return [...Object.entries(fields), ...Object.entries(user_fields)].flatMap(([name, value]) =>
    [value]
      .flat()
      .flatMap((item) => (typeof item === "object" || name === "signatures" ? [] : `${name}=${item as string}`)),
  );
}

/** Case and accents do not count, and `scan 9` comes before `scan 10`. */
function sortNameOf(name: string): string {
  const folded = name.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  return folded.replace(/\d+/g, (digits) => digits.padStart(12, "0")).slice(0, MAX_SORT_CHARACTERS);
}
