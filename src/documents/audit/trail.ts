import type { Collection, Filter, MongoClient } from "mongodb";
import pMap from "p-map";
import { databaseOf, mongoFailure, openMongo } from "../../clients/mongo.js";
import { GRACE_MS, tryWithin } from "../../lib/clock.js";
import { keys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { EntryBatch, StoredEntry } from "./record.js";

/** One document in `audit_entries`. */
export interface FiledEntry extends StoredEntry {
  /** The time and the id: what entries are sorted and paged by. */
  place: string;
  /** `actor` and `actor_name`, so that one index finds either. */
  actors: string[];
}

/** Each filter of a list has an index that is in the list's order, so a page reads little more than it holds. */
const FILTERS: (keyof FiledEntry)[][] = [
  [],
  ["pipeline"],
  ["action"],
  ["actors"],
  ["pipeline", "action"],
  ["pipeline", "actors"],
  ["actors", "action"],
  ["document_id"],
  ["name_digest"],
];
const OBJECTS_AT_ONCE = 50;

/** The audit's entries in MongoDB. Nothing changes or deletes one. */
export class AuditTrail {
  private readonly client: MongoClient;
  private readonly entries: Collection<FiledEntry>;
  private hasIndexes = false;

  constructor(url: string) {
    this.client = openMongo(url);
    this.entries = databaseOf(this.client, url).collection("audit_entries");
  }

  /**
   * Moves the entries that wait in the store into MongoDB. An object is deleted only once its entries are there, so any
   * number of processes may do this at once, and may die at any point.
   */
  async fileWaiting(store: ObjectStore): Promise<void> {
    const waiting = (await store.names(keys.auditInbox, "", Infinity)).map((name) => keys.auditInbox + name);
    for (let first = 0; first < waiting.length; first += OBJECTS_AT_ONCE) {
      const some = waiting.slice(first, first + OBJECTS_AT_ONCE);
      const batches = await pMap(some, (key) => getRecord<EntryBatch>(store, key), { concurrency: 8 });
      await this.insert(batches.flatMap((batch) => batch?.entries ?? []));
      await store.removeMany(some);
    }
  }

  /** The latest first. */
  find(filter: Filter<FiledEntry>, limit: number): Promise<FiledEntry[]> {
    return this.call(() => this.entries.find(filter, { sort: { place: -1 }, limit }).toArray());
  }

  async valuesOf(key: "document_id" | "name_digest", filter: Filter<FiledEntry>): Promise<string[]> {
    const values = await this.call(() => this.entries.distinct(key, filter));
    return values.filter((value) => typeof value === "string");
  }

  async close(): Promise<void> {
    await tryWithin(GRACE_MS, this.client.close());
  }

  /** Of an entry that was recorded twice, the first stays. */
  private async insert(entries: StoredEntry[]): Promise<void> {
    if (entries.length === 0) return;
    if (!this.hasIndexes) await this.createIndexes();
    const writes = entries.map(({ _id, ...entry }) => {
      const actors = [entry.actor, entry.actor_name].filter((name) => name !== undefined);
      const filed = { ...entry, actors, place: `${entry.time}_${_id}` };
      return { updateOne: { filter: { _id }, update: { $setOnInsert: filed }, upsert: true } };
    });
    // The store's copy is deleted next, so the write must survive a crash or a change of the primary.
    await this.call(() => this.entries.bulkWrite(writes, { writeConcern: { w: "majority", journal: true } }));
  }

  private async createIndexes(): Promise<void> {
    const indexes = FILTERS.map((filter) => ({
      key: Object.fromEntries([...filter, "place"].map((key) => [key, 1])),
    }));
    await this.call(() => this.entries.createIndexes(indexes));
    this.hasIndexes = true;
  }

  private async call<T>(action: () => Promise<T>): Promise<T> {
    try {
      await this.client.connect();
      return await action();
    } catch (error) {
      throw mongoFailure(error);
    }
  }
}
