import { isToldInBody } from "../../clients/replies/pagination.js";
import type { ReplyShape } from "../../clients/replies/shape.js";
import { shortfallOf } from "../../clients/replies/verdict.js";
import type { Problem } from "../../lib/problem.js";
import type { Pagination } from "../../schema/sources/api.js";
import type { StoredApiStateLine } from "../../schema/stored/api.js";
import type { DedupeIndex } from "../dedupe-index.js";
import type { BatchResult } from "../stream-source.js";
import type { ApiContext } from "./api-context.js";
import type { Identity } from "./deduplicator.js";
import { isAtOrAfter } from "./incremental-filter.js";
import { advanced, type ApiPosition, type PollProgress, type Start } from "./position.js";
import { rangeAfter } from "./range.js";
import type { Validators } from "./unchanged.js";

/** A poll whose pagination has ended. */
export interface EndedPoll {
  api: ApiContext;
  pagination: Pagination;
  /** The position that the poll started from. */
  before: ApiPosition;
  start: Start;
  place: PollProgress;
  movesOn: boolean;
  identities: Identity[];
  dedupeIndex: DedupeIndex;
  shape?: ReplyShape;
  validators?: Validators;
}

type Ending = Pick<BatchResult, "position" | "sourceState" | "missing" | "isUnfinished">;

/** The position and the source state after a poll, and why records may be missing. */
export function resultOf(poll: EndedPoll): BatchResult {
  const { api, pagination, before, start, place, movesOn } = poll;
  const shortfall = shortfallOf(place.walk, pagination, place);
  const firstWindow = before.window_end === undefined ? place.window.start : undefined;
  const range = rangeAfter(api, { start, metFloor: place.sifted.metFloor, firstWindow });
  return {
    skipped: place.sifted.skipped,
    movesOn,
    range,
    ...(shortfall ? incomplete(poll, shortfall) : complete(poll)),
  };
}

/**
 * The cursor and the window do not advance, and the whole dedupe index is kept, so that the next poll stores no record
 * twice.
 */
function incomplete(poll: EndedPoll, shortfall: Problem): Ending {
  const { api, before, place, movesOn } = poll;
  const { walk } = place;
  const next: PollProgress = {
    ...place,
    walk: { ...walk, requests: 0, end: undefined },
    sifted: { ...place.sifted, skipped: 0 },
  };
  const unfinished = movesOn && walk.end?.kind === "capped" ? api.seal.encrypt(JSON.stringify(next)) : undefined;
  return {
    position: {
      cursor: before.cursor,
      extents: place.sifted.extents,
      identities: movesOn ? poll.identities : undefined,
      window_end: api.hasWindow ? place.window.start : before.window_end,
      unfinished,
      shape: poll.shape,
    } satisfies ApiPosition,
    sourceState: movesOn ? remembered(poll.dedupeIndex, () => true) : null,
    isUnfinished: unfinished !== undefined,
    missing: [
      unfinished ? { ...shortfall, hint: `The next run or poll goes on from there. ${shortfall.hint}` } : shortfall,
    ],
  };
}

function complete(poll: EndedPoll): Ending {
  const { before, place, start, identities } = poll;
  const { cursors, source, hasWindow } = poll.api;
  const { pages, records } = place.walk;
  // Cache validators are kept only for a one-page result: an unchanged first page says nothing of later pages.
  const isOnePage = pages === 1 && (records === 0 || isToldInBody(poll.pagination));
  const position: ApiPosition = {
    cursor: before.cursor,
    extents: place.sifted.extents,
    window_end: hasWindow ? place.window.end : before.window_end,
    validators: isOnePage ? poll.validators : undefined,
    shape: poll.shape,
  };
  if (!cursors) return { position, sourceState: null, missing: [] };
  const { highest, skipped } = place.sifted;
  const { cursor, floor } = advanced(start, highest === undefined ? undefined : cursors.read(highest), cursors);
  if (cursor) position.cursor = { path: source.incremental!.cursor_path, value: cursor.leaf, floor: floor!.leaf };
  // Older identities can go: this pass has indexed every record that may come again under the newest identity.
  position.identities = identities.slice(0, 1);
  const isSame =
    records === skipped && cursor?.leaf === start.cursor?.leaf && !before.unfinished && identities.length === 1;
  return {
    position,
    sourceState: isSame ? undefined : remembered(poll.dedupeIndex, (mark) => !floor || isAtOrAfter(mark, floor)),
    missing: [],
  };
}

function* remembered(dedupeIndex: DedupeIndex, keeps: (mark: number) => boolean): Generator<StoredApiStateLine> {
  for (const rows of dedupeIndex.lines(keeps)) yield { rows };
}
