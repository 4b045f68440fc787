import { codeOf } from "../../lib/problem.js";
import { startTimeOf } from "../../lib/units.js";
import type { Incremental } from "../../schema/sources/api.js";
import type { CursorStart, ReadRange } from "../../schema/stored/read-range.js";
import type { ApiContext } from "./api-context.js";
import { type CursorRules, isBefore } from "./cursor.js";
import type { Start } from "./position.js";

/** What one poll has asked for. */
interface Asked {
  start: Start;
  /** Whether a record had exactly the cursor `start.floor`. */
  metFloor?: boolean;
  /** The start of its window, if no window came before. */
  firstWindow?: string;
}

/** The start of the range that was read, once a poll is stored. */
export function rangeAfter(api: ApiContext, asked: Asked): ReadRange | undefined {
  const { source, cursors, hasWindow } = api;
  if (!cursors && !hasWindow) return undefined;
  const range = { ...api.range?.() };
  if (hasWindow) range.window = asked.firstWindow ?? range.window ?? windowOf(source.window_start);
  if (cursors) range.cursor = cursorStartAfter(range.cursor, asked, cursors);
  return range;
}

function cursorStartAfter(
  stored: CursorStart | undefined,
  { start, metFloor }: Asked,
  rules: CursorRules,
): CursorStart {
  const path = rules.options.cursor_path;
  const asked: CursorStart = { path, from: start.floor?.leaf, is_included: metFloor ? true : undefined };
  if (stored?.path !== path) return start.cursor ? assumedStart(rules.options) : asked;
  if (stored.from === asked.from) return metFloor ? asked : stored;
  // Until a record has given a cursor, each poll starts at `initial`, which may have been edited.
  return !start.cursor && startsEarlier(asked, stored, rules) ? asked : stored;
}

/** For a pipeline whose log does not say where it started. */
export function assumedStart({ cursor_path, initial }: Incremental): CursorStart {
  return { path: cursor_path, from: initial === undefined ? undefined : JSON.stringify(initial), is_included: true };
}

/** Also true if the two cannot be compared, since `other` is then of an earlier `cursor_format`. */
export function startsEarlier(one: CursorStart, other: CursorStart, rules: CursorRules): boolean {
  if (one.from === undefined || other.from === undefined) return other.from !== undefined;
  try {
    return isBefore(rules.read(one.from), rules.read(other.from));
  } catch (error) {
    if (codeOf(error) === "CURSOR_INVALID") return true;
    throw error;
  }
}

export function windowOf(moment: string | undefined): string | undefined {
  return moment === undefined ? undefined : wholeSeconds(startTimeOf(moment));
}

export function wholeSeconds(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+/, "");
}
