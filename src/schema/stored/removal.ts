import type { Counts } from "./receipt.js";

/** What a removal or a purge has to know of a pipeline, since it may be finished without a config. */
export interface Whereabouts {
  /** The bucket of the pipeline's own that holds its uploads. */
  bucket?: string;
  has_documents?: boolean;
}

/** A `remove` that is committed, and has yet to delete these uploads and their documents. */
export interface Removing extends Whereabouts {
  /** One that is no longer in the store has no `version`. */
  uploads: { name: string; version?: string }[];
}

/** A purge that has begun. Whichever run comes next finishes it. */
export interface Purging extends Whereabouts {
  run_id: string;
  /** What the pipeline held. */
  totals: { files: number; records: number; rejects: number };
  /** The counts of the other open runs, by run id. Emptied entries no longer give them. */
  open_counts?: Record<string, Counts>;
  /** The step that is due. The commit that ends the first resets the state. */
  next: "announce" | "delete" | "cancel";
}

/** The pipeline's last purge. */
export interface Purged {
  /** The commit that reset the state. */
  entry: number;
  run_id: string;
  /** Nothing has run under the id since. */
  is_vacant?: true;
}

/** How far retention has got. */
export interface Expiry {
  /** The files of this entry and all before it have expired, but for compacted ones that have later records too. */
  through: number;
  /** No file or receipt that is left is older than this. */
  oldest_at: string;
  /** When the last pass began. */
  passed_at: string;
}

/** How far compaction has got. */
export interface Compacted {
  /** The files of this entry and all before it have been looked at. */
  through: number;
  /** No file of a later entry is older than this. */
  oldest_at: string;
  /** When the last pass began. */
  passed_at: string;
}
