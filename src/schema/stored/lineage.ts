/** The member that `output.lineage` adds to each record. */
export const LINEAGE_KEY = "_harvester";

export interface Lineage {
  /** The name of a source file, a topic or a table, or the origin of an API. */
  source: string;
  run_id: string;
  /** When the run began to read the file or batch. */
  at: string;
  sequence: number;
}

/** What is known of the lineage in a staged file. */
export interface StagedLineage {
  /** The SHA-256 of its records as JSON Lines, without their lineage. */
  bare_sha256?: string;
  /** Its lowest and highest `sequence`. */
  sequences?: [first: number, last: number];
}

/** The sequence numbers that commits have used. */
export interface SequenceFact {
  /** The highest of a live record. */
  live?: number;
  /** The highest of a retried record. */
  retry?: number;
  /** How many back-fills have stored records. */
  backfills?: number;
}
