// Words that people type in more than one way: AB-1234-X and AB1234X, e-mail and email, Müller and Mueller, and a word
// that a line's end has split. Respelling gives all of a word's spellings the same letters.

// These patterns are in a syntax that JavaScript and Java share.
const ALPHANUMERIC = String.raw`\p{L}\p{N}`;
/** Holds just after the point of a number such as 3.50, which is not 350. */
const AFTER_DECIMAL_POINT = String.raw`(?<=(?:^|[^${ALPHANUMERIC}.])\d{1,12}\.)\d{1,2}(?![${ALPHANUMERIC}]|\.\d)`;
const MARK = String.raw`(?:[-‐‑\u00ad]\n|[-‐‑/_]|\.(?!${AFTER_DECIMAL_POINT})|['’](?=\p{Lu}))`;
/** A mark with a letter or digit on each side. The mark comes first in the pattern, which makes the search quick. */
export const INNER_MARK = `${MARK}(?<=[${ALPHANUMERIC}][^${ALPHANUMERIC}]{1,2})(?=[${ALPHANUMERIC}])`;
export const UMLAUTS: Record<string, string> = { ä: "ae", ö: "oe", ü: "ue", Ä: "ae", Ö: "oe", Ü: "ue" };

const UMLAUT = `[${Object.keys(UMLAUTS).join("")}]`;
/** The place between a part number's letters and its digits. */
const LETTER_DIGIT_BOUND = String.raw`(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})`;
const MARKS_AND_CODES = String.raw`${INNER_MARK}|\d(?:(?<=\p{L}\d)|(?=\p{L}))`;
const TO_RESPELL = new RegExp(MARKS_AND_CODES, "gu");
const TO_RESPELL_WITH_UMLAUTS = new RegExp(`${MARKS_AND_CODES}|${UMLAUT}`, "gu");
/** How much text is kept on each side of such a word, for snippets and phrases. */
const CONTEXT_CHARACTERS = 50;
/** With fewer, digits that marks divide are more often a date or a fraction than a part number. */
const FEWEST_DIGITS = 6;

/** The passages of a text that hold a word with another spelling. */
export function passagesToRespell(text: string, { withUmlauts }: { withUmlauts: boolean }): string[] {
  const spans: { start: number; end: number }[] = [];
  for (const { index } of text.matchAll(withUmlauts ? TO_RESPELL_WITH_UMLAUTS : TO_RESPELL)) {
    const last = spans.at(-1);
    const end = index + CONTEXT_CHARACTERS;
    if (last && index - CONTEXT_CHARACTERS <= last.end) last.end = end;
    else spans.push({ start: index - CONTEXT_CHARACTERS, end });
  }
  return spans.map(({ start, end }) => wholeWordsIn(text, start, end));
}

/** The text between two places, less the words that those cut. */
export function wholeWordsIn(text: string, start: number, end: number): string {
  const passage = text.slice(Math.max(0, start), end);
  const from = start > 0 ? passage.search(/\s/) + 1 : 0;
  const to = end < text.length && /\s/.test(passage) ? passage.search(/\s\S*$/) : undefined;
  return passage.slice(from, to);
}

/** The word that the hyphen just before `cut` has split, with the text that leads up to it. */
export function wordSplitAt(text: string, cut: number): string | undefined {
  if (!/[-‐\u00ad]\n$/.test(text.slice(cut - 2, cut))) return undefined;
  const rest = /^\S*/.exec(text.slice(cut, cut + CONTEXT_CHARACTERS))![0];
  return wholeWordsIn(text.slice(0, cut), cut - CONTEXT_CHARACTERS, cut) + rest;
}

/** Whether a word of a query may stand for one with marks inside. */
export function mayHaveMarks(word: string): boolean {
  return /\p{L}/u.test(word) || word.replace(/\D/g, "").length >= FEWEST_DIGITS;
}

/** What a document may have in place of a query's word. */
export function otherSpellingsOf(typed: string): string[] {
  const word = typed.normalize();
  const joined = mayHaveMarks(word) ? word.replace(new RegExp(INNER_MARK, "gu"), "") : word;
  const spellings = [
    joined,
    joined.replace(new RegExp(UMLAUT, "g"), (umlaut) => UMLAUTS[umlaut]!),
    joined.replace(new RegExp(LETTER_DIGIT_BOUND, "gu"), " "),
    withOtherGrouping(word),
  ];
  return [...new Set(spellings)].filter((spelling) => spelling !== word);
}

/** 1250.00 for 1,250.00, and the reverse. Which mark groups the thousands does not count in the index. */
function withOtherGrouping(word: string): string {
  if (/^\d{1,3}([,.'’]\d{3})+([,.]\d{1,2})?$/.test(word)) return word.replace(/[,.'’](?=\d{3})/g, "");
  return word.replace(/^\d{4,12}(?=([,.]\d{1,2})?$)/, (digits) => digits.replace(/\B(?=(\d{3})+$)/g, ","));
}
