import type { Filter } from "mongodb";
import { UsageError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { FileState, ListOrder } from "../../schema/documents/documents.js";
import type { Catalog } from "./catalog.js";
import { type DocumentRecord, type ShownRecord, shownRecord } from "./record.js";

export interface ListOptions {
  /** Default: all. */
  pipelines?: string[];
  /** Default: all but `DELETED`. */
  state?: FileState;
  /** A document must have each. */
  tag?: string[];
  /** Only those that are searchable in part, or only the others. */
  partial?: boolean;
  /** Only the other documents with this one's bytes. */
  copiesOf?: DocumentRecord;
}

/** `copies` is how many other documents have its bytes. */
export type ListedRecord = ShownRecord & { copies?: number };

/** A record's place in a list. Ties go by id. */
interface Place {
  value: string | Date;
  id: string;
}

interface Order {
  key: string;
  direction: 1 | -1;
  valueOf(record: DocumentRecord): Place["value"];
}

/** `Catalog.prepare` makes an index for each. */
const ORDERS: Record<ListOrder, Order> = {
  name: { key: "file_name", direction: 1, valueOf: ({ file_name }) => file_name },
  date: { key: "attrs.modified_at", direction: -1, valueOf: ({ attrs }) => attrs.modified_at },
  added: { key: "attrs.harvested_at", direction: -1, valueOf: ({ attrs }) => attrs.harvested_at },
};

/** The same rule as `isPartial`. */
const PARTIAL = { file_state: "SAVED", reason: { $exists: false }, "warnings.code": { $exists: true } } as const;
const BATCH = 1000;
/** A member's name can be of any length, and a cursor must fit into a URL. */
const CURSOR_CHARACTERS = 200;

export function listFilter({ pipelines, state, tag = [], partial, copiesOf }: ListOptions): Filter<DocumentRecord> {
  const conditions: Filter<DocumentRecord>[] = [{ file_state: state ?? { $ne: "DELETED" } }];
  if (pipelines) conditions.push({ pipeline: { $in: pipelines } });
  if (tag.length > 0) conditions.push({ tags: { $all: tag } });
  if (partial !== undefined) conditions.push(partial ? PARTIAL : { $nor: [PARTIAL] });
  if (copiesOf) conditions.push({ "attrs.sha256": copiesOf.attrs.sha256, _id: { $ne: copiesOf._id } });
  return { $and: conditions };
}

/** The records in order, in batches. Each batch is a range of an index, so the last costs no more than the first. */
export async function* inOrder(
  catalog: Catalog,
  filter: Filter<DocumentRecord>,
  order: ListOrder,
  { after, limit = BATCH, withText = false }: { after?: Place; limit?: number; withText?: boolean } = {},
): AsyncGenerator<DocumentRecord[]> {
  const { key, direction } = ORDERS[order];
  const beyond = direction === 1 ? "$gt" : "$lt";
  const find = (range: Filter<DocumentRecord>): Promise<DocumentRecord[]> =>
    catalog.sorted({ $and: [filter, range] }, { [key]: direction, _id: direction }, limit, withText);
  for (let place = after; ;) {
    let batch = place ? await find({ [key]: place.value, _id: { [beyond]: place.id } }) : [];
    if (batch.length === 0) batch = await find(place ? { [key]: { [beyond]: place.value } } : {});
    const last = batch.at(-1);
    if (!last) return;
    place = { value: ORDERS[order].valueOf(last), id: last._id };
    yield batch;
  }
}

/** A page of records without their text. `next` is absent on the last page. */
export async function listPage(
  catalog: Catalog,
  filter: Filter<DocumentRecord>,
  { sort, after, limit }: { sort: ListOrder; after?: string; limit: number },
): Promise<{ records: DocumentRecord[]; next?: string }> {
  const place = after === undefined ? undefined : await placeOf(catalog, sort, after);
  const records: DocumentRecord[] = [];
  for await (const batch of inOrder(catalog, filter, sort, { after: place, limit: limit + 1 })) {
    records.push(...batch);
    if (records.length > limit) return { records: records.slice(0, limit), next: cursorOf(sort, records[limit - 1]!) };
  }
  return { records };
}

/** The records as they are shown, each with the number of its copies in these pipelines. Default: in all. */
export async function withCopies(
  catalog: Catalog,
  records: DocumentRecord[],
  pipelines?: string[],
): Promise<ListedRecord[]> {
  const counts = await catalog.countByContent([...new Set(records.map(({ attrs }) => attrs.sha256))], pipelines);
  return records.map((record) => {
    const copies = (counts.get(record.attrs.sha256) ?? 0) - Number(record.file_state !== "DELETED");
    return { ...shownRecord(record), copies: copies > 0 ? copies : undefined };
  });
}

function cursorOf(order: ListOrder, record: DocumentRecord): string {
  const value = ORDERS[order].valueOf(record);
  const text = typeof value === "string" ? value.slice(0, CURSOR_CHARACTERS) : value.toISOString();
  return `${order}.${record._id}.${Buffer.from(text).toString("base64url")}`;
}

async function placeOf(catalog: Catalog, order: ListOrder, cursor: string): Promise<Place> {
  const [, sortedBy, id, encoded = ""] = /^(\w+)\.(\w+)\.([\w-]*)$/.exec(cursor) ?? [];
  const text = Buffer.from(encoded, "base64url").toString();
  if (id === undefined || sortedBy !== order || (order !== "name" && Number.isNaN(Date.parse(text)))) {
    const hint = "Give the `next` of the page before, with the same `sort`.";
    throw new UsageError("USAGE", `${quote(cursor)} is not a place in the list`, hint);
  }
  if (order !== "name") return { value: new Date(text), id };
  if (text.length < CURSOR_CHARACTERS) return { value: text, id };
  // The cut may have split a character.
  const start = text.slice(0, -1).replace(/[\ud800-\udbff]$/, "");
  const whole = (await catalog.get({ _id: id }))?.file_name;
  return { value: whole?.startsWith(start) ? whole : start, id };
}
