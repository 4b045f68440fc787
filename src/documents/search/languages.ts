/** Each script's letters, as the inside of a character class. */
export const SCRIPTS = {
  latin: String.raw`\p{Script=Latin}`,
  cyrillic: String.raw`\p{Script=Cyrillic}`,
  greek: String.raw`\p{Script=Greek}`,
  armenian: String.raw`\p{Script=Armenian}`,
  arabic: String.raw`\p{Script=Arabic}`,
  devanagari: String.raw`\p{Script=Devanagari}`,
  bengali: String.raw`\p{Script=Bengali}`,
  thai: String.raw`\p{Script=Thai}`,
  cjk: String.raw`\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}ーｰ`,
};

export type Script = keyof typeof SCRIPTS;

/** How a language's word forms are found, with the parts that both Elasticsearch and OpenSearch ship. */
export interface Language {
  script: Script;
  /** The name of its list of stop words. */
  stopWords?: string;
  stemmer?: string;
  /** The token filters that come before the stemmer. */
  normalizers?: string[];
  tokenizer?: string;
  /** Whether it writes compounds as one word. */
  hasCompounds?: true;
}

function latin(name: string, more: Partial<Language> = {}): Language {
  return { script: "latin", stopWords: name, stemmer: name, ...more };
}

/** By ISO 639-1 code, but for `cjk`, which serves Chinese, Japanese and Korean. A script's first is its default. */
export const LANGUAGES = {
  en: latin("english"),
  de: latin("german", { stemmer: "light_german", normalizers: ["german_normalization"], hasCompounds: true }),
  fr: latin("french", { stemmer: "light_french" }),
  es: latin("spanish", { stemmer: "light_spanish" }),
  it: latin("italian", { stemmer: "light_italian" }),
  pt: latin("portuguese", { stemmer: "light_portuguese" }),
  nl: latin("dutch", { hasCompounds: true }),
  sv: latin("swedish", { hasCompounds: true }),
  da: latin("danish", { hasCompounds: true }),
  no: latin("norwegian", { hasCompounds: true }),
  fi: latin("finnish", { hasCompounds: true }),
  et: latin("estonian", { hasCompounds: true }),
  hu: latin("hungarian", { hasCompounds: true }),
  cs: latin("czech"),
  ro: latin("romanian"),
  tr: latin("turkish"),
  lt: latin("lithuanian"),
  lv: latin("latvian"),
  ca: latin("catalan"),
  eu: latin("basque"),
  ms: latin("indonesian"),
  ru: { script: "cyrillic", stopWords: "russian", stemmer: "russian" },
  bg: { script: "cyrillic", stopWords: "bulgarian", stemmer: "bulgarian" },
  el: { script: "greek", stopWords: "greek", stemmer: "greek", normalizers: ["greek_neuter"] },
  hy: { script: "armenian", stopWords: "armenian", stemmer: "armenian" },
  ar: { script: "arabic", stopWords: "arabic", stemmer: "arabic", normalizers: ["arabic_normalization"] },
  fa: { script: "arabic", stopWords: "persian", normalizers: ["arabic_normalization", "persian_normalization"] },
  hi: {
    script: "devanagari",
    stopWords: "hindi",
    stemmer: "hindi",
    normalizers: ["indic_normalization", "hindi_normalization"],
  },
  bn: {
    script: "bengali",
    stopWords: "bengali",
    stemmer: "bengali",
    normalizers: ["indic_normalization", "bengali_normalization"],
  },
  th: { script: "thai", stopWords: "thai", tokenizer: "thai" },
  cjk: { script: "cjk", normalizers: ["cjk_width", "cjk_bigram"] },
} satisfies Record<string, Language>;

export type LanguageKey = keyof typeof LANGUAGES;

export const LANGUAGE_KEYS = Object.keys(LANGUAGES) as LanguageKey[];

/** Used in place of the servers' own English list, which lacks the words that questions are made of. */
export const ENGLISH_STOP_WORDS = new Set(
  `a an the this that these those such any some each other both no not nor very only just also so then there
  i me my we us our you your he him his she her it its they them their itself themselves s t
  what which who whom whose when where why how whether and or but if as because while than
  am is are was were be been being has have had having do does did will would should could shall might must
  about at by for from in into of on to with`.split(/\s+/),
);

/** What Korean writes onto a noun. */
export const KOREAN_PARTICLES = [
  ..."에서 에게 으로 부터 까지 처럼 보다 입니다 이다".split(" "),
  ..."은는이가을를의에로와과도만들",
];

const LETTER_OF = Object.fromEntries(
  Object.entries(SCRIPTS).map(([script, letters]) => [script, new RegExp(`[${letters}]`, "u")]),
) as Record<Script, RegExp>;

export function languageOf(key: LanguageKey): Language {
  return LANGUAGES[key];
}

/** Undefined for a language whose forms the servers do not know. */
export function languageKeyOf(code: string): LanguageKey | undefined {
  return ["zh", "ja", "ko"].includes(code) ? "cjk" : LANGUAGE_KEYS.find((key) => key === code);
}

export function hasScript(text: string, script: Script): boolean {
  return LETTER_OF[script].test(text);
}

export function defaultLanguageOf(script: Script): LanguageKey {
  return LANGUAGE_KEYS.find((key) => LANGUAGES[key].script === script)!;
}
