import { scalarOf } from "../../formats/json/lookup.js";
import type { JsonTree } from "../../formats/json/tree.js";
import { EACH, formatPath, parsePath, pathKeys } from "../../lib/path.js";
import { codeOf } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { Envelope } from "../session/envelope.js";
import { countAt, isMoreFlag, isYes, type Signs, signsIn } from "./signs.js";

/** Signs in the first reply that there are more pages, in fields that the pagination config does not use. */
export interface Doubts {
  /** Why the reply looks like the first of several pages. */
  more?: string;
  /** A notice for when the reply points to a next page but lacks `has_more_path`, which counts as "no more". */
  unread?: string;
  total?: Count;
  pages?: Count;
}

interface Count {
  path: string;
  count: number;
}

/** How deep in a reply its list, or a flag for more, is looked for. */
const DEPTH = 5;

export function doubtsAbout(reply: Envelope, count: number, { pagination, records_path }: ApiSource): Doubts {
  if (pagination?.type === "none" || pagination?.total_path) return {};
  const signs = signsIn(reply, records_path, count);
  const doubts: Doubts = pagination?.ignore_total
    ? {}
    : { total: countIn(reply, signs.total), pages: countIn(reply, signs.pageCount) };
  const { total } = doubts;
  const flag = pagination?.has_more_path;
  if (flag !== undefined && reply.get(flag) !== undefined) return doubts;

  // An empty page may name a next one for the sake of later polls.
  const mayHaveNext = count > 0 || (!pagination && total === undefined);
  const stated = statedMore(reply, signs, count, total);
  const bareCursor = !pagination && !total && count > 0 ? bareCursorIn(signs) : undefined;
  const next = mayHaveNext ? (pointerToNext(signs) ?? bareCursor) : undefined;
  if (stated) return { ...doubts, more: stated };
  if (next && flag === undefined) return { ...doubts, more: `${next} speaks of a next page` };
  if (next) {
    const unread = `Only one page was read, since the reply has no ${quote(flag!)}. Yet ${next} speaks of a next one: check pagination.has_more_path.`;
    return { ...doubts, unread };
  }
  const isStoredWhole = records_path === undefined && !pagination && reply.isOneObject;
  return isStoredWhole ? { ...doubts, more: moreInRecord(reply) } : doubts;
}

/** A record with two values for one key is stored as it is, and cannot be searched. */
function moreInRecord(reply: Envelope): string | undefined {
  try {
    return moreInWholeValue(reply, undefined);
  } catch (error) {
    if (codeOf(error) === "JSON_INVALID") return undefined;
    throw error;
  }
}

/** What the last page says about records that were not received. */
export interface LastWord {
  more?: string;
  total?: number;
}

export function lastWordOf(reply: Envelope, count: number, { pagination, records_path }: ApiSource): LastWord {
  if (!pagination || pagination.type === "none" || pagination.total_path || pagination.has_more_path) return {};
  const signs = signsIn(reply, records_path, count);
  if (count === 0 && pagination.stop_on_empty) return {};
  const hasMore = signs.hasMore !== undefined && isYes(reply.get(signs.hasMore));
  return {
    more: hasMore ? `${signs.hasMore} is true` : undefined,
    // Some APIs give 0 as the total of a page past the end.
    total: count > 0 ? countIn(reply, signs.total)?.count : undefined,
  };
}

/**
 * For a value that is stored whole, as a record or an `enrich` detail: why a list in it looks like the first of several
 * pages.
 */
export function moreInWholeValue(reply: Envelope, path: string | undefined): string | undefined {
  const value = path === undefined ? reply.whole() : reply.get(path);
  // A scalar, or the first element of a list, is complete on the first page.
  if (value === undefined || typeof value === "string" || parsePath(path ?? "").includes(EACH)) return undefined;
  const above = path === undefined ? [] : pathKeys(path);
  const members = [...membersOf(value, above)];
  const flag = members.find(([keys, member]) => isMoreFlag(keys.at(-1) ?? "") && scalarOf(member) === "true");
  if (flag) return `${formatPath(flag[0])} is true`;

  const [listKeys, list] = members.find(([keys, member]) => isPageOf(reply, keys, member, above)) ?? [[], undefined];
  const count = Array.isArray(list) ? list.length + reply.document!.omittedAt(listKeys) : 0;
  const signs = signsIn(reply, listKeys.length > 0 ? formatPath(listKeys) : undefined, count);
  // Outside a paged list, `total`, `count` and `pages` may be data: a price, a stock level, a book's length.
  const isPaged = list === value || signs.page !== undefined || signs.offset !== undefined;
  const isPlain = (sign?: string): boolean => !isPaged && /^(total|count|pages)$/i.test(sign ?? "");
  const total = list && !isPlain(signs.total) ? countIn(reply, signs.total) : undefined;
  const bareCursor = count > 0 && !total ? bareCursorIn(signs) : undefined;
  const next =
    pointerToNext({ ...signs, morePages: isPlain(signs.morePages) ? undefined : signs.morePages }) ?? bareCursor;
  return statedMore(reply, signs, count, total) ?? (next && `${next} speaks of a next page`);
}

/**
 * Whether a list may be a page. One inside an object with its own id, such as an order's lines, is part of that object.
 */
function isPageOf(reply: Envelope, keys: string[], value: JsonTree, kept: string[]): boolean {
  if (!Array.isArray(value)) return false;
  if (keys.length === kept.length) return true;
  const parents = keys.map((_, length) => keys.slice(0, length));
  const hasId = (parent: string[]): boolean =>
    reply.document!.keys(parent).some((key) => /^@?(id|uuid|guid|slug|name|title)$/i.test(key));
  return value[0] instanceof Map && !/links?$/i.test(keys.at(-1)!) && !parents.some(hasId);
}

function* membersOf(value: JsonTree, keys: string[], depth = 0): Generator<[string[], JsonTree]> {
  yield [keys, value];
  if (!(value instanceof Map) || depth === DEPTH) return;
  for (const [key, member] of value) yield* membersOf(member, [...keys, key], depth + 1);
}

function statedMore(reply: Envelope, signs: Signs, count: number, total?: Count): string | undefined {
  if (total && total.count > count) return `it has ${count} of ${total.count} records, by ${total.path}`;
  if (signs.hasMore && isYes(reply.get(signs.hasMore))) return `${signs.hasMore} is true`;
  return signs.notLast && `${signs.notLast} is false`;
}

/**
 * Names the link or cursor to a next page. A has-more flag overrides it, since many APIs give a cursor on their last
 * page too.
 */
function pointerToNext(signs: Signs): string | undefined {
  if (signs.hasMore) return undefined;
  if (signs.linkHeader) return "its Link header";
  const cursor = /next|offset|continu|resum/i.test(signs.cursor ?? "") ? signs.cursor : undefined;
  return signs.nextUrl ?? cursor ?? signs.morePages ?? signs.otherNext;
}

/** A cursor field without "next" in its name. It counts only if the reply has no has-more flag and no total. */
function bareCursorIn({ cursor, hasMore }: Signs): string | undefined {
  return !hasMore && /(cursor|scroll_?id)$/i.test(cursor ?? "") ? cursor : undefined;
}

function countIn(reply: Envelope, path: string | undefined): Count | undefined {
  return path === undefined ? undefined : { path, count: countAt(reply, path)! };
}
