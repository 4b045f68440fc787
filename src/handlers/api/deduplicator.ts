import { isDeepStrictEqual } from "node:util";
import { type JsonLeaf, stringifyTree } from "../../formats/json/tree.js";
import { formatPath, pathKeys } from "../../lib/path.js";
import type { Config } from "../../schema/config/config.js";
import { namesIn } from "../../schema/config/expression.js";
import type { Content, DedupeIndex } from "../dedupe-index.js";
import { type ComparedFields, comparedFields, type RecordView } from "./record-view.js";

/** The settings that identify a record in the dedupe index. `number` keeps the rows of different identities apart. */
export interface Identity {
  number: number;
  key: string[];
  /** The fields that are compared to detect a changed record. Empty means all fields. */
  fields: string[];
}

export interface Tally {
  /** The number of records seen, not counting repeats. */
  distinct: number;
  /** Records that were met again with other values. */
  changed: number;
}

/** "repeat": already seen in this pagination pass. "stored": stored by an earlier pass. */
export type Verdict = "new" | "repeat" | "stored";

export interface Meeting {
  record: RecordView;
  cursor?: JsonLeaf;
  mark: number;
  isAtToken: boolean;
}

/**
 * The current config's identity, followed by earlier identities whose records have not yet been indexed under the
 * current one.
 */
export function identitiesOf(config: Config, stored: Identity[] = []): Identity[] {
  const [last] = stored;
  const { key = [] } = config;
  const now = { number: last?.number ?? 0, key, fields: (key.length > 0 && fieldsThatCount(config)) || [] };
  if (!last) return [now];
  return isDeepStrictEqual(now, last) ? stored : [{ ...now, number: last.number + 1 }, ...stored];
}

/** The source fields that affect what is stored. Undefined if any field may. */
function fieldsThatCount({ fields, filter, transform }: Config): string[] | undefined {
  const readBy = (expression: string): string[] | undefined => namesIn(expression)?.map((name) => formatPath([name]));
  const kept = transform === undefined ? fields : readBy(transform);
  const tested = filter === undefined ? [] : readBy(filter);
  return kept && tested && [...kept, ...tested];
}

/** Deduplicates records against the dedupe index, under one identity. */
export class Deduplicator {
  private readonly prefix: string;
  private readonly keyPaths: string[][];
  private readonly fields?: ComparedFields;
  /** The next occurrence number of each often repeated keyless record, so that the search need not start from zero. */
  private readonly repeats = new Map<string, number>();

  /** `countsKeys` also counts distinct keys. It doubles the dedupe index, so set it only where that count is needed. */
  constructor(
    { number, key, fields }: Identity,
    private readonly dedupeIndex: DedupeIndex,
    private readonly tally: Tally = { distinct: 0, changed: 0 },
    private readonly countsKeys = false,
  ) {
    this.prefix = number === 0 ? "" : `${number}: `;
    this.keyPaths = key.map((path) => pathKeys(path));
    this.fields = fields.length > 0 ? comparedFields(fields) : undefined;
  }

  meet({ record, cursor, mark, isAtToken }: Meeting): Verdict {
    const key = this.keyOf(record);
    if (key === undefined) return this.meetByContent(record.canonical().toString(), mark, isAtToken);
    return this.meetByKey(key, cursor && (record.asSent(cursor) as JsonLeaf), record.canonical(this.fields), mark);
  }

  /** Without a key, equal records are not duplicates: each is identified by its content and its occurrence number. */
  meetByContent(content: string, mark: number, isAtToken = false): Verdict {
    for (let nth = isAtToken ? 0 : (this.repeats.get(content) ?? 0); ; nth++) {
      const { wasMet, isKnown } = this.dedupeIndex.meet(`${this.prefix}${nth} ${content}`, "", mark);
      // Some APIs start a page with the record that it was to start after.
      if (wasMet && isAtToken) return "repeat";
      if (wasMet) continue;
      if (nth > 1) this.repeats.set(content, nth + 1);
      this.tally.distinct++;
      return isKnown ? "stored" : "new";
    }
  }

  /** The key's values as a JSON array. Undefined if all are null or missing. */
  private keyOf(record: RecordView): string | undefined {
    let values = "";
    let hasValue = false;
    for (const path of this.keyPaths) {
      const value = stringifyTree(record.asSent(record.valueAt(path) ?? "null"));
      hasValue ||= value !== "null";
      values = values === "" ? value : `${values},${value}`;
    }
    return hasValue ? `[${values}]` : undefined;
  }

  /** A reply may hold several versions of a record, so each is identified by key, cursor and occurrence number. */
  private meetByKey(key: string, cursor: string | undefined, version: Content, mark: number): Verdict {
    const { dedupeIndex, prefix, tally } = this;
    const wasKeyMet = cursor !== undefined && this.countsKeys && dedupeIndex.meet(`key ${key}`, "", -Infinity).wasMet;
    const name = `${prefix}${key} ${cursor}`;
    // Counting through many versions would take quadratic time, so the third and later are identified by content.
    for (let nth = 0; ; nth++) {
      const { wasMet, isKnown } = dedupeIndex.meet(`${name} ${nth < 2 ? nth : version.toString()}`, version, mark);
      if (wasMet && !isKnown) continue;
      if (nth === 0 && !wasMet && !wasKeyMet) tally.distinct++;
      else if (!wasMet) tally.changed++;
      return wasMet ? "repeat" : isKnown ? "stored" : "new";
    }
  }
}
