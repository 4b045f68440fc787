import type { Span } from "../../schema/linear-regex.js";

export interface Match extends Span {
  /** The kind of entity, or the name of a pattern or list. */
  name: string;
}

export interface Edit extends Span {
  text: string;
}

/** In order. Matches that overlap become one, so that no part of either is left. */
export function merged<T extends Span>(matches: T[]): T[] {
  const result: T[] = [];
  for (const match of matches.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    const last = result.at(-1);
    if (last && match.start < last.end) last.end = Math.max(last.end, match.end);
    else result.push({ ...match });
  }
  return result;
}

/** The edits are in order and apart. */
export function edited(text: string, edits: Edit[]): string {
  return (
    edits.map((edit, i) => text.slice(edits[i - 1]?.end ?? 0, edit.start) + edit.text).join("") +
    text.slice(edits.at(-1)?.end ?? 0)
  );
}

/** Where these places, which are in order, lie after the edits. One inside an edit moves to its end. */
export function shifted(places: number[], edits: Edit[]): number[] {
  let [next, shift] = [0, 0];
  return places.map((place) => {
    for (; next < edits.length && edits[next]!.start < place; next++)
      shift += edits[next]!.text.length - (edits[next]!.end - edits[next]!.start);
    return Math.max(place, edits[next - 1]?.end ?? 0) + shift;
  });
}

const INVISIBLE = /[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]+|(?<=\n)(?:> ?){1,50}/g;

/** Runs a search on the text as a reader sees it: with no invisible marks or marks of quoting, and with plain digits, dashes and spaces. */
export function inPlainForm<T extends Span>(text: string, search: (plain: string) => T[]): T[] {
  const hidden = [...text.matchAll(INVISIBLE)];
  const plain = text
    .replace(INVISIBLE, "")
    .replace(/[\uff01-\uff5e]/g, (wide) => String.fromCharCode(wide.charCodeAt(0) - 0xfee0))
    .replace(/[\u2010-\u2015\u2212]/g, "-")
    .replace(/[\u00a0\u2000-\u200a\u202f\u3000]/g, " ");
  const found = merged(search(plain));
  let removed = 0;
  const restorations = hidden.map(({ index, 0: marks }): Edit => {
    const start = index - removed;
    removed += marks.length;
    return { start, end: start, text: marks };
  });
  // A start is found by the end of its first character, so that marks before it stay outside.
  const places = shifted(
    found.flatMap(({ start, end }) => [start + 1, end]),
    restorations,
  );
  return found.map((match, i) => ({ ...match, start: places[2 * i]! - 1, end: places[2 * i + 1]! }));
}
