import type { Notify } from "../../formats/reading.js";
import type { Incremental } from "../../schema/api-source.js";
import { quote } from "../../schema/words.js";
import { type Cursor, type CursorRules, isBefore } from "./cursor.js";
import type { Identity } from "./recogniser.js";
import type { ReplyShape } from "./shape.js";
import type { Validators } from "./unchanged.js";

/** What an API pipeline's last commit left for the next. */
export interface ApiPosition {
  /** As JSON text, which keeps the source's digits. Nothing is remembered of records before `floor`. */
  cursor?: { path: string; value: string; floor: string };
  /** Those of the remembered records, the newest first. */
  identities?: Identity[];
  /** Where the last complete window ended. */
  window_end?: string;
  /** The walk that `max_requests` cut short, sealed. */
  unfinished?: string;
  validators?: Validators;
  shape?: ReplyShape;
}

/** The cursor so far, and where the next request starts. */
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

/** The start after a complete walk. Neither part ever goes back. */
export function advanced(start: Start, highest: Cursor | undefined, rules: CursorRules): Start {
  const cursor = laterOf(highest, start.cursor);
  return { cursor, floor: cursor ? laterOf(rules.floorOf(cursor), start.floor) : start.floor };
}

function laterOf(a: Cursor | undefined, b: Cursor | undefined): Cursor | undefined {
  return !a || (b && isBefore(a, b)) ? b : a;
}
