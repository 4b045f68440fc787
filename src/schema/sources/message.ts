/** The key under which a record says which message it came from. */
export const METADATA_KEY = "_kafka";
