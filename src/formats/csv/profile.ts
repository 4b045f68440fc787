import { stripMarks } from "../values/cells.js";
import { isMarked, isStoredValue } from "../values/sheet-cells.js";
import { BOOLEAN, DATE, isNullWord, NUMBER, POINT, SHORT_YEAR, TEXT_CELL, TIME, traitsOf } from "../values/traits.js";

interface Example {
  line: number;
  text: string;
}

/** The values of a column that have the same traits. */
export interface Group {
  traits: number;
  count: number;
  examples: Example[];
}

export type Profile = Group[];

/** What some rows show about a column. */
export interface Observations {
  full: Profile;
  /** Values from short rows. Their cells may be shifted, so they count only if there is no other evidence. */
  short: Profile;
  /** Whether there are cells, such as `NA`, that are null in a typed column and text in another. */
  nullLike?: boolean;
}

export interface ValueRules {
  thousands?: string;
  nullValues?: string[];
  strip: string[];
  pinned: boolean;
  isSheet?: true;
}

const MAX_EXAMPLES = 3;
const ANY_TYPE = NUMBER | BOOLEAN | DATE | TIME | SHORT_YEAR;

export function noObservations(): Observations {
  return { full: [], short: [] };
}

/** Counts a cell, and returns its group unless it is null. */
export function observe(
  seen: Observations,
  rows: "full" | "short",
  cell: string,
  line: number,
  rules: ValueRules,
): Group | undefined {
  const text = cell.trim();
  if (cell === "" || rules.nullValues?.includes(text)) return undefined;
  if (text === "" || (!rules.nullValues && isNullWord(text))) {
    seen.nullLike = true;
    return undefined;
  }
  const traits = traitsOfCell(cell, text, rules);
  let group = seen[rows].find((each) => each.traits === traits);
  if (!group) seen[rows].push((group = { traits, count: 0, examples: [] }));
  if (group.count++ < MAX_EXAMPLES) group.examples.push({ line, text: text.slice(0, 200) });
  return group;
}

/** `text` is the cell, trimmed. */
function traitsOfCell(cell: string, text: string, { strip, thousands, pinned, isSheet }: ValueRules): number {
  if (isSheet && isStoredValue(cell)) {
    // A stored number is the same under either decimal mark, and proves neither.
    const traits = traitsOf(text, "", pinned);
    return traits & POINT ? traits | NUMBER : traits;
  }
  const traits = traitsOf(stripMarks(text, strip), thousands, pinned);
  return isSheet && !pinned && traits !== 0 && isMarked(cell) ? TEXT_CELL : traits;
}

/** Merges two profiles. Line numbers in `later` are relative to `firstLine`. */
export function mergeProfiles(earlier: Profile, later: Profile, firstLine: number): Profile {
  if (later.length === 0) return earlier;
  const merged = [...earlier];
  for (const { traits, count, examples } of later) {
    const at = merged.findIndex((group) => group.traits === traits);
    const before = merged[at] ?? { count: 0, examples: [] };
    const shifted = examples.map(({ line, text }) => ({ line: line + firstLine, text }));
    const all =
      before.examples.length < MAX_EXAMPLES ? [...before.examples, ...shifted].slice(0, MAX_EXAMPLES) : before.examples;
    merged[at < 0 ? merged.length : at] = { traits, count: before.count + count, examples: all };
  }
  return merged;
}

export function countWhere(profile: Profile, matches: (traits: number) => unknown): number {
  return profile.reduce((total, { traits, count }) => (matches(traits) ? total + count : total), 0);
}

export function examplesWhere(profile: Profile, matches: (traits: number) => unknown): Example[] {
  const examples = profile.flatMap((group) => (matches(group.traits) ? group.examples : []));
  return examples.sort((a, b) => a.line - b.line).slice(0, MAX_EXAMPLES);
}

/** The traits (possible types) that all values share. */
export function commonTraits(profile: Profile): number {
  return profile.reduce((common, { traits }) => common & traits, ANY_TYPE);
}
