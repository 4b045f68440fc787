/** The segments before the image data are skipped, since a thumbnail in them has an end mark of its own. */
export function isJpegCutOff(jpeg: Buffer): boolean {
  const startOfScan = 0xda;
  let at = 2;
  while (at + 4 <= jpeg.length && jpeg[at] === 0xff && jpeg[at + 1] !== startOfScan)
    at += jpeg[at + 1] === 0xff ? 1 : 2 + jpeg.readUInt16BE(at + 2);
  return !jpeg.includes(Buffer.from([0xff, 0xd9]), at);
}

const GIF = { headerBytes: 13, image: 0x2c, extension: 0x21 };

/** Walks a GIF's blocks. Some programs leave out the trailer, so a file may end after any whole image. */
export function isGifCutOff(gif: Buffer): boolean {
  const paletteBytes = (flags = 0): number => (flags & 0x80 ? 3 * 2 ** ((flags & 7) + 1) : 0);
  let at = GIF.headerBytes + paletteBytes(gif[10]);
  let endsInImage = false;
  while (gif[at] === GIF.image || gif[at] === GIF.extension) {
    endsInImage = gif[at] === GIF.image;
    at += endsInImage ? 11 + paletteBytes(gif[at + 9]) : 2;
    while (gif[at]) at += gif[at]! + 1;
    at++;
  }
  return at > gif.length || (at === gif.length && !endsInImage);
}

const TIFF = { version: 42, entryBytes: 12, short: 3 };
/** The tags that say where a page's pixels are, and how many bytes they take: for strips, and for tiles. */
const TIFF_DATA_TAGS = [
  [273, 279],
  [324, 325],
] as const;

/** Whether the directory or the pixels of some page lie past the end. BigTIFF is not looked into. */
export function isTiffCutOff(tiff: Buffer): boolean {
  const isLittleEndian = tiff.toString("latin1", 0, 2) === "II";
  const read = (at: number, bytes: number): number =>
    isLittleEndian ? tiff.readUIntLE(at, bytes) : tiff.readUIntBE(at, bytes);
  // Pages may share their directories' bytes, so the work is limited by the file's size and not by what it declares.
  let readsLeft = tiff.length;
  const valuesAt = (entry: number | undefined): number[] => {
    if (entry === undefined) return [];
    const bytes = read(entry + 2, 2) === TIFF.short ? 2 : 4;
    const length = Math.min(read(entry + 4, 4), tiff.length);
    const start = length * bytes <= 4 ? entry + 8 : read(entry + 8, 4);
    readsLeft -= length;
    return Array.from({ length }, (_, i) => read(start + i * bytes, bytes));
  };
  try {
    if (read(2, 2) !== TIFF.version) return false;
    for (let directory = read(4, 4); directory !== 0 && readsLeft > 0;) {
      const end = directory + 2 + read(directory, 2) * TIFF.entryBytes;
      const entries = new Map<number, number>();
      for (let at = directory + 2; at < end; at += TIFF.entryBytes) entries.set(read(at, 2), at);
      for (const [offsetsTag, sizesTag] of TIFF_DATA_TAGS) {
        const sizes = valuesAt(entries.get(sizesTag));
        if (valuesAt(entries.get(offsetsTag)).some((offset, i) => offset + (sizes[i] ?? 0) > tiff.length)) return true;
      }
      readsLeft -= end - directory;
      directory = read(end, 4);
    }
    return false;
  } catch (error) {
    if (error instanceof RangeError) return true;
    throw error;
  }
}
