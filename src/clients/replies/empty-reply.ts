import { type Redact, saysSuccess } from "./reply-errors.js";
import { changedStatuses, type Status, statusesIn, statusesInPlaceOfData } from "./statuses.js";
import { NAMES, NO_ERROR, NOTHING, plainName, saysNone, SUCCESS, TROUBLE } from "./wording.js";
import type { Envelope } from "../session/envelope.js";
import { type JsonTree, textOf } from "../../formats/json/tree.js";
import { formatPath } from "../../lib/path.js";
import type { Problem } from "../../lib/problem.js";
import { matchesAny, quote, quoteAll } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { Page } from "./page.js";
import { SHAPE_HINT, type ShapeRules, wasInEnvelope } from "./shape.js";

/** A string in a reply, as JSON, with the key that it stands under. */
interface Said {
  key: string;
  text: string;
}

/**
 * Returns a problem if an empty reply may be a disguised failure. Such a reply must not advance the position or replace
 * stored records.
 */
export function doubtAboutEmpty(
  reply: Envelope,
  page: Page,
  source: ApiSource,
  rules: ShapeRules,
  redact: Redact,
): Problem | undefined {
  if (!reply.text) return undefined;
  const cause = causeOfDoubt(reply, page, source, rules, redact);
  if (cause === undefined) return undefined;
  return {
    code: "API_REPLY_UNCLEAR",
    message: `the reply has no records, and ${cause}`,
    hint: `No cursor or window has moved, so the next run or poll asks again. ${SHAPE_HINT}`,
  };
}

function causeOfDoubt(
  reply: Envelope,
  { lacksList }: Page,
  source: ApiSource,
  rules: ShapeRules,
  redact: Redact,
): string | undefined {
  const { known, replaces } = rules;
  const says = ({ text }: Said): string => `says ${quote(redact(textOf(text)))}`;
  const strings = stringsOf(reply, lacksList);
  const messages = strings.filter(
    ({ key }) => key === "" || NAMES.message.test(plainName(key)) || /^#?text$/i.test(key),
  );
  const trouble = (lacksList ? strings : messages).find(({ text }) => TROUBLE.test(text));
  if (trouble) return says(trouble);
  if (strings.some(({ text }) => saysNone(text))) return undefined;
  const statuses = statusesIn(reply, source.records_path);
  const unusual = unusualStatuses(reply, statuses, source, rules);
  if (unusual.length > 0) {
    const values = unusual.map(({ path, text }) => `${quote(path)} is ${quote(redact(textOf(text)))}`).join(", ");
    return known ? `${values}, unlike in replies with records` : values;
  }

  const message = messages.find(({ text }) => !matchesAny(text, [NOTHING, NO_ERROR, SUCCESS]));
  // The XML reader treats a root element that holds only text as an empty list, but that text is a message.
  if (message?.key === "") return says(message);
  if (replaces && known?.isWhole && !reply.document?.isObject) return "is a list, where it was one record";
  if (!lacksList) return undefined;
  const isWell = saysSuccess(reply);
  if (message && !isWell) return says(message);
  const [root] = reply.top;
  const [expectedRoot] = source.records_path === undefined ? [root] : reply.stepsOf(source.records_path);
  if (root && root !== expectedRoot && !isWell) return `its root element is ${quote(root)}`;
  const isStatus = (key: string): boolean => statuses.some(({ path }) => path === formatPath([...reply.top, key]));
  const newKeys = known ? filledKeysOf(reply).filter((key) => !wasInEnvelope(known, key) && !isStatus(key)) : [];
  return newKeys.length > 0 ? `has ${quoteAll(newKeys)}, which replies with records had not` : undefined;
}

function unusualStatuses(reply: Envelope, statuses: Status[], source: ApiSource, rules: ShapeRules): Status[] {
  if (rules.followsLastPage) return [];
  if (rules.known) return changedStatuses(rules.known.statuses, statuses);
  return source.error_path === undefined ? statusesInPlaceOfData(reply, source.records_path) : [];
}

/** Text that stands under no key, or right under XML's root, has the key "". */
function stringsOf(reply: Envelope, lacksList: boolean): Said[] {
  const { document, text, top } = reply;
  if (document) return stringsIn((top.length > 0 ? reply.get(formatPath(top)) : reply.whole()) ?? "null", "");
  return lacksList ? [{ key: "", text: JSON.stringify(text!.head.bytes.toString().trim()) }] : [];
}

function stringsIn(value: JsonTree, key: string): Said[] {
  if (typeof value === "string") return value.startsWith('"') ? [{ key, text: value }] : [];
  if (Array.isArray(value)) return value.flatMap((item) => stringsIn(item, key));
  return [...value].flatMap(([name, member]) => stringsIn(member, name === "#text" ? key : name));
}

function filledKeysOf(reply: Envelope): string[] {
  const { document, top } = reply;
  return (document?.keys(top) ?? []).filter((key) => {
    const value = document!.get([...top, key])!;
    return typeof value === "string" ? !NOTHING.test(value) : [...value.values()].length > 0;
  });
}
