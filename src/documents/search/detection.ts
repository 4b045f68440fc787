import { eld } from "eld/extrasmall";
import { type LanguageKey, languageKeyOf } from "./languages.js";

export interface Detected {
  /** The ISO 639-1 code of the main language. Absent if the text is too short or too odd to tell. */
  code?: string;
  /** The languages whose word forms the text gets, the main one first. Never empty. */
  forms: LanguageKey[];
}

/** The detector looks only at the start of its input, so it is given samples from end to end. */
const SAMPLE_CHARACTERS = 160;
const MAX_SAMPLES = 8;
/** A further language counts from this share of the samples. */
const LEAST_SHARE = 0.15;
/** A language is certain if its score is this far ahead of the next. */
const CLEAR_LEAD = 0.05;
/** A text of a few words may fit several languages, and is cheap to index under each. */
const SHORT_CHARACTERS = 40;
const MAX_LANGUAGES = 3;

interface Verdict {
  best: string;
  second?: string;
  isCertain: boolean;
}

export function detectLanguages(text: string): Detected {
  const samples = Math.min(MAX_SAMPLES, Math.ceil(text.length / SAMPLE_CHARACTERS));
  const verdicts = Array.from({ length: samples }, (_, sample) => {
    const start = Math.floor((sample * text.length) / samples);
    return verdictOn(text.slice(start, start + SAMPLE_CHARACTERS));
  }).filter((verdict) => verdict !== undefined);
  const certain = commonest(verdicts.filter(({ isCertain }) => isCertain))
    .filter(({ count }, place) => place === 0 || count >= LEAST_SHARE * samples)
    .map(({ code }) => code);
  // Languages as close as Danish and Norwegian are seldom certain, but one of them leads in most samples.
  const leading = commonest(verdicts).find(({ count }) => 2 * count > samples)?.code;
  const code = certain[0] ?? (samples > 1 ? leading : undefined);
  const codes = certain.length > 0 ? certain : [leading];
  if (text.length < SHORT_CHARACTERS) codes.push(verdicts[0]?.second, "en");
  // English is the default: its stemmer leaves most words of other languages as they are.
  const forms = new Set(codes.map((one) => languageKeyOf(one ?? "en") ?? "en"));
  return { code, forms: [...forms].slice(0, MAX_LANGUAGES) };
}

function verdictOn(sample: string): Verdict | undefined {
  const found = eld.detect(sample);
  const [first, second] = Object.entries(found.getScores()).sort(([, a], [, b]) => b - a);
  if (!first) return undefined;
  const isCertain = found.isReliable() && first[1] - (second?.[1] ?? 0) >= CLEAR_LEAD;
  return { best: first[0], second: second?.[0], isCertain };
}

function commonest(verdicts: Verdict[]): { code: string; count: number }[] {
  const counts = new Map<string, number>();
  for (const { best } of verdicts) counts.set(best, (counts.get(best) ?? 0) + 1);
  return [...counts].map(([code, count]) => ({ code, count })).sort((a, b) => b.count - a.count);
}
