import type { Doubts, LastWord } from "./more-pages.js";
import type { Notify } from "../../formats/read-context.js";
import type { Problem } from "../../lib/problem.js";
import { plural, quote } from "../../lib/words.js";
import type { Config } from "../../schema/config/config.js";
import type { ApiSource, Pagination } from "../../schema/sources/api.js";
import { isByNumber } from "./pagination.js";
import { maxRequestsOf, type PaginationState } from "./pagination-state.js";

interface RecordCounts {
  /** The records that came for the first time in this walk. */
  distinct: number;
  /** The records that came again with other values. */
  changed: number;
}

/** What a poll's records and replies have shown about its completeness. */
export interface Findings {
  sifted: RecordCounts;
  doubts?: Doubts;
  lastWord?: LastWord;
  /** The first reply that had errors beside its records, or had no records for an unclear reason. */
  flaw?: Problem;
  /** Whether a page had a record of the page before it. */
  overlaps?: boolean;
}

/** Why a poll whose pagination has ended may be incomplete. Undefined if there is no such sign. */
export function shortfallOf(walk: PaginationState, pagination: Pagination, findings: Findings): Problem | undefined {
  const { sifted, doubts, flaw } = findings;
  return (
    knownShortfall(walk, pagination, sifted) ??
    flaw ??
    missedFirstPage(walk, pagination, sifted, doubts) ??
    (walk.pages > 1 ? endedEarly(walk, pagination, findings) : onlyFirstPage(pagination, doubts))
  );
}

function onlyFirstPage(pagination: Pagination, { more }: Doubts = {}): Problem | undefined {
  if (!more) return undefined;
  return { code: "API_MORE_PAGES", message: `only one page was read, and ${more}`, hint: wayToNextPage(pagination) };
}

function wayToNextPage(pagination: Pagination): string {
  const drafting = "`harvester init URL` drafts it.";
  if (pagination.type === "none")
    return `Set source.pagination; ${drafting} To take one page only, set it to {"type": "none"}.`;
  if (pagination.type === "next-url")
    return `Correct source.pagination.next_path, since there is no link at ${quote(pagination.next_path)}; ${drafting}`;
  if (pagination.type === "cursor")
    return `Correct source.pagination.cursor_path, since there is no cursor at ${quote(pagination.cursor_path)}; ${drafting}`;
  return `Check source.pagination, which found no next page; ${drafting}`;
}

/**
 * Detects that pagination ended although the replies indicate more records, in a field that the config does not use.
 */
function endedEarly(
  walk: PaginationState,
  pagination: Pagination,
  { doubts, lastWord }: Findings,
): Problem | undefined {
  if (lastWord?.more) {
    const message = `the walk ended at page ${walk.pages}, where ${lastWord.more}`;
    const hint =
      "Check source.pagination against the API's manual. If the API ends so, set stop_on_empty or has_more_path.";
    return { code: "API_MORE_PAGES", message, hint };
  }
  // With `start`, earlier records may be left out on purpose. `has_more_path` outweighs a total that is only guessed at.
  if (!doubts?.total || "start" in pagination || pagination.has_more_path !== undefined) return undefined;
  const total = Math.min(doubts.total.count, lastWord?.total ?? Infinity);
  if (walk.records >= total) return undefined;
  return {
    code: "API_TOTAL_MISMATCH",
    message: `it got ${plural(walk.records, "record")} in ${plural(walk.pages, "page")}, and ${doubts.total.path} says ${total}`,
    hint: "Check source.pagination against the API's manual. If that is not their total, set pagination.ignore_total.",
  };
}

