import { headOf } from "../../formats/content.js";
import { JsonDocument } from "../../formats/json/lookup.js";
import { wrappedListIndex } from "../../formats/json/wrapped-list.js";
import type { Outline } from "../../formats/outline.js";
import { LIMITS } from "../../lib/limits.js";

// Tells a document's envelope, which is about the delivery, from its data. Whatever is not known here counts as data:
// a draft that keeps too much can be narrowed later, and one that keeps too little loses data for good.

/** A name matches if it has one of the `core` words, and no word that is in neither list. */
interface Vocabulary {
  core: string[];
  others: string[];
}

const vocabulary = (core: string, others = ""): Vocabulary => ({ core: core.split(" "), others: others.split(" ") });

/** Such as `total_count` and `startAt`, with a whole number. */
const COUNTERS = vocabulary(
  "total count page pages size limit offset skip top start from to per max results matched returned found hits elements length next prev previous",
  "at index number num no nb of current first last filtered item items record records result row rows entries features position available",
);
/** Such as `has_more` and `isLast`, with true or false. */
const FLAGS = vocabulary(
  "ok success successful succeeded done more next previous prev first last empty truncated incomplete exceeded timed cached error errors status result",
  "is has page pages results items records available transfer limit out",
);
/** Such as `next_cursor` and `_links`, with any value but a list of records. */
const PAGING = vocabulary(
  "next prev previous cursor cursors paging pagination pager pageable page link links href self continuation marker scroll bookmark resumption after before",
  "url uri token key id info first last current start end records results",
);
/** Such as `request_id` and `generated_at`, with a plain value. */
const DELIVERY = vocabulary(
  "request trace correlation took elapsed execution processing generated generator exported published retrieved api version etag kind url uri " +
    "copyright license licence attribution disclaimer terms help documentation expand sort query jsonrpc schema score",
  "id at on by time date timestamp ms max order",
);
/** Such as `status` and `error_code`, with no value or one that tells of success. */
const OUTCOME = vocabulary(
  "status stat code message messages msg result error errors warning warnings",
  "response http",
);
/** Names that count as envelope only if all their members do. `meta`, for one, may hold data such as a unit. */
const WRAPPERS = vocabulary(
  "meta metadata info header head summary stats status total request",
  "response result search",
);

const COUNT = /^-?\d{1,9}$/;
const SUCCESS = /^(ok|success|successful|succeeded|request_succeeded|0+|2\d\d)$/i;
const ALWAYS =
  /^(@?xmlns(:.*)?|@xsi:.*|@xml:.*|@.*:encodingStyle|@?odata\..*|@context|jsonapi|_shards|facets|errors|warnings)$/;
const LINK_KEY = /^@?(rel|relation|href|url|uri|type|title|method|hreflang|templated)$/i;

/** The members that are envelope only under a certain parent. */
const BY_PARENT: [parent: RegExp, member: RegExp][] = [
  [/^Envelope$/, /^Header$/],
  // ISO 20022 statements, reports and notifications.
  [/^BkToCstmr/, /^GrpHdr$/],
  [/^(feed|meta|metadata|info)$/i, /^(title|subtitle|description|updated|tags?|links)$/],
  [/^total$/, /^(value|relation)$/],
];

export function localName({ name }: Outline): string {
  return name.replace(/^(@?)[^:]*:/, "$1");
}

/** The children of `parent` that hold data. */
export function dataIn(parent: Outline): Outline[] {
  const records = recordsOfStandard(parent);
  return records ?? [...parent.children.values()].filter((child) => !isEnvelope(child, parent));
}

/** For JSON such as `[{"page": 1, "total": 12}, [records]]`: the path to the records, and the elements beside them. */
export async function wrappedRecords(
  chunks: AsyncIterable<Buffer>,
): Promise<{ path: string[]; envelope: string[] } | undefined> {
  const { bytes, complete } = await headOf(chunks, LIMITS.recordBytes);
  const document = complete ? JsonDocument.of(bytes) : undefined;
  const index = document && wrappedListIndex(document);
  if (index === undefined) return undefined;
  const elements = document!.elementMarks(Infinity).map((_, position) => `[${position}]`);
  return { path: [elements[index]!], envelope: elements.filter((_, position) => position !== index) };
}

/** In these standards, what stands beside the list describes the collection and not its members. */
function recordsOfStandard(parent: Outline): Outline[] | undefined {
  const children = [...parent.children.values()];
  const named = (name: string): Outline | undefined => children.find((child) => localName(child) === name);
  const name = localName(parent);
  const isAtomOrFhir = name === "feed" || name === "Bundle" || named("resourceType")?.value === "Bundle";
  const entries = isAtomOrFhir ? named("entry") : undefined;
  const items = name === "channel" || name === "RDF" ? named("item") : undefined;
  const list = entries ?? items;
  if (list) return [list];

  const features = named("type")?.value === "FeatureCollection" ? named("features") : undefined;
  if (!features) return undefined;
  // Coordinates in a non-default reference system are meaningless without `crs`, so `crs` then counts as data.
  const crs = named("crs");
  const system = crs?.children.get("properties")?.children.get("name")?.value;
  return crs && crs.children.size > 0 && !/(CRS84|\b4326)$/.test(system ?? "") ? [crs, features] : [features];
}

function isEnvelope(member: Outline, parent: Outline): boolean {
  const { value, children, isList } = member;
  const name = localName(member);
  if (ALWAYS.test(member.name)) return true;
  if (BY_PARENT.some(([above, own]) => above.test(localName(parent)) && own.test(name))) return true;
  if (/^(fields|columns)$/i.test(name) && isList) return describesNamedFields(member, parent);

  const words = wordsOf(name);
  if (children.size > 0) {
    if (/^_?links?$/i.test(name) && isList) return [...children.keys()].every((key) => LINK_KEY.test(key));
    if (isList) return false;
    if (matches(words, PAGING) && !holdsRecords(member)) return true;
    return matches(words, WRAPPERS) && dataIn(member).length === 0;
  }
  if (matches(words, OUTCOME) && !member.hasArrays && SUCCESS.test(value ?? "ok")) return true;
  if (isList) return /^_?links$/i.test(name) && value === undefined;
  if (name === "object") return value === "list";
  if (value === undefined && matches(words, WRAPPERS)) return true;
  if (matches(words, COUNTERS) && COUNT.test(value ?? "0")) return true;
  if (matches(words, FLAGS) && /^(true|false)$/.test(value ?? "")) return true;
  return matches(words, PAGING) || matches(words, DELIVERY);
}

/** Whether a list of columns is redundant, because the records have named fields. Rows that are bare arrays need it. */
function describesNamedFields(columns: Outline, parent: Outline): boolean {
  const lists = [...parent.children.values()].filter((child) => child !== columns && child.isList);
  const isDescriptive = [...columns.children.keys()].every((key) => /^(id|name|type|alias|length|info)$/i.test(key));
  return isDescriptive && lists.length > 0 && !lists.some(({ hasArrays }) => hasArrays);
}

/** Whether a member with a paging name holds records: an element named `page` may be the page of records itself. */
function holdsRecords(outline: Outline): boolean {
  return dataIn(outline).some((child) => child.children.size > 0 && (child.isList || /^pages?$/i.test(outline.name)));
}

function wordsOf(name: string): string[] {
  const spaced = name.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase();
  return spaced.split(/[\s_@$.-]+/).filter(Boolean);
}

function matches(words: string[], { core, others }: Vocabulary): boolean {
  return (
    words.some((word) => core.includes(word)) && words.every((word) => core.includes(word) || others.includes(word))
  );
}
