import { isToldInBody } from "../../clients/replies/pagination.js";
import type { ReplyShape } from "../../clients/replies/shape.js";
import { shortfallOf } from "../../clients/replies/verdict.js";
import type { Problem } from "../../lib/problem.js";
import type { Pagination } from "../../schema/sources/api.js";
import type { StoredApiStateLine } from "../../schema/stored/api.js";
import type { DedupeIndex } from "../dedupe-index.js";
import type { BatchResult } from "../stream-source.js";
import { type ApiContext, movesOn } from "./api-context.js";
import type { Cursor } from "./cursor.js";
import type { Identity } from "./deduplicator.js";
import { isAtOrAfter } from "./incremental-filter.js";
import { advanced, type ApiPosition, laterOf, type PollProgress, type Start } from "./position.js";
import { rangeAfter } from "./range.js";
import type { Validators } from "./unchanged.js";
import { positionAfter, stepAfter } from "./window.js";

/** A poll whose pagination has ended. */
export interface EndedPoll {
  api: ApiContext;
  pagination: Pagination;
  /** The position that the poll started from. */
  before: ApiPosition;
  start: Start;
  place: PollProgress;
  identities: Identity[];
  dedupeIndex: DedupeIndex;
  shape?: ReplyShape;
  validators?: Validators;
}

type Ending = Pick<BatchResult, "sourceState" | "missing" | "isUnfinished" | "hasMore"> & { position: ApiPosition };

/** The position and the source state after a poll, and why records may be missing. */
export function resultOf(poll: EndedPoll): BatchResult {
  const { api, pagination, before, start, place } = poll;
  const { window, sifted } = place;
  const shortfall = shortfallOf(place.walk, pagination, place);
  const firstWindow = before.window_end === undefined ? window.start : undefined;
  const range = rangeAfter(api, { start, metFloor: sifted.metFloor, firstWindow });
  const ending = shortfall ? incomplete(poll, shortfall) : complete(poll);
  const isPassed = ending.position.window_end === window.end;
  if (api.hasWindow && !isPassed && hasNewRecords(place)) ending.position.window_read = [window.start, window.end];
  return { skipped: sifted.skipped, added: sifted.added, movesOn: movesOn(api), range, ...ending };
}

/**
 * The cursor and the window do not advance, and the whole dedupe index is kept, so that the next poll stores no record
 * twice.
 */
function incomplete(poll: EndedPoll, shortfall: Problem): Ending {
  const { api, before, place } = poll;
  const { walk } = place;
  const next: PollProgress = {
    ...place,
    walk: { ...walk, requests: 0, end: undefined },
    sifted: { ...place.sifted, skipped: 0, added: undefined },
  };
  const goesOn = movesOn(api) && walk.end?.kind === "capped" && api.step?.from === undefined;
  const unfinished = goesOn ? api.seal.encrypt(JSON.stringify(next)) : undefined;
  return {
    position: {
      cursor: before.cursor,
      highest: before.highest,
      extents: place.sifted.extents,
      identities: movesOn(api) ? poll.identities : undefined,
      ...positionAfter(api, before, place.window, false),
      unfinished,
      shape: poll.shape,
    },
    sourceState: movesOn(api) ? remembered(poll.dedupeIndex, () => true) : null,
    isUnfinished: goesOn,
    missing: [
      goesOn ? { ...shortfall, hint: `The next run or poll goes on from there. ${shortfall.hint}` } : shortfall,
    ],
  };
}

function complete(poll: EndedPoll): Ending {
  const { api, before, place, identities } = poll;
  const { pages, records } = place.walk;
  // Cache validators are kept only for a one-page result: an unchanged first page says nothing of later pages.
  const isOnePage = pages === 1 && (records === 0 || isToldInBody(poll.pagination));
  const position: ApiPosition = {
    cursor: before.cursor,
    extents: place.sifted.extents,
    ...positionAfter(api, before, place.window, true),
    validators: isOnePage ? poll.validators : undefined,
    shape: poll.shape,
  };
  const hasMore = stepAfter(api, before, place.window) !== undefined;
  const ending = { position, missing: [], hasMore };
  if (!api.cursors && position.asked_until === undefined) return { ...ending, sourceState: null };
  // Older identities can go once every record that may come again has been indexed under the newest.
  const isAllIndexed = position.asked_until === undefined || !hasMore;
  position.identities = isAllIndexed ? identities.slice(0, 1) : identities;
  const keeps = api.cursors ? moveCursor(poll, position, hasMore) : isOfOpenWindow(position);
  const hasMoved = api.cursors ? position.cursor?.value !== poll.start.cursor?.leaf : !place.window.openAt;
  const isSame = !hasNewRecords(place) && !hasMoved && !before.unfinished && identities.length === 1;
  return { ...ending, sourceState: isSame ? undefined : remembered(poll.dedupeIndex, keeps) };
}

/** Whether a row stays in the dedupe index. */
type Keeps = Parameters<DedupeIndex["lines"]>[0];

/**
 * Sets the cursor in `position`. All windows of a series are asked from one cursor, since a later window may hold
 * records that were changed earlier.
 */
function moveCursor({ api, before, start, place }: EndedPoll, position: ApiPosition, hasMore: boolean): Keeps {
  const cursors = api.cursors!;
  const path = cursors.options.cursor_path;
  const read = (leaf: string | undefined): Cursor | undefined => (leaf === undefined ? undefined : cursors.read(leaf));
  const earlier = before.highest?.path === path ? read(before.highest.value) : undefined;
  const highest = laterOf(read(place.sifted.highest), earlier);
  const { cursor, floor } = advanced(start, highest, cursors);
  const isFrom = (mark: number, least: Cursor | undefined): boolean => !least || isAtOrAfter(mark, least);
  // A rebuild reads its windows in several legs.
  if (!hasMore && api.side?.end?.window === undefined) {
    if (cursor) position.cursor = { path, value: cursor.leaf, floor: floor!.leaf };
    return (mark) => isFrom(mark, floor);
  }
  position.highest = highest && { path, value: highest.leaf };
  if (position.asked_until !== undefined) return (mark) => isFrom(mark, start.floor);
  // A record of this window may be in the next as well, if the API includes both ends.
  return (mark, wasMet) => wasMet || isFrom(mark, floor);
}

/** With no cursor, a row's mark is the end of its window. */
function isOfOpenWindow({ window_end }: ApiPosition): Keeps {
  const passed = Date.parse(window_end!);
  return (mark) => mark > passed && mark < Infinity;
}

function hasNewRecords({ walk, sifted }: PollProgress): boolean {
  return walk.records + (sifted.added ?? 0) !== sifted.skipped;
}

function* remembered(dedupeIndex: DedupeIndex, keeps: Keeps): Generator<StoredApiStateLine> {
  for (const rows of dedupeIndex.lines(keeps)) yield { rows };
}
