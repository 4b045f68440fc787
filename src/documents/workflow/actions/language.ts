import type { Act } from "../work.js";

/** A window's length in characters: long enough for language detection, and short enough to be in one language. */
const WINDOW = { least: 40, most: 400 };
const MAX_WINDOWS = 5000;
/** A smaller share is more often a misjudged line than a language. */
const LEAST_SHARE = 0.03;

export const language: Act<"language"> = async (_, { text, fields }) => {
  const { eld } = await import("eld/medium");
  const letters = new Map<string, number>();
  // A long text is sampled evenly from end to end.
  const stride = text.length / MAX_WINDOWS;
  let due = 0;
  for (const [start, window] of windowsOf(text)) {
    const end = start + window.length;
    if (end <= due) continue;
    const weight = (Math.ceil((end - due) / stride) * stride * (window.match(/\p{L}/gu)?.length ?? 0)) / window.length;
    due += Math.ceil((end - due) / stride) * stride;
    const found = eld.detect(window);
    if (found.language && found.isReliable()) letters.set(found.language, (letters.get(found.language) ?? 0) + weight);
  }
  const total = [...letters.values()].reduce((sum, count) => sum + count, 0);
  fields.languages = [...letters]
    .sort(([, a], [, b]) => b - a)
    .map(([code, count]) => ({ code, share: Math.round((100 * count) / total) / 100 }))
    .filter(({ share }) => share >= LEAST_SHARE)
    .slice(0, 3);
  if (fields.languages[0]) fields.language = fields.languages[0].code;
  return fields.languages.map(({ code, share }) => `${code} ${share}`).join(", ") || "no language was found";
};

/** Splits the text into windows of about a sentence, since the detector looks only at the start of its input. */
function* windowsOf(text: string): Generator<[start: number, window: string]> {
  const sentences = new RegExp(
    String.raw`[^]{${WINDOW.least},${WINDOW.most}}?(?:[.!?]\s|[\n。！？]|$)|[^]{1,${WINDOW.most}}`,
    "g",
  );
  for (const { index, 0: window } of text.matchAll(sentences)) yield [index, window];
}
