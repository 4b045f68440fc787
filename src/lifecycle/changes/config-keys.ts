// The config keys whose edits are judged by their direction, and not only by whether they have changed.

/** Where the first run starts. */
export const START_KEYS = ["source.incremental.initial", "source.window_start", "source.start"];
export const LOOKBACK_KEYS = ["source.incremental.lookback", "source.lookback", "source.lookback_rows"];
/** Each is a list of conditions that a record must all meet. Their digests are joined by spaces. */
export const CONDITION_KEYS = ["filter", "source.where"];
