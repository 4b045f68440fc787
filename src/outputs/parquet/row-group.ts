/**
 * The bytes of a column chunk are a dictionary page, if it has one, and one data page. Its notes follow: how each value
 * was spelled in JSON. No footer points to those, so other readers pass over them.
 */
export interface Chunk {
  entries: number;
  nulls: number;
  dictionaryBytes: number;
  pageBytes: number;
  noteBytes: number;
  /** Of both pages. */
  uncompressedBytes: number;
  /** In Parquet's plain encoding. */
  least?: Uint8Array;
  greatest?: Uint8Array;
}

export interface RowGroup {
  rows: number;
  /** One for each leaf. Their bytes follow each other. */
  chunks: Chunk[];
}

export interface EncodedGroup extends RowGroup {
  bytes: Buffer;
}

export function sizeOf(chunks: Chunk[]): number {
  return chunks.reduce((sum, chunk) => sum + chunk.dictionaryBytes + chunk.pageBytes + chunk.noteBytes, 0);
}

/** Gives row groups their parts of `bytes`. */
export function withBytes(groups: RowGroup[], bytes: Buffer): EncodedGroup[] {
  let end = 0;
  return groups.map((group) => {
    const start = end;
    end += sizeOf(group.chunks);
    return { ...group, bytes: bytes.subarray(start, end) };
  });
}
