/** The key under which a record says which message it came from. */
export const METADATA_KEY = "_kafka";
/** The key that marks the record of a tombstone. */
export const TOMBSTONE_KEY = "_deleted";
