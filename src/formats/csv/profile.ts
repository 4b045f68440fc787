import { stripMarks } from "../values/cells.js";
import { BOOLEAN, DATE, isNullWord, NUMBER, SHORT_YEAR, TIME, traitsOf } from "../values/traits.js";

export interface Example {
  line: number;
  text: string;
}

/** How many of a column's values have each set of traits, with the first few of each. */
export type Profile = Map<number, { count: number; examples: Example[] }>;

export interface ValueRules {
  thousands?: string;
  nullValues?: string[];
  strip: string[];
  pinned: boolean;
}

export const MAX_EXAMPLES = 3;
const ANY_TYPE = NUMBER | BOOLEAN | DATE | TIME | SHORT_YEAR;
/** Once this many values are plain text, the column's type and its notice are settled. */
const ENOUGH_TEXT = 1000;

export function observe(profile: Profile, cell: string, line: number, rules: ValueRules): void {
  if (!rules.pinned && (profile.get(0)?.count ?? 0) >= ENOUGH_TEXT) return;
  const text = cell.trim();
  if (text === "" || (rules.nullValues ? rules.nullValues.includes(text) : isNullWord(text))) return;
  const traits = traitsOf(stripMarks(text, rules.strip), rules.thousands, rules.pinned);
  let group = profile.get(traits);
  if (!group) profile.set(traits, (group = { count: 0, examples: [] }));
  if (group.count++ < MAX_EXAMPLES) group.examples.push({ line, text: text.slice(0, 200) });
}

export function countWhere(profile: Profile, matches: (traits: number) => unknown): number {
  let total = 0;
  for (const [traits, { count }] of profile) if (matches(traits)) total += count;
  return total;
}

export function examplesWhere(profile: Profile, matches: (traits: number) => unknown): Example[] {
  const examples = [...profile].flatMap(([traits, group]) => (matches(traits) ? group.examples : []));
  return examples.sort((a, b) => a.line - b.line).slice(0, MAX_EXAMPLES);
}

/** The readings that every value allows. */
export function commonTraits(profile: Profile): number {
  return [...profile.keys()].reduce((common, traits) => common & traits, ANY_TYPE);
}
