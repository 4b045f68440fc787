/** What is kept of the config that the position and the latest files belong to. An edit is found by comparing with it. */
export interface StoredScope {
  /** The random key of the digests. */
  secret: string;
  /** `uploads`, or the name that the source's position is stored under. */
  kind: string;
  /** By config key, the digest of each value that decides which records the position covers. */
  reads: Record<string, string>;
  /** By config key, the digest of each value that shapes the stored records. */
  shapes: Record<string, string>;
  /** By config key, the starts and look-backs themselves, since the direction of their change matters. */
  bounds: Record<string, string | number>;
}

/** The pipeline's last rebuild. */
export interface Rebuilt {
  started_at: string;
  /** A digest of its config. */
  config: string;
  is_job: boolean;
}
