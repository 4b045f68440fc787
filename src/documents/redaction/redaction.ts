import type { Word } from "../../clients/speech.js";
import type { Work } from "../workflow/work.js";
import { type Edit, edited, shifted } from "./finders/matches.js";
import type { Editor } from "./matchers.js";

/** An RFC 2047 encoded word, which hides a mail header's text from the patterns. Tika gives the decoded header too. */
const ENCODED_WORD = /=\?[\w*-]{1,40}\?[bq]\?/i;

export function editText(work: Work, edits: Edit[]): void {
  if (edits.length === 0) return;
  Object.assign(work, { text: edited(work.text, edits), pageStarts: shifted(work.pageStarts, edits), isAltered: true });
}

/** Takes out of the metadata and of every field what `editsOf` finds there. */
export function redactRest(work: Work, editsOf: Editor): void {
  const { record, fields } = work;
  const scrub = <T>(value: T): T => {
    if (typeof value === "string") return edited(value, editsOf(value)) as T;
    if (Array.isArray(value)) return value.map(scrub) as T;
    if (!value || typeof value !== "object" || value instanceof Date) return value;
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, scrub(member)])) as T;
  };
  const { speech, ...rest } = fields;
  record.metadata &&= scrub({
    ...record.metadata,
    raw: record.metadata.raw.filter(({ value }) => !ENCODED_WORD.test(value)),
  });
  work.fields = {
    ...scrub(rest),
    ...(speech && { speech: { ...speech, words: speech.words && redactWords(speech.words, editsOf) } }),
  };
  work.isAltered = true;
}

/**
 * Redacts a transcript's words. A number may be spoken as several words, so they are searched as one text, and the
 * words of a match are merged.
 */
function redactWords(words: Word[], editsOf: Editor): Word[] {
  const edits = editsOf(words.map(({ word }) => word).join(" "));
  const result: Word[] = [];
  let at = 0;
  let next = 0;
  let current = -1;
  for (const word of words) {
    const start = at;
    const end = at + word.word.length;
    at = end + 1;
    while (next < edits.length && edits[next]!.end <= start) next++;
    if (next === edits.length || edits[next]!.start >= end) result.push(word);
    else if (current === next) result.at(-1)!.end = word.end;
    else result.push({ ...word, word: edits[(current = next)]!.text });
  }
  return result.filter(({ word }) => word !== "");
}