function knownShortfall(
  { end, total, records, pages }: PaginationState,
  pagination: Pagination,
  { distinct, changed }: RecordCounts,
): Problem | undefined {
  const got = total ? `${distinct} of ${total.first} records` : plural(distinct, "record");
  if (end?.kind === "capped") {
    const message = `it stopped at max_requests (${maxRequestsOf(pagination)}) with ${got}, and there ${total ? "are" : "may be"} more`;
    return { code: "API_REQUEST_CAP", message, hint: "Raise source.pagination.max_requests, or ask for larger pages." };
  }
  const matches = total && distinct >= total.first && distinct <= total.greatest;
  if (end?.kind === "stuck" && !matches) {
    const hint =
      "Check the parameter names in source.pagination. If this is how the API ends, set has_more_path, total_path or stop_on_empty.";
    return { code: "API_PAGINATION_STUCK", message: `it stopped with ${got}, since ${end.why}`, hint };
  }
  if (total && !matches) {
    const repeats = records > distinct ? `, and ${plural(records - distinct, "repeat")}` : "";
    const message = `it got ${distinct} of ${total.first} records${repeats}, in ${plural(pages, "page")}`;
    const hint = repeats
      ? "The order changed between pages. Have the API sort by a unique field."
      : "Check source.pagination against the API's manual. Records that are deleted during a run cause this too.";
    return { code: "API_TOTAL_MISMATCH", message, hint };
  }
  if (!total && changed > 0 && pages > 2 && isByNumber(pagination)) {
    const message = `${plural(changed, "record")} came again with other values, so the pages have shifted and may have passed over others`;
    return {
      code: "API_ORDER_CHANGED",
      message,
      hint: "Have the API sort by a field that never changes, and check that key is unique.",
    };
  }
  if (total || pagination.total_path === undefined || records === 0) return undefined;
  const message = `no reply has a count at ${quote(pagination.total_path)}, so its ${got} may not be all`;
  return { code: "API_TOTAL_NOT_FOUND", message, hint: "Correct source.pagination.total_path." };
}

/** Detects a missed page 0: `start` defaulted to 1, and the reply's totals show that exactly one page is missing. */
function missedFirstPage(
  walk: PaginationState,
  pagination: Pagination,
  { distinct }: RecordCounts,
  doubts: Doubts = {},
): Problem | undefined {
  if (pagination.type !== "page" || pagination.start !== undefined || walk.records === 0) return undefined;
  const { total, pages } = doubts;
  if (total?.count === distinct) return undefined;
  const filled = walk.pages - walk.emptyPages;
  const lacking = (total?.count ?? 0) - distinct;
  // If only one page was read, it may be the short last page, so its size is only a lower bound.
  const lacksPage = filled === 1 ? lacking >= distinct : lacking === walk.largestPage;
  const [got, stated] =
    pages?.count === filled + 1
      ? [plural(filled, "page"), pages]
      : [plural(distinct, "record"), lacksPage ? total : undefined];
  return (
    stated && {
      code: "API_FIRST_PAGE_MISSED",
      message: `it got ${got} from page 1 on, and ${stated.path} says ${stated.count}`,
      hint: `If ${stated.path} counts something else, set source.pagination.ignore_total. If not, set start to the number of the API's first page, which may be 0.`,
    }
  );
}

/** Reports, as notices, signs of missing records that are too uncertain to make the run partial. */
export function reportDoubts(walk: PaginationState, { source, key }: Config, findings: Findings, notify: Notify): void {
  const { pages, end, records } = walk;
  const { sifted, doubts, overlaps } = findings;
  const { pagination } = source as ApiSource;
  if (doubts?.unread && pages === 1) notify("API_PATH_NOT_FOUND", doubts.unread);
  const seemsComplete = pagination && pages > 1 && end?.kind === "done" && !endedEarly(walk, pagination, findings);
  if (seemsComplete && doubts?.total && doubts.total.count > sifted.distinct) {
    const advice = "If that is their total, set pagination.total_path, and check pagination.start";
    notify(
      "API_TOTAL_UNCHECKED",
      `${plural(sifted.distinct, "record")} came, and ${doubts.total.path} says ${doubts.total.count}. ${advice}.`,
    );
  }
  const hasRepeats = records > sifted.distinct + sifted.changed && isByNumber(pagination);
  if ((overlaps || hasRepeats) && !(key && pagination?.total_path)) {
    const meaning = "Unless they may be equal, the order changed during the walk, and others may be missing";
    notify(
      "API_PAGES_OVERLAP",
      `Records came on more than one page. ${meaning}. Set key and total_path to have that checked.`,
    );
  }
}
