import { eld } from "eld/extrasmall";
import { type LanguageKey, languageKeyOf } from "./languages.js";

export interface Detected {
  /** The ISO 639-1 code of the main language. Absent if the text is too short or too odd to tell. */
  code?: string;
  /** The languages whose word forms the text gets, the main one first. Never empty. */
  forms: LanguageKey[];
}

/** The detector looks only at the start of its input, so it is given samples from end to end. */
const SAMPLE_CHARACTERS = 250;
const MAX_SAMPLES = 12;
/** A further language counts from this share of the samples. */
const LEAST_SHARE = 0.15;
/** A language is certain if its score is this far ahead of the next. */
const CLEAR_LEAD = 0.05;
/** A text of a few words may fit several languages, and is cheap to index under each. */
const SHORT_CHARACTERS = 40;
const MAX_LANGUAGES = 3;

export function detectLanguages(text: string): Detected {
  const votes = new Map<string, number>();
  const samples = Math.min(MAX_SAMPLES, Math.ceil(text.length / SAMPLE_CHARACTERS));
  let guesses: string[] = [];
  for (let sample = 0; sample < samples; sample++) {
    const start = Math.floor((sample * text.length) / samples);
    const found = eld.detect(text.slice(start, start + SAMPLE_CHARACTERS));
    const [first, second] = Object.entries(found.getScores()).sort(([, a], [, b]) => b - a);
    if (!first) continue;
    if (guesses.length === 0) guesses = second ? [first[0], second[0]] : [first[0]];
    if (found.isReliable() && first[1] - (second?.[1] ?? 0) >= CLEAR_LEAD)
      votes.set(first[0], (votes.get(first[0]) ?? 0) + 1);
  }
  const certain = [...votes]
    .sort(([, a], [, b]) => b - a)
    .filter(([, count], place) => place === 0 || count >= LEAST_SHARE * samples)
    .map(([code]) => code);
  const likely = certain.length > 0 ? certain : guesses.slice(0, 1);
  const codes = text.length < SHORT_CHARACTERS ? [...guesses, "en"] : likely;
  // English is the default: its stemmer leaves most words of other languages as they are.
  const forms = new Set(codes.map((code) => languageKeyOf(code) ?? "en"));
  return { code: certain[0], forms: forms.size > 0 ? [...forms].slice(0, MAX_LANGUAGES) : ["en"] };
}
