import type { PaginationState } from "../../clients/replies/pagination-state.js";
import type { ReplyShape } from "../../clients/replies/shape.js";
import type { Findings } from "../../clients/replies/verdict.js";
import type { Notify } from "../../formats/read-context.js";
import { quote } from "../../lib/words.js";
import type { Incremental } from "../../schema/sources/api.js";
import type { StoredExtents } from "../../schema/stored/api.js";
import { type Cursor, type CursorRules, isBefore } from "./cursor.js";
import type { Identity } from "./deduplicator.js";
import type { FilteredPage } from "./incremental-filter.js";
import type { Validators } from "./unchanged.js";

export interface Window {
  start: string;
  end: string;
  /** Set for a window that is open, since it ends in the future: when it was asked for. */
  openAt?: string;
}

/** The position that an API pipeline commits, from which its next poll starts. */
export interface ApiPosition {
  /**
   * Values are JSON text, which keeps the source's digits. Records below `floor`, the low watermark, are dropped from
   * the dedupe index.
   */
  cursor?: { path: string; value: string; floor: string };
  extents?: StoredExtents;
  /** The identities under which the dedupe index holds records, the newest first. */
  identities?: Identity[];
  /** Where the last complete window ended. */
  window_end?: string;
  /** Set if a window that was open or incomplete has reached beyond `window_end`: the latest end of those. */
  asked_until?: string;
  /** The starts of the open windows that have a scope of their own in the dedupe index. */
  open_starts?: string[];
  /** The window that this commit's records came from, unless it is the one from the last `window_end` to this. */
  window_read?: [start: string, end: string];
  /** The high watermark of a series of windows. It becomes the cursor with the last of them. */
  highest?: { path: string; value: string };
  /** The encrypted resume token of a poll that `max_requests` cut short. */
  unfinished?: string;
  validators?: Validators;
  shape?: ReplyShape;
}

export type WindowPosition = Pick<ApiPosition, "window_end" | "asked_until" | "open_starts">;

/** The state needed to resume pagination from a page, except for the dedupe index. */
export interface PollProgress extends Findings {
  sifted: FilteredPage;
  /** A random id that tells this pagination pass's rows in the dedupe index from those of earlier passes. */
  number: number;
  walk: PaginationState;
  window: Window;
  /** When the first page was served, by the server's clock if it sent a Date header. */
  startedAt?: number;
  /** The reply shape, set once this pass has read a page with records. */
  shape?: ReplyShape;
}

/** The highest cursor so far, and the low watermark (`floor`) at which the next request starts. */
export interface Start {
  cursor?: Cursor;
  floor?: Cursor;
}

export function startOf(
  { cursor: stored }: ApiPosition,
  { cursor_path, initial }: Incremental,
  rules: CursorRules,
  notify: Notify,
): Start {
  if (stored?.path === cursor_path) {
    const cursor = rules.read(stored.value);
    return { cursor, floor: laterOf(rules.floorOf(cursor), rules.read(stored.floor)) };
  }
  if (stored)
    notify("CURSOR_RESET", `The stored cursor is of ${quote(stored.path)}, so this run starts from the beginning.`);
  return { floor: initial === undefined ? undefined : rules.read(JSON.stringify(initial)) };
}

/** The start for the poll after a complete one. Neither the cursor nor the low watermark ever moves back. */
export function advanced(start: Start, highest: Cursor | undefined, rules: CursorRules): Start {
  const cursor = laterOf(highest, start.cursor);
  return { cursor, floor: cursor ? laterOf(rules.floorOf(cursor), start.floor) : start.floor };
}

export function laterOf(a: Cursor | undefined, b: Cursor | undefined): Cursor | undefined {
  return !a || (b && isBefore(a, b)) ? b : a;
}
