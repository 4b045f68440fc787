import type { StoredApiCoverage, StoredExtents } from "../../../schema/stored/api.js";
import type { ReadRange } from "../../../schema/stored/read-range.js";
import type { ApiContext } from "../api-context.js";
import { type CursorRules, isBefore } from "../cursor.js";
import { type ApiPosition, startOf } from "../position.js";
import { rangeAfter, wholeSeconds } from "../range.js";
import type { ItemState } from "./item-states.js";
import type { ItemEnding, ItemStart } from "./item-walk.js";

// The pipeline's own position sums up those of its items: the highest cursor, the latest window, and the range that a
// commit's records lie in. Edits, back-fills and rebuilds go by that, as they do for a source with no items.

/** The start of the range that is read. Every item starts there, also one that comes later. */
export function rangeOf(api: ApiContext, shared: ApiPosition): ReadRange | undefined {
  const { cursors, source } = api;
  const start = cursors ? startOf(shared, source.incremental!, cursors, () => undefined) : {};
  const firstWindow = shared.window_end === undefined ? wholeSeconds(api.windowStart) : undefined;
  return rangeAfter(api, { start, firstWindow });
}

export function positionOfItem(
  api: ApiContext,
  shared: ApiPosition,
  state: ItemState | undefined,
): ApiPosition | undefined {
  const { cursors, hasWindow } = api;
  const range = api.range?.();
  if (!range || !(cursors || hasWindow)) return state?.position;
  const position = { ...state?.position };
  if (hasWindow) position.window_end ??= range.window;
  if (!cursors) return position;
  const { cursor_path: path, initial } = cursors.options;
  // Until a record has given a cursor, each poll starts at `initial`, which may have been edited.
  const hasCursor = shared.cursor?.path === path;
  if (hasCursor && state && (position.cursor?.path ?? path) === path) return position;
  const from = hasCursor ? range.cursor?.from : initial === undefined ? undefined : JSON.stringify(initial);
  return { ...position, cursor: from === undefined ? undefined : { path, value: from, floor: from } };
}

export function cover(coverage: StoredApiCoverage, api: ApiContext, start: ItemStart, ending: ItemEnding): void {
  const { cursors } = api;
  const { cursor, extents } = ending.position;
  if (ending.range?.cursor?.is_included) coverage.is_included = true;
  if (!cursors) return;
  const hasMoved = cursor && (cursor.value !== start.position?.cursor?.value || extents?.usual);
  const highest = coverage.cursor?.path === cursor?.path ? coverage.cursor : undefined;
  if (hasMoved && (!highest || isEarlier(highest.value, cursor.value, cursors))) coverage.cursor = cursor;
  if (extents && !ending.isUnchanged) coverage.extents = widened(coverage.extents, extents, cursors);
}

export function coverWindow(coverage: StoredApiCoverage, { window: { start, end } }: ItemEnding): void {
  const times = [start, end, ...(coverage.window_read ?? [])].sort();
  coverage.window_read = [times[0]!, times.at(-1)!];
}

function widened(extents: StoredExtents | undefined, more: StoredExtents, rules: CursorRules): StoredExtents {
  const result = { ...extents };
  for (const kind of ["usual", "ahead"] as const) {
    const added = more[kind];
    if (!added) continue;
    const [lowest, highest] = result[kind] ?? added;
    result[kind] = [
      isEarlier(added[0], lowest, rules) ? added[0] : lowest,
      isEarlier(highest, added[1], rules) ? added[1] : highest,
    ];
  }
  return result;
}

function isEarlier(one: string, other: string, rules: CursorRules): boolean {
  return isBefore(rules.read(one), rules.read(other));
}
