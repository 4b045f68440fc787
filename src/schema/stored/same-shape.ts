// The types in this folder describe bytes that users' stores already hold, so their keys never change.

/**
 * `InMemory`, for as long as it has exactly the keys and types of `Stored`, at every depth. Such a value is written and
 * read as it is. Once the two differ, the code that reads the value stops compiling: convert the value there and where
 * it is written, as `storage/log/checkpoint.ts` does.
 */
export type SameShape<Stored, InMemory> = WithAllKeys<Stored> | WithAllKeys<InMemory> extends WithAllKeys<Stored> &
  WithAllKeys<InMemory>
  ? InMemory
  : "The type in memory differs from the stored one";

/** Plain assignment accepts a renamed optional key, so the comparison is also made with every key required. */
type WithAllKeys<T> = [T, DeepRequired<T>];

type DeepRequired<T> = T extends object ? { [Key in keyof T]-?: DeepRequired<T[Key]> } : T;
