import type { Span } from "../../../lib/linear-regex.js";
import { merged } from "./matches.js";

// Normalizes text for the detectors, since the search index and human readers treat many spellings as the same text.

type Search<T> = (text: string) => T[];

interface Rewrite {
  pattern: RegExp;
  replace(found: string): string;
}

/** A part of the original whose replacement has another length. */
interface Resized extends Span {
  /** Where the replacement lies in the rewritten text. */
  rewritten: Span;
}

const QUOTE_MARKS: Rewrite = { pattern: /(?<=\n)(?:> ?){1,50}/g, replace: () => "" };

/**
 * Normalizes dashes, spaces and full-width forms. A zero-width space separates words in the index, so it becomes a
 * space.
 */
const PUNCTUATION: Rewrite = {
  pattern: /(?![\0-\x7f])[\p{Pd}\p{Z}\p{Cf}\u0085\u2212\uff01-\uff5e]/gu,
  replace(character) {
    if (/[\p{Pd}\u2212]/u.test(character)) return "-";
    if (/[\u0085\u2028\u2029]/.test(character)) return "\n";
    if (/[\p{Zs}\u200b]/u.test(character)) return " ";
    return /\p{Cf}/u.test(character) ? "" : character.normalize("NFKC");
  },
};

const INVISIBLE: Rewrite = { pattern: /\u00ad\n|[\p{Cf}\p{Default_Ignorable_Code_Point}]/gu, replace: () => "" };

/** Ligatures, raised and circled characters, combining marks, and the digits of every script. */
const CHARACTERS: Rewrite = {
  pattern: /[\p{L}\p{N}]\p{M}{1,30}|(?![\0-\x7f])[\p{Changes_When_NFKC_Casefolded}\p{Nd}]/gu,
  replace: (found) =>
    found
      .normalize("NFKC")
      .replace(/\p{Nd}/gu, asciiDigit)
      .replace(/(?<=[\p{sc=Latin}\d])\p{M}+/gu, ""),
};

/** A word that is hyphenated at a line's end, a run of white space, and an escape as in a URL. */
const LAYOUT: Rewrite = {
  pattern: /(?<=\p{L})-\s{0,2}\n(?=\p{Ll})|\s{2,}|%(?:2[0-9A-F]|3A)/gu,
  replace(found) {
    if (found.startsWith("-")) return "";
    if (found.startsWith("%")) return decodeURIComponent(found);
    return found.includes("\n") ? "\n" : " ";
  },
};

/** An SSN, a North American phone number or a card, with the marks that show where it ends. */
const GROUPED = String.raw`\d{3}-\d\d-\d{4}|(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}|\d{4}(?:[ -]\d{4}){3}`;

/**
 * Inserts a line break where a `GROUPED` number touches another number or a word, as happens between two HTML elements
 * in an e-mail.
 */
const JOINTS: Rewrite = {
  pattern: new RegExp(
    String.raw`(?=[\d(])(?:(?<=${GROUPED})(?=${GROUPED})|(?<=\p{Ll}{2})(?=${GROUPED}))|(?<=\d)(?=\p{Lu}\p{Ll}|\+\d)(?<=${GROUPED})`,
    "gu",
  ),
  replace: () => "\n",
};

/**
 * Converts any script's digit to ASCII. Unicode encodes each script's digits as ten consecutive code points from zero,
 * and some of those blocks are adjacent.
 */
function asciiDigit(digit: string): string {
  const code = digit.codePointAt(0)!;
  let first = code;
  while (/\p{Nd}/u.test(String.fromCodePoint(first - 1))) first--;
  return String((code - first) % 10);
}

/**
 * Searches two normalized forms of the text: one fully folded, and one with only its punctuation normalized. One form
 * is not enough, since folding turns a footnote's `¹` into a digit of the number before it. Returns sorted,
 * non-overlapping matches, with offsets into `text`.
 */
export function inPlainForms<T extends Span>(text: string, search: Search<T>): T[] {
  const byForm = new Map<string, T[]>();
  const searchOnce: Search<T> = (form) => {
    if (!byForm.has(form)) byForm.set(form, merged(search(form)));
    return byForm.get(form)!;
  };
  return merged([
    ...searchRewritten(text, [INVISIBLE, QUOTE_MARKS, CHARACTERS, PUNCTUATION, LAYOUT], searchOnce),
    ...searchRewritten(text, [QUOTE_MARKS, PUNCTUATION, JOINTS], searchOnce),
  ]);
}

function searchRewritten<T extends Span>(text: string, [rewrite, ...later]: Rewrite[], search: Search<T>): T[] {
  if (!rewrite) return search(text);
  const replacements = new Map<string, string>();
  const resized: Resized[] = [];
  let growth = 0;
  const rewritten = text.replace(rewrite.pattern, (found: string, start: number) => {
    if (!replacements.has(found)) replacements.set(found, rewrite.replace(found));
    const replacement = replacements.get(found)!;
    if (replacement.length !== found.length) {
      const at = start + growth;
      resized.push({ start, end: start + found.length, rewritten: { start: at, end: at + replacement.length } });
      growth += replacement.length - found.length;
    }
    return replacement;
  });
  return inOriginal(searchRewritten(rewritten, later, search), resized);
}

/**
 * Maps matches back to offsets in the original text. Characters removed just before or after a match stay outside it.
 */
function inOriginal<T extends Span>(matches: T[], resized: Resized[]): T[] {
  let passed = 0;
  const originOf = (character: number): Span => {
    while (passed < resized.length && resized[passed]!.rewritten.start <= character) passed++;
    const last = resized[passed - 1];
    if (last && character < last.rewritten.end) return last;
    const start = last ? last.end + character - last.rewritten.end : character;
    return { start, end: start + 1 };
  };
  return merged(
    matches.map((match) => ({ ...match, start: originOf(match.start).start, end: originOf(match.end - 1).end })),
  );
}
