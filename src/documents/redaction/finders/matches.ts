import type { Span } from "../../../lib/linear-regex.js";

export interface Match extends Span {
  /** The kind of entity, or the name of a pattern or list. */
  name: string;
}

export interface Edit extends Span {
  text: string;
}

/** Sorts matches and merges those that overlap, so that a redaction leaves no part of either. */
export function merged<T extends Span>(matches: T[]): T[] {
  const result: T[] = [];
  for (const match of matches.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    const last = result.at(-1);
    if (last && match.start < last.end) last.end = Math.max(last.end, match.end);
    else result.push({ ...match });
  }
  return result;
}

/** Applies the edits, which must be sorted and must not overlap. */
export function edited(text: string, edits: Edit[]): string {
  return (
    edits.map((edit, i) => text.slice(edits[i - 1]?.end ?? 0, edit.start) + edit.text).join("") +
    text.slice(edits.at(-1)?.end ?? 0)
  );
}

/** Maps sorted offsets to their positions after the edits. An offset inside an edit moves to the end of that edit. */
export function shifted(places: number[], edits: Edit[]): number[] {
  let next = 0;
  let shift = 0;
  return places.map((place) => {
    for (; next < edits.length && edits[next]!.start < place; next++)
      shift += edits[next]!.text.length - (edits[next]!.end - edits[next]!.start);
    return Math.max(place, edits[next - 1]?.end ?? 0) + shift;
  });
}
