/** An API pipeline's position, in a commit's `advance.position`. */
export interface StoredApiPosition {
  cursor?: { path: string; value: string; floor: string };
  extents?: StoredExtents;
  identities?: { number: number; key: string[]; fields: string[]; explode?: string[] }[];
  window_end?: string;
  asked_until?: string;
  open_starts?: string[];
  window_read?: [start: string, end: string];
  highest?: { path: string; value: string };
  /** A `StoredApiResumeToken`, encrypted. */
  unfinished?: string;
  validators?: { request: string; etag?: string; last_modified?: string; is_settled: boolean; content: string };
  shape?: StoredReplyShape;
}

/**
 * The lowest and the highest cursor of a poll's new records. By these a rebuild leaves a removed file out. Those `ahead`
 * of the clock are kept apart, since one far in the future would stretch the range over all later files.
 */
export type StoredExtents = Partial<Record<"usual" | "ahead", [lowest: string, highest: string]>>;

/** Where a poll goes on. It is stored as encrypted JSON, in `resume.bookmark` or in the position's `unfinished`. */
export interface StoredApiResumeToken {
  number: number;
  walk: {
    token: string | undefined;
    pages: number;
    requests: number;
    records: number;
    largestPage: number;
    endsShort: boolean;
    looksLast?: boolean;
    emptyPages: number;
    exportId?: string;
    total?: { first: number; greatest: number };
    end?: { kind: "done" | "capped" } | { kind: "stuck"; why: string };
  };
  window: { start: string; end: string; openAt?: string };
  startedAt?: number;
  shape?: StoredReplyShape;
  sifted: {
    skipped: number;
    added?: number;
    distinct: number;
    changed: number;
    highest?: string;
    metFloor?: true;
    extents?: StoredExtents;
    found: string[];
  };
  doubts?: { more?: string; unread?: string; total?: StoredCount; pages?: StoredCount };
  lastWord?: { more?: string; total?: number };
  flaw?: { code: string; message: string; hint: string; source?: string };
  overlaps?: boolean;
}

/** One line of an API pipeline's source state, or of a state delta. */
export interface StoredApiStateLine {
  rows: string;
  pages?: string[];
}

/**
 * One line of the source state under `for_each`. `item` is a digest of the item's key. Its first line has its position,
 * with no window if that is the pipeline's, and any further lines have its dedupe index.
 */
export interface StoredApiItemLine {
  item: string;
  position?: StoredApiPosition;
  rows?: string;
}

/** One line of a state delta under `for_each`. It is stored as encrypted JSON, in `sealed`. */
export interface StoredApiItemDelta extends StoredApiItemLine {
  isDone: boolean;
  hasMore: boolean;
}

/** The resume token under `for_each`, which is stored as encrypted JSON. */
export interface StoredApiItemsToken {
  skipped: number;
  added?: number;
  /** In a rebuild: the records of items that the live stream has never read. */
  ofNewItems: number;
  coverage: StoredApiCoverage;
}

/** What the items that a batch has read so far add to the pipeline's position and range. */
export interface StoredApiCoverage extends Pick<StoredApiPosition, "cursor" | "extents" | "window_read"> {
  is_included?: true;
}

interface StoredReplyShape {
  request: string;
  isWhole: boolean;
  kinds: string[][];
  common: string[];
  envelope: string[];
  statuses: string[];
}

interface StoredCount {
  path: string;
  count: number;
}
