import { hash } from "node:crypto";
import { stringifyTree } from "../../formats/json/tree.js";
import { formatPath } from "../../lib/path.js";
import type { Envelope } from "../session/envelope.js";
import {
  DATA_NAME,
  isEnvelopeKey,
  MESSAGE_NAME,
  NOTHING,
  plainName,
  saysNone,
  saysWell,
  STATUS_NAME,
  TROUBLE,
} from "./wording.js";

// Every API has its own codes and words for a failure. So an empty reply's statuses are compared with those of earlier
// replies that had records.

/** A status, code or message of a reply. */
export interface Status {
  path: string;
  /** As JSON. */
  text: string;
  isMessage: boolean;
}

/** A status field with more distinct values than this is taken to describe the records, and not the call's outcome. */
const VALUES_KEPT = 5;
const STATUSES_KEPT = 20;
/** An object with more keys is data. */
const MAX_WRAPPER_KEYS = 30;
const EMPTY = /^(null|\[\]|\{\})$/;

/** The statuses at a reply's top level and one object below it, excluding any inside the records. */
export function statusesIn(reply: Envelope, recordsPath?: string): Status[] {
  const { document, top } = reply;
  if (!document) return [];
  const records = recordsPath === undefined ? undefined : formatPath(reply.stepsOf(recordsPath));
  const members = (above: string[]): string[][] =>
    document
      .keys(above)
      .map((key) => [...above, key])
      .filter((keys) => formatPath(keys) !== records);
  const outer = members(top);
  const inner = outer.slice(0, MAX_WRAPPER_KEYS).map(members);
  return [...outer, ...inner.filter(({ length }) => length <= MAX_WRAPPER_KEYS).flat()].flatMap((keys) => {
    const name = plainName(keys.at(-1)!);
    const isMessage = MESSAGE_NAME.test(name);
    const path = formatPath(keys);
    if ((!isMessage && !STATUS_NAME.test(name)) || records?.startsWith(`${path}.`)) return [];
    const text = reply.get(path);
    return typeof text === "string" && !/^(null|"")$/.test(text) ? [{ path, text, isMessage }] : [];
  });
}

/** Adds a reply's statuses to the known ones. Each is kept as two digests, of its path and of its value. */
export function withStatuses(known: string[], statuses: Status[]): string[] {
  const all = [...known];
  for (const status of statuses.slice(0, STATUSES_KEPT)) {
    if (!isUsual(all, status)) all.push(entryOf(status));
  }
  return all.slice(0, STATUSES_KEPT * (VALUES_KEPT + 1));
}

/** The statuses that replies with records never had, and that do not indicate success. */
export function changedStatuses(known: string[], statuses: Status[]): Status[] {
  const isWell = statuses.some(({ text, isMessage }) => !isMessage && saysWell(text));
  return statuses.filter((status) => {
    if (isUsual(known, status) || saysWell(status.text)) return false;
    const isNew = valuesOf(known, status).length === 0;
    return !isNew || !(NOTHING.test(status.text) || (status.isMessage && isWell));
  });
}

/**
 * For a reply with no earlier one to compare it to. If it has only an empty data field and statuses, returns the
 * statuses, unless they mean success or "no records". A message alone counts only if it matches `TROUBLE`.
 */
export function statusesInPlaceOfData(reply: Envelope, dataPath?: string): Status[] {
  const { document, top } = reply;
  if (!document?.isObject) return [];
  const isStatusKey = (key: string): boolean =>
    isEnvelopeKey(key) || STATUS_NAME.test(plainName(key)) || MESSAGE_NAME.test(plainName(key));
  const textAt = (key: string): string => stringifyTree(reply.get(formatPath([...top, key])) ?? "null");
  const keys = document.keys(top);
  const dataKey = dataPath === undefined ? undefined : reply.stepsOf(dataPath)[top.length];
  const isDataKey = (key: string): boolean => key === dataKey || DATA_NAME.test(plainName(key));
  if (!keys.every((key) => key === dataKey || (isStatusKey(key) && !isDataKey(key)) || NOTHING.test(textAt(key))))
    return [];
  if (dataPath === undefined && !keys.some((key) => isDataKey(key) && EMPTY.test(textAt(key)))) return [];

  const statuses = statusesIn(reply, dataPath);
  if (statuses.some(({ text }) => TROUBLE.test(text))) return statuses;
  if (statuses.some(({ text }) => saysWell(text) || saysNone(text))) return [];
  return statuses.some(({ text, isMessage }) => !isMessage && !/^"?(0+|1)"?$/.test(text)) ? statuses : [];
}

function isUsual(known: string[], status: Status): boolean {
  const values = valuesOf(known, status);
  return values.length > VALUES_KEPT || values.includes(entryOf(status));
}

function valuesOf(known: string[], { path }: Status): string[] {
  const prefix = shortDigest(path);
  return known.filter((entry) => entry.startsWith(prefix));
}

/** Digits in messages are masked, so that "Found 2 orders" and "Found 0 orders" count as one value. */
function entryOf({ path, text, isMessage }: Status): string {
  return shortDigest(path) + shortDigest(isMessage ? text.replace(/\d+/g, "#") : text);
}

export function shortDigest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 8);
}
