import { saysSuccess, tellsOfFailure } from "./reply-errors.js";
import { shortDigest, statusesIn } from "./statuses.js";
import { isEnvelopeKey, NAMES, NOTHING, plainName, REFUSAL_NAME, saysWell, TROUBLE } from "./wording.js";
import type { Envelope } from "../session/envelope.js";
import { type JsonTree, stringifyTree } from "../../formats/json/tree.js";
import { digest } from "../../lib/digest.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import { type Page, treeOf } from "./page.js";

/** What the replies with records have looked like. Names and values are stored as digests, since they may be data. */
export interface ReplyShape {
  /** A digest of the request. Another request may rightly give another shape. */
  request: string;
  /** Whether the last reply was itself the one record. */
  isWhole: boolean;
  /**
   * The field names of each kind of record seen, the latest first. Generic names such as `status` are listed only for a
   * kind that has no others.
   */
  kinds: string[][];
  /** The generic field names that have held a value in list records, such as `error` in log entries. */
  common: string[];
  /** The keys around the records. */
  envelope: string[];
  /** The statuses beside the records. */
  statuses: string[];
}

export interface ShapeRules {
  known?: ReplyShape;
  /** Whether the reply would replace stored records. */
  replaces: boolean;
  /** Whether the stored records came as lists. Used when no shape was stored with them. */
  replacesList?: boolean;
  /** Whether the page before was the last, by its size or by the total. */
  followsLastPage?: boolean;
}

export const SHAPE_HINT = 'If such replies are right, set "check_shape": false in the source.';

const NAMES_KEPT = 40;
const KINDS_KEPT = 20;

export function knownShape(stored: ReplyShape | undefined, source: ApiSource): ReplyShape | undefined {
  return stored?.request === requestOf(source) && "kinds" in stored ? stored : undefined;
}

/** Returns the known shape, extended by a poll's first page with records. */
export function shapeWith(known: ReplyShape | undefined, reply: Envelope, page: Page, source: ApiSource): ReplyShape {
  const records = page.sample.map((line) => treeOf(line));
  const names = fieldNamesOf(records);
  const ownNames = names.filter((name) => !isCommon(name));
  const kind = digestsOf(ownNames.length > 0 ? ownNames : names);
  const otherKinds = (known?.kinds ?? []).filter((other) => other.join() !== kind.join());
  const isWhole = isWholeRecord(reply, source);
  const isFilled = (name: string): boolean =>
    records.some((record) => record instanceof Map && !NOTHING.test(stringifyTree(record.get(name) ?? "null")));
  return {
    request: requestOf(source),
    isWhole,
    kinds: [kind, ...otherKinds].slice(0, KINDS_KEPT),
    common: digestsOf(isWhole ? [] : names.filter(isCommon).filter(isFilled), known?.common),
    envelope: digestsOf(isWhole ? [] : (reply.document?.keys(reply.top) ?? []), known?.envelope),
    statuses: known?.statuses ?? [],
  };
}

/**
 * Throws if a page's records are likely an error or a status message, or would replace records of another shape.
 * Returns a description of the change if the reply is a single record of a new shape that may be stored.
 */
export function checkShape(reply: Envelope, page: Page, source: ApiSource, rules: ShapeRules): string | undefined {
  if (page.count > 1 && !rules.replaces) return undefined;
  const { known } = rules;
  const lines = page.sample;
  const [first = ""] = lines;
  const names = fieldNamesOf(lines.map((line) => treeOf(line)));
  const isWhole = isWholeRecord(reply, source);
  if ((names.length === 0 && !isWhole) || (known && resembles(known, names))) return undefined;

  const change = `the reply has another shape than before. It has ${quoteAll(names) || "no keys"}`;
  const found = { names, first, isWhole, isNote: page.count === 1 && isNote(names) };
  const isRefused = known ? isUnfitChange(reply, found, known, rules) : isUnfitStart(reply, found, source, rules);
  if (!isRefused) return known && isWhole ? change : undefined;
  const message =
    known || rules.replacesList
      ? `${change}, and starts: ${quote(first)}`
      : `the reply looks like an error or a note, not data: ${quote(first)}`;
  throw new HarvesterError("API_REPLY_CHANGED", message, `Nothing is stored or replaced. ${SHAPE_HINT}`);
}

