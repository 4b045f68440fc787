import { HarvesterError } from "../../lib/problem.js";
import type { Staged } from "../../schema/stored/log.js";

export interface ObjectInfo {
  key: string;
  size: number;
  /** Changes whenever the content does. */
  version: string;
}

export type StagedRef = Pick<Staged, "staged" | "bytes" | "whole">;

/** The producer may reuse a chunk's memory once the consumer asks for the next chunk. */
export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/** Where a store is on its S3 server. */
export interface S3Place {
  bucket: string;
  /** What the server has in front of each of the store's keys. It is empty or ends in `/`. */
  prefix: string;
  /** What the names of pipelines' own buckets start with, if the operator has set that. */
  bucketPrefix?: string;
}

export interface ObjectStore {
  /** Where the store is, for messages. */
  readonly location: string;
  readonly s3?: S3Place;

  /** Creates the folder or bucket. Reading works without it. */
  prepare(): Promise<void>;
  close(): void;
  /** Another bucket on the same server, which closes with this store. A folder has none. */
  bucket(name: string): ObjectStore | undefined;

  get(key: string): Promise<Buffer | undefined>;
  stat(key: string): Promise<ObjectInfo | undefined>;
  /** Streams bytes `start` up to `end` of that version, and fails if the object changes. */
  read(object: ObjectInfo, start?: number, end?: number): AsyncIterable<Buffer>;
  /** Every object under a prefix that is empty or ends in `/`, in key order. `markers` adds those that only mark a folder. */
  list(prefix: string, markers?: boolean): Promise<ObjectInfo[]>;
  /** Up to `limit` of the objects that `list` gives, from the first key after `after`. */
  listPage(prefix: string, after: string, limit: number): Promise<ObjectInfo[]>;
  /** Up to `limit` names after `after`, in order, under a prefix that has no folders. */
  names(prefix: string, after: string, limit: number): Promise<string[]>;
  /** The names of the folders right under a prefix. */
  folders(prefix: string): Promise<string[]>;

  /** Readers see the old object or the whole new one. */
  put(key: string, body: Chunks): Promise<void>;
  /** Writes only if the key is free. False means it is taken, perhaps by a repeat of this very call. */
  create(key: string, body: Buffer | Chunks): Promise<boolean>;
  /** Races creates of a new key, and counts the winners. A folder needs no such test, since a hard link is atomic. */
  raceCreates?(key: string): Promise<number>;
  remove(key: string): Promise<void>;
  /** Removes these objects, in as few requests as it can. A failure may leave any of them. */
  removeMany(keys: string[]): Promise<void>;
  /** Removes every object under a prefix that ends in `/`. */
  removeAll(prefix: string): Promise<void>;
  /** Removes the folders at and under a prefix that hold no object. S3 has none. */
  removeEmptyFolders?(prefix: string): Promise<void>;

  /** Writes a file for `promote`. It may become several objects whose keys start with `key`. */
  stage(key: string, body: Chunks): Promise<void>;
  isStaged(file: StagedRef): Promise<boolean>;
  /** Reads a file that `stage` wrote, from `start` up to `end`. The iteration ends early if part of the file is gone. */
  readStaged(file: StagedRef, start?: number, end?: number): AsyncIterable<Buffer>;
  removeStaged(file: StagedRef): Promise<void>;
  /**
   * Moves a staged file to its final key, whole or not at all. False means that it is no longer staged.
   * `checkOwner` throws once the caller has been displaced; it is called wherever a late write could do harm.
   */
  promote(file: StagedRef, key: string, checkOwner: () => Promise<void>): Promise<boolean>;
  /** Stops any `promote` to this key that another process has begun. */
  abortPromotions(key: string): Promise<void>;
}

export function objectChanged(key: string): HarvesterError {
  const hint = "Run again once it is no longer being written.";
  return new HarvesterError("UPLOAD_CHANGED", `${key} was changed or removed while it was being read`, hint);
}

/** The order of S3 listings. */
export function byKey(a: ObjectInfo, b: ObjectInfo): number {
  return Buffer.compare(Buffer.from(a.key), Buffer.from(b.key));
}
