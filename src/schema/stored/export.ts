export interface StoredWindow {
  start: string;
  end: string;
  openAt?: string;
}

/** An export that was started, and whose records are not stored yet. It is kept as encrypted JSON. */
export interface StoredExport {
  /** Tells it from an earlier export of the same request. */
  id: string;
  /** Where its state is asked for. */
  address: { url: string; isAnonymous?: boolean };
  /** For `source.job`: the values of the `${job.PATH}` placeholders, as JSON, by name. */
  values?: Record<string, string>;
  /** The window that it was started for. */
  window?: StoredWindow;
  /** Its records are as of this time or later. */
  startedAt?: number;
}
