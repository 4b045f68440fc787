// Words that people type in more than one way: AB-1234-X and AB1234X, e-mail and email, Müller and Mueller, and a word
// that a line's end has split. Respelling gives all of a word's spellings the same letters.

// These patterns are in a syntax that JavaScript and Java share.
const ALPHANUMERIC = String.raw`\p{L}\p{N}`;
/** Holds just after the point of a number such as 3.50, which is not 350. */
const AFTER_DECIMAL_POINT = String.raw`(?<=(?:^|[^${ALPHANUMERIC}.])\d{1,12}\.)\d{1,2}(?![${ALPHANUMERIC}]|\.\d)`;
const MARK = String.raw`(?:[-‐‑\u00ad]\n|[-‐‑/_]|\.(?!${AFTER_DECIMAL_POINT}))`;
/** A mark with a letter or digit on each side. The mark comes first in the pattern, which makes the search quick. */
export const INNER_MARK = `${MARK}(?<=[${ALPHANUMERIC}][^${ALPHANUMERIC}]{1,2})(?=[${ALPHANUMERIC}])`;
export const UMLAUTS: Record<string, string> = { ä: "ae", ö: "oe", ü: "ue", Ä: "ae", Ö: "oe", Ü: "ue" };

const UMLAUT = `[${Object.keys(UMLAUTS).join("")}]`;
const MARKS = new RegExp(INNER_MARK, "gu");
const MARKS_AND_UMLAUTS = new RegExp(`${INNER_MARK}|${UMLAUT}`, "gu");
/** How much text is kept on each side of such a word, for snippets and phrases. */
const CONTEXT_CHARACTERS = 50;
/** With fewer, digits that marks divide are more often a date or a fraction than a part number. */
const FEWEST_DIGITS = 6;

/** The passages of a text that hold a word with another spelling. */
export function passagesToRespell(text: string, { withUmlauts }: { withUmlauts: boolean }): string[] {
  const spans: { start: number; end: number }[] = [];
  for (const { index } of text.matchAll(withUmlauts ? MARKS_AND_UMLAUTS : MARKS)) {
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

/** Whether a word of a query may stand for one that is spelled otherwise. */
export function mayBeRespelled(word: string): boolean {
  return /\p{L}/u.test(word) || word.replace(/\D/g, "").length >= FEWEST_DIGITS;
}

/** What a document may have in place of a query's word: the word respelled, and a part number with spaces. */
export function otherSpellingsOf(word: string): string[] {
  const respelled = word.normalize().replace(MARKS_AND_UMLAUTS, (found) => UMLAUTS[found] ?? "");
  const spaced = respelled.replace(/(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})/gu, " ");
  return [...new Set([respelled, spaced])].filter((spelling) => spelling !== word);
}
