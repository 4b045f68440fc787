/** The fact that a pipeline has erased values. */
export interface ErasureFact {
  /** The name of the `ErasureList` under `erasures/`. */
  list: string;
  /** The commit that began the latest erase. */
  commit: number;
  /** Set until that erase is complete. It counts what is gone so far. `earliest` is the first commit that lost records. */
  unfinished?: { earliest?: number; records?: number; rejects?: number };
}

/** A value's keyed digest, its length, and a 32-bit hash that spares computing the digest of most other texts. */
export type ValueDigest = [digest: string, length: number, hint: number];

/** A function of `transform` that only changes how a value is spelled. */
export type Respelling = "string" | "number" | "lowercase" | "uppercase" | "trim";

/** The values that were erased by one field. */
export interface ErasedField {
  field: string;
  /** The path in the source's records that the field came from. Null if it was computed, and absent if that is unknown. */
  source_field?: string | null;
  /** What `transform` did to the value of `source_field`, in order. */
  respellings?: Respelling[];
  /** Set if `transform` computed the field in another way. */
  computed?: { transform: string; reads_enrich: boolean };
  /** The output fingerprint of the config at the time, if it was known. */
  config?: string;
  values: ValueDigest[];
}

/** It is stored encrypted. */
export interface ErasureList {
  /** The pipeline's own key, for its digests and its sealed state. A list without one uses the store's data key. */
  key?: string;
  fields: ErasedField[];
  /** What the latest erase was given. These values are in `fields` too. */
  latest: ErasedField;
}

/** What an erase has done, for its receipt. */
export interface Erased {
  records: number;
  rejects: number;
  /** The uploads that still hold the values. */
  uploads: string[];
  /** The targets that had received some of the records. */
  targets: string[];
}

/** A file as its own commit stored it, and which of its records a rewritten file holds, in order. */
export interface Original {
  commit: number;
  key: string;
  sha256: string;
  /** The time of that commit. */
  at: string;
  /** Counted from 0. The end is not included. */
  ranges: [start: number, end: number][];
}

/** What the index keeps of a rewritten file's originals. They and their ranges may be many, and so stay in the log. */
export interface OriginalRef {
  /** That of the first. */
  key: string;
  /** The log entry that lists each `Original`. */
  listed_in: number;
  /** Set if there are several. They are all the stream's files of one partition from the first to the last. */
  joined?: { count: number; last_commit: number; first_at: string; last_at: string };
}