/** What the shape checks need to know about a page's records. */
interface Found {
  names: string[];
  /** The first record, as JSON. */
  first: string;
  isWhole: boolean;
  isNote: boolean;
}

/** Whether to refuse records that resemble no known shape. */
function isUnfitChange(reply: Envelope, found: Found, known: ReplyShape, { replaces }: ShapeRules): boolean {
  const { names, first } = found;
  if (replaces) return true;
  if (!found.isWhole) {
    // The records of a list may be of many kinds, and those of a log may be nothing but errors.
    const isLogEntry = names.every((name) => known.common.includes(digestOf(name))) && !TROUBLE.test(first);
    return found.isNote && !isLogEntry;
  }
  if (!known.isWhole || names.every(isCommon)) return true;
  const statuses = statusesIn(reply);
  return (
    tellsOfFailure(reply) ||
    TROUBLE.test(first) ||
    hasName(names, REFUSAL_NAME) ||
    (statuses.length > 0 && !statuses.some(({ text }) => saysWell(text)))
  );
}

/** Whether to refuse records when there is no known shape to compare them to. */
function isUnfitStart(reply: Envelope, found: Found, source: ApiSource, rules: ShapeRules): boolean {
  if (found.isWhole && rules.replacesList) return true;
  if (found.isNote && rules.replaces && !saysSuccess(reply)) return true;
  if (source.error_path !== undefined || source.records_path !== undefined) return false;
  return found.isWhole ? tellsOfFailure(reply) : found.isNote && hasName(found.names, NAMES.error);
}

function isNote(names: string[]): boolean {
  const telling = [NAMES.error, NAMES.message, /^(success|ok)$/];
  return names.every(isEnvelopeKey) && telling.some((name) => hasName(names, name));
}

function hasName(names: string[], name: RegExp): boolean {
  return names.some((key) => name.test(plainName(key)));
}

export function wasInEnvelope({ envelope }: ReplyShape, key: string): boolean {
  return envelope.includes(digestOf(key));
}

function isWholeRecord(reply: Envelope, { records_path }: ApiSource): boolean {
  return records_path === undefined && reply.isOneObject;
}

/**
 * Whether field names match a known kind of record. One shared specific name is enough. Errors have generic names too,
 * so with only those, more than half of the kind's names must be present.
 */
function resembles({ kinds, isWhole }: ReplyShape, names: string[]): boolean {
  return kinds.some((fields) => {
    const shared = names.filter((name) => fields.includes(digestOf(name)));
    if (fields.length === 0 || shared.some((name) => !isCommon(name)) || shared.length > fields.length / 2) return true;
    // A status page may give its message only when something is wrong.
    const isStatusPage = isWhole && !["id", "name"].some((name) => fields.includes(digestOf(name)));
    return isStatusPage && shared.length === names.length && hasName(shared, NAMES.outcome);
  });
}

function isCommon(name: string): boolean {
  return isEnvelopeKey(name) || /^(id|name)$/i.test(name);
}

function fieldNamesOf(records: JsonTree[]): string[] {
  return [...new Set(records.flatMap(namesIn))];
}

/**
 * A record's field names. A wrapper such as `response` is the same for data and errors, so the names inside it are
 * used.
 */
function namesIn(record: JsonTree): string[] {
  if (!(record instanceof Map)) return [Array.isArray(record) ? "[]" : "a single value"];
  const [key = ""] = record.keys();
  const only = record.size === 1 ? record.get(key) : undefined;
  const isRoot = only instanceof Map && only.size > 0 && /^(\w+:)?(r|root|rsp|response|reply|\w+Response)$/i.test(key);
  return isRoot ? namesIn(only) : [...record.keys()];
}

function digestsOf(names: string[], earlier: string[] = []): string[] {
  return [...new Set([...names.map(digestOf), ...earlier])].slice(0, NAMES_KEPT);
}

/** Keys with digits, such as dates and ids, change from reply to reply, so they all count as one name. */
function digestOf(name: string): string {
  return shortDigest(/\d/.test(name) ? "#" : name);
}

function requestOf({ url, query, body, format, records_path }: ApiSource): string {
  return digest([url, query, body, format, records_path]);
}
