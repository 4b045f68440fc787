import type { Parsed } from "../../clients/tika.js";
import type { Remark } from "../../schema/documents/documents.js";
import { detectLanguages } from "../search/detection.js";
import { legibleTextsOf } from "./hocr.js";
import { bodyOf } from "./text.js";

// Tesseract knows only the letters of the languages that it is given. It reads others as the nearest of those, and is
// often sure of them: in English, Kündigung becomes Kindigung.

/** Tesseract's names by ISO 639-1 code, for languages in Latin letters. Other scripts are read with little confidence. */
const TESSERACT_NAMES: Partial<Record<string, string>> = {
  az: "aze",
  ca: "cat",
  cs: "ces",
  da: "dan",
  de: "deu",
  es: "spa",
  et: "est",
  eu: "eus",
  fi: "fin",
  fr: "fra",
  hr: "hrv",
  hu: "hun",
  is: "isl",
  it: "ita",
  lt: "lit",
  lv: "lav",
  nl: "nld",
  no: "nor",
  pl: "pol",
  pt: "por",
  ro: "ron",
  sk: "slk",
  sl: "slv",
  sq: "sqi",
  sv: "swe",
  tr: "tur",
  vi: "vie",
};
/** Names, figures and headings do not show a language, so a text needs this many words in lower case. */
const FEWEST_WORDS = 6;
const LOWER_CASE_WORD = /(?<!\S)\p{Ll}{2,}(?![^\s.,;:!?])/gu;

/** The languages of the pages and pictures that OCR has read, apart from those that it was given. */
export function otherLanguagesIn(all: Parsed[], given: string): string[] {
  const found = all
    .flatMap((parsed) => legibleTextsOf(bodyOf(parsed)))
    .filter((text) => (text.match(LOWER_CASE_WORD) ?? []).length >= FEWEST_WORDS)
    .flatMap((text) => TESSERACT_NAMES[detectLanguages(text).code ?? ""] ?? []);
  return [...new Set(found)].filter((language) => !given.split("+").includes(language));
}

export function missingLanguageWarning(language: string): Remark {
  const message =
    `It seems to be in the language ${language}, which Tika's Tesseract lacks, so letters with accents may be wrong. ` +
    `${howToInstall(language)}. HARVESTER_OCR_LANGUAGES names the languages that are tried first`;
  return { code: "OCR_UNCERTAIN", message };
}

export function howToInstall(language: string): string {
  return `Install it on Tika's server; Debian's package is tesseract-ocr-${language.replaceAll("_", "-")}`;
}
