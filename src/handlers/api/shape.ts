import { hash } from "node:crypto";
import { leadingLines, linesOf } from "../../formats/ascii.js";
import type { JsonTree } from "../../formats/json/tree.js";
import type { ApiSource } from "../../schema/api-source.js";
import { digest } from "../../schema/digest.js";
import { HarvesterError } from "../../schema/problem.js";
import { quote, quoteAll } from "../../schema/words.js";
import type { Envelope } from "./envelope.js";
import { type Page, treeOf } from "./page.js";
import { saysSuccess, tellsOfFailure } from "./reply-errors.js";
import { isEnvelopeKey, NAMES, plainName } from "./wording.js";

/** What the last reply with records looked like. Names are stored as digests, since keys may be data. */
export interface ReplyShape {
  /** A digest of the request. Another request may rightly give another shape. */
  request: string;
  /** Whether the reply was itself the one record. */
  isWhole: boolean;
  /** The records' own field names or, if they have none, the common ones such as `id` and `status`. */
  fields: string[];
  /** The keys around the records. */
  envelope: string[];
}

export interface ShapeRules {
  known?: ReplyShape;
  /** Whether the reply would take the place of stored records. */
  replaces: boolean;
  /** Whether those came as lists, where no shape was stored with them. */
  replacesList?: boolean;
}

export const SHAPE_HINT = 'If such replies are right, set "check_shape": false in the source.';

const RECORDS_SAMPLED = 20;
const NAMES_KEPT = 40;

export function knownShape(stored: ReplyShape | undefined, source: ApiSource): ReplyShape | undefined {
  return stored?.request === requestOf(source) ? stored : undefined;
}

export function shapeOf(reply: Envelope, page: Page, source: ApiSource): ReplyShape {
  const names = fieldNamesOf(page);
  const ownNames = names.filter((name) => !isCommon(name));
  const isWhole = isWholeRecord(reply, source);
  return {
    request: requestOf(source),
    isWhole,
    fields: digestsOf(ownNames.length > 0 ? ownNames : names),
    envelope: isWhole ? [] : digestsOf(reply.document?.keys(reply.top) ?? []),
  };
}

/** Fails a page whose records are likely an error or a note, by how unlike the earlier records they are. */
export function checkShape(reply: Envelope, page: Page, source: ApiSource, rules: ShapeRules): void {
  if (page.count > 1 && !rules.replaces) return;
  const names = fieldNamesOf(page);
  if (!isForeign(reply, names, page.count, source, rules)) return;
  const sample = quote(sampleOf(page, 1)[0] ?? "");
  const message =
    rules.known || rules.replacesList
      ? `the reply has another shape than before. It has ${quoteAll(names) || "no keys"}, and starts: ${sample}`
      : `the reply looks like an error or a note, not data: ${sample}`;
  throw new HarvesterError("API_REPLY_CHANGED", message, `Nothing is stored or replaced. ${SHAPE_HINT}`);
}

function isForeign(
  reply: Envelope,
  names: string[],
  count: number,
  source: ApiSource,
  { known, replaces, replacesList }: ShapeRules,
): boolean {
  const isWhole = isWholeRecord(reply, source);
  if (names.length === 0 && !isWhole) return false;
  const has = (name: RegExp): boolean => names.some((key) => name.test(plainName(key)));
  const isNote = count === 1 && names.every(isEnvelopeKey) && [NAMES.error, NAMES.message, /^(success|ok)$/].some(has);
  // The records of a list may be of many kinds. One of a new kind does harm only by replacing the others.
  if (known) return (isWhole || replaces || isNote) && !resembles(known, names);
  if (isWhole && replacesList) return true;
  if (isNote && replaces && !saysSuccess(reply)) return true;
  if (source.error_path !== undefined || source.records_path !== undefined) return false;
  return isWhole ? tellsOfFailure(reply) : isNote && has(NAMES.error);
}

export function wasInEnvelope({ envelope }: ReplyShape, key: string): boolean {
  return envelope.includes(digestOf(key));
}

function isWholeRecord(reply: Envelope, { records_path }: ApiSource): boolean {
  return records_path === undefined && reply.isOneObject;
}

/** One field of the records' own is enough. Errors have the common ones too, so most of those must be there. */
function resembles({ fields }: ReplyShape, names: string[]): boolean {
  const shared = names.filter((name) => fields.includes(digestOf(name)));
  return fields.length === 0 || shared.some((name) => !isCommon(name)) || shared.length > fields.length / 2;
}

function isCommon(name: string): boolean {
  return isEnvelopeKey(name) || /^(id|name)$/i.test(name);
}

function fieldNamesOf(page: Page): string[] {
  return [...new Set(sampleOf(page, RECORDS_SAMPLED).flatMap((line) => namesIn(treeOf(line))))];
}

/** A root such as `response` is the same for data and for errors, so the names below it count. */
function namesIn(record: JsonTree): string[] {
  if (!(record instanceof Map)) return [Array.isArray(record) ? "[]" : "a single value"];
  const [key = ""] = record.keys();
  const only = record.size === 1 ? record.get(key) : undefined;
  const isRoot = only instanceof Map && only.size > 0 && /^(\w+:)?(r|root|rsp|response|reply|\w+Response)$/i.test(key);
  return isRoot ? namesIn(only) : [...record.keys()];
}

function sampleOf({ blocks }: Page, count: number): string[] {
  const lines = blocks.find((block) => block.count > 0)?.lines;
  return lines ? linesOf(lines.subarray(0, leadingLines(lines, (n) => n <= count).end)) : [];
}

function digestsOf(names: string[]): string[] {
  return [...new Set(names.map(digestOf))].slice(0, NAMES_KEPT);
}

/** Keys with digits, such as dates and ids, change from reply to reply, so they all count as one name. */
function digestOf(name: string): string {
  return hash("sha256", /\d/.test(name) ? "#" : name, "base64url").slice(0, 8);
}

function requestOf({ url, query, body, format, records_path }: ApiSource): string {
  return digest([url, query, body, format, records_path]);
}
