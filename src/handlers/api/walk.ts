import { DEFAULT_MAX_REQUESTS, type Pagination } from "../../schema/api-source.js";
import type { Problem } from "../../schema/problem.js";
import { plural, quote } from "../../schema/words.js";
import { firstToken, isByNumber, nextPage, type PageFacts, type PageToken } from "./pagination.js";
import type { Sifted } from "./sifter.js";
import { countAt } from "./signs.js";

// How a walk through the pages goes on, and whether it got everything. All of it is pure.

export interface Walk {
  /** The page to ask for next. */
  token: PageToken;
  pages: number;
  /** The pages of this run or poll, which `max_requests` limits. */
  requests: number;
  records: number;
  largestPage: number;
  /** Whether the last page was smaller than one before it. */
  endsShort: boolean;
  /** Whether the last page had less than `limit`, or said that it has no next. That alone is no proof. */
  looksLast?: boolean;
  emptyPages: number;
  /** The first and the greatest total that a page stated. Records may be added during a walk. */
  total?: { first: number; greatest: number };
  end?: { kind: "done" | "capped" } | { kind: "stuck"; why: string };
}

const MAX_EMPTY_PAGES = 1000;

export function newWalk(pagination: Pagination): Walk {
  return {
    token: firstToken(pagination),
    pages: 0,
    requests: 0,
    records: 0,
    largestPage: 0,
    endsShort: false,
    emptyPages: 0,
  };
}

export function afterPage(
  walk: Walk,
  pagination: Pagination,
  page: PageFacts,
  wasAsked: (token: string) => boolean,
): Walk {
  const { count } = page;
  const stated = pagination.total_path === undefined ? undefined : countAt(page.reply, pagination.total_path);
  const now: Walk = {
    token: walk.token,
    pages: walk.pages + 1,
    requests: walk.requests + 1,
    records: walk.records + count,
    largestPage: Math.max(walk.largestPage, count),
    endsShort: count < walk.largestPage,
    looksLast: ("limit" in pagination && count < pagination.limit!) || page.reply.get("next") === "null",
    emptyPages: count === 0 ? walk.emptyPages + 1 : 0,
    total:
      stated === undefined
        ? walk.total
        : { first: walk.total?.first ?? stated, greatest: Math.max(walk.total?.greatest ?? 0, stated) },
  };
  const step = nextPage(pagination, walk.token, page);
  if (step.kind !== "next") return { ...now, end: step };
  const isAtCap = now.requests >= maxRequestsOf(pagination);
  // The total alone ends nothing, since some APIs understate it, or give the page's size under that name.
  if (isByNumber(pagination) && now.records === now.total?.greatest && (now.endsShort || isAtCap))
    return { ...now, end: { kind: "done" } };
  if (wasAsked(step.token)) {
    // All that is left is the record that the page was to start after.
    if (pagination.type === "keyset" && (now.endsShort || count === 1)) return { ...now, end: { kind: "done" } };
    return { ...now, end: { kind: "stuck", why: `page ${now.pages} leads to a page that was read already` } };
  }
  if (now.emptyPages >= MAX_EMPTY_PAGES)
    return { ...now, end: { kind: "stuck", why: `${MAX_EMPTY_PAGES} pages in a row are empty` } };
  return { ...now, token: step.token, end: isAtCap ? { kind: "capped" } : undefined };
}

/** The server has sent an earlier page again. Some do that for any page past their last. */
export function afterRepeat(walk: Walk, { type }: Pagination): Walk {
  const isLastRecord = type === "keyset" && walk.largestPage === 1;
  const isPastEnd = isLastRecord || (walk.endsShort && (type === "page" || type === "offset" || type === "keyset"));
  return {
    ...walk,
    end: isPastEnd ? { kind: "done" } : { kind: "stuck", why: `page ${walk.pages + 1} repeats an earlier page` },
  };
}

/** Whether an error status for the next page only says that there is none. */
export function isPastLastPage(walk: Walk, pagination: Pagination, status: number | undefined): boolean {
  if (!isByNumber(pagination) || walk.pages === 0) return false;
  return walk.total
    ? walk.records === walk.total.greatest && [400, 404, 416].includes(status!)
    : (walk.endsShort || walk.looksLast === true) && status === 404;
}

/** Why a walk that has ended is not known to be complete. */
export function shortfallOf(
  { end, total, records, pages }: Walk,
  pagination: Pagination,
  { distinct, changed }: Pick<Sifted, "distinct" | "changed">,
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

function maxRequestsOf(pagination: Pagination): number {
  return pagination.type === "none" ? 1 : (pagination.max_requests ?? DEFAULT_MAX_REQUESTS);
}
