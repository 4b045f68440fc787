import type { estypes } from "@elastic/elasticsearch";
import { ENGLISH_STOP_WORDS, KOREAN_PARTICLES, LANGUAGE_KEYS, type LanguageKey, languageOf } from "./languages.js";
import { INNER_MARK, UMLAUTS } from "./spellings.js";

type Analyzer = estypes.AnalysisCustomAnalyzer;

/** The least length of a word that is looked for inside compounds. */
export const SHORTEST_COMPOUND_PART = 4;
const SHORTEST_COMPOUND = 7;
const LONGEST_COMPOUND = 40;

/** What Korean writes onto a noun, and Japanese after one. A query's word is looked up without it. */
const CJK_ENDING = [
  String.raw`(?<=\p{IsHangul}{2})(?:${KOREAN_PARTICLES.join("|")}){1,3}?(?=\s|$)`,
  String.raw`(?<=[\p{IsHan}\p{IsKatakana}ー]{2})(?:\p{IsHiragana}+|ー)(?=\s|$)`,
].join("|");

function codePoints(first: number, count: number): string[] {
  return Array.from({ length: count }, (_, i) => String.fromCodePoint(first + i));
}

function rule(from: string, to: string): string {
  const escaped = (text: string): string =>
    text.replace(/[^\p{L}]/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return `${escaped(from)}=>${escaped(to)}`;
}

/** What every analyzer does to the text before it splits words. One mapping is much quicker than patterns. */
function cleaningRules(): string[] {
  // `asciifolding` knows Latin letters only. These are the Greek ones.
  const bare = (letter: string): string => letter.normalize("NFD").replace(/\p{M}/gu, "");
  const greek = [...codePoints(0x370, 0x100), ...codePoints(0x1f00, 0x100)].filter(
    (letter) => /\p{L}/u.test(letter) && bare(letter) !== letter,
  );
  const combiningMarks = codePoints(0x300, 0x70);
  return [
    ...greek.map((letter) => rule(letter, bare(letter))),
    rule("ς", "σ"),
    ...[...combiningMarks, "\u00ad"].map((mark) => rule(mark, "")),
    // The tokenizer would keep `12,34` and `l'eau` whole, and neither half could be found.
    ...[...".,:;'’_"].map((mark) => rule(mark, " ")),
  ];
}

function analyzer(char_filter: string[], filter: string[], tokenizer = "standard"): Analyzer {
  return { type: "custom", char_filter, tokenizer, filter };
}

function analyzersOf(key: LanguageKey): Record<string, Analyzer> {
  const { stopWords, stemmer, normalizers = [], tokenizer, hasCompounds } = languageOf(key);
  const first = [key === "tr" ? "turkish_lowercase" : "lowercase", "decimal_digit"];
  if (stopWords) first.push(`${key}_stop`);
  const forms = [...first, ...normalizers];
  if (stemmer) forms.push(`${key}_stemmer`);
  if (key === "tr") forms.push("turkish_last_vowel");
  forms.push("asciifolding");
  const analyzers: Record<string, Analyzer> = { [`${key}_forms`]: analyzer(["cleaned_lines"], forms, tokenizer) };
  if (key === "cjk") analyzers.cjk_query = analyzer(["cleaned", "cjk_ending"], forms);
  if (hasCompounds)
    analyzers[`${key}_compound_part`] = analyzer(
      ["cleaned"],
      [...first, "german_normalization", "asciifolding", "compound_part_length", "compound_part_ending"],
    );
  return analyzers;
}

function filtersOf(key: LanguageKey): Record<string, estypes.AnalysisTokenFilter> {
  const { stopWords, stemmer } = languageOf(key);
  const stopwords = key === "en" ? [...ENGLISH_STOP_WORDS] : [`_${stopWords}_`];
  return {
    ...(stopWords && { [`${key}_stop`]: { type: "stop", stopwords } }),
    ...(stemmer && { [`${key}_stemmer`]: { type: "stemmer", language: stemmer } }),
  };
}

export function analysis(): estypes.IndicesIndexSettingsAnalysis {
  const cleaning = cleaningRules();
  const folding = ["lowercase", "decimal_digit", "asciifolding"];
  return {
    char_filter: {
      cleaned: { type: "mapping", mappings: cleaning },
      cleaned_lines: { type: "mapping", mappings: [...cleaning, ...[..."-‐\u00ad"].map((h) => rule(`${h}\n`, ""))] },
      inner_marks: { type: "pattern_replace", pattern: INNER_MARK, replacement: "" },
      umlauts: { type: "mapping", mappings: Object.entries(UMLAUTS).map(([from, to]) => rule(from, to)) },
      cjk_ending: { type: "pattern_replace", pattern: CJK_ENDING, replacement: "" },
    },
    filter: {
      ...Object.fromEntries(LANGUAGE_KEYS.flatMap((key) => Object.entries(filtersOf(key)))),
      turkish_lowercase: { type: "lowercase", language: "turkish" },
      // The stemmer takes the last vowel off "fatura", and leaves it on "faturaları".
      turkish_last_vowel: { type: "pattern_replace", pattern: "(?<=.{4})[aeıiouöü]$", replacement: "" },
      // The stemmer gives τιμολόγιο another stem than its other forms.
      greek_neuter: { type: "pattern_replace", pattern: "(?<=.{3})ιο$", replacement: "ια" },
      letters_and_digits: { type: "word_delimiter_graph", split_on_case_change: false },
      compound_length: { type: "length", min: SHORTEST_COMPOUND },
      compound_starts: { type: "edge_ngram", min_gram: SHORTEST_COMPOUND_PART, max_gram: LONGEST_COMPOUND },
      compound_part_length: { type: "length", min: SHORTEST_COMPOUND_PART },
      // A stemmer would cut too deep: "Zähler" would become "zahl", which is in "bezahlen".
      compound_part_ending: { type: "pattern_replace", pattern: "(?<=.{6})(?:e[nrs]?|ar|[ns])$", replacement: "" },
    },
    analyzer: {
      folded: analyzer(["cleaned"], folding),
      respelled: analyzer(["inner_marks", "umlauts", "cleaned"], folding),
      pieces: analyzer(["cleaned"], ["letters_and_digits", ...folding]),
      // Every end of a long word. The servers ship no dictionary with which to split it.
      compound_ends: analyzer(
        ["cleaned_lines"],
        [
          "compound_length",
          "lowercase",
          "german_normalization",
          "asciifolding",
          "reverse",
          "compound_starts",
          "reverse",
        ],
      ),
      ...Object.fromEntries(LANGUAGE_KEYS.flatMap((key) => Object.entries(analyzersOf(key)))),
    },
  };
}
