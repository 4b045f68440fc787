// Tika unpacks members without their times, so these are read from the archive's own headers.

const ZIP = { end: 0x06054b50, locator64: 0x07064b50, entry: 0x02014b50 };
const ZIP_END_BYTES = 22;
const MAX_COMMENT_BYTES = 0xffff;
const EXTRA = { unixTime: 0x5455, ntfsTime: 0x000a };
const NTFS_EPOCH_MS = Date.UTC(1601, 0, 1);
const TAR_BLOCK = 512;
/** Tools that keep no time write the format's earliest one: 1970, or 1 January 1980 for ZIP. */
const EARLIEST_MS = Date.UTC(1980, 0, 2);
const LATEST_MS = Date.UTC(9999, 0, 1);

type Entry = [path: string, time: number];

/**
 * Returns the function that gives a member's own time by its path, for ZIP, TAR and gzip. It gives none for a path that
 * the archive has with two times. Damaged headers only cost the times after them.
 */
export function memberTimesOf(bytes: Buffer, type: string): (path: string) => Date | undefined {
  if (type === "application/gzip" && bytes.length >= 8) return () => dateOf(1000 * bytes.readUInt32LE(4));
  const isTar = /^application\/x-g?tar$/.test(type);
  const times = new Map<string, number>();
  try {
    for (const [path, time] of type === "application/zip" ? zipEntries(bytes) : isTar ? tarEntries(bytes) : []) {
      const key = plainPath(path);
      times.set(key, (times.get(key) ?? time) === time ? time : NaN);
    }
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return (path) => dateOf(times.get(plainPath(path)) ?? NaN);
}

function dateOf(time: number): Date | undefined {
  return time >= EARLIEST_MS && time < LATEST_MS ? new Date(time) : undefined;
}

function plainPath(path: string): string {
  return path.replaceAll("\\", "/").replace(/^(\.?\/)+/, "");
}

function* zipEntries(zip: Buffer): Generator<Entry> {
  for (let at = zipDirectoryStart(zip); zip.readUInt32LE(at) === ZIP.entry;) {
    const nameEnd = at + 46 + zip.readUInt16LE(at + 28);
    const extraEnd = nameEnd + zip.readUInt16LE(at + 30);
    const dosTime = timeOfDos(zip.readUInt16LE(at + 14), zip.readUInt16LE(at + 12));
    yield [zip.toString("utf8", at + 46, nameEnd), timeInExtras(zip.subarray(nameEnd, extraEnd)) ?? dosTime];
    at = extraEnd + zip.readUInt16LE(at + 32);
  }
}

function zipDirectoryStart(zip: Buffer): number {
  let end = zip.length - ZIP_END_BYTES;
  const earliest = end - MAX_COMMENT_BYTES;
  while (end > earliest && zip.readUInt32LE(end) !== ZIP.end) end--;
  const isZip64 = end >= 20 && zip.readUInt32LE(end - 20) === ZIP.locator64;
  if (!isZip64) return zip.readUInt32LE(end + 16);
  return Number(zip.readBigUInt64LE(Number(zip.readBigUInt64LE(end - 12)) + 48));
}

/** A DOS time has no zone, and is taken as UTC so that every machine reads it alike. */
function timeOfDos(day: number, time: number): number {
  return Date.UTC(1980 + (day >> 9), ((day >> 5) & 15) - 1, day & 31, time >> 11, (time >> 5) & 63, 2 * (time & 31));
}

function timeInExtras(extras: Buffer): number | undefined {
  for (let at = 0; at + 4 <= extras.length; at += 4 + extras.readUInt16LE(at + 2)) {
    const kind = extras.readUInt16LE(at);
    const data = extras.subarray(at + 4, at + 4 + extras.readUInt16LE(at + 2));
    if (kind === EXTRA.unixTime && data.length >= 5 && data[0]! & 1) return 1000 * data.readUInt32LE(1);
    if (kind === EXTRA.ntfsTime && data.length >= 16) return NTFS_EPOCH_MS + Number(data.readBigUInt64LE(8) / 10_000n);
  }
  return undefined;
}

function* tarEntries(tar: Buffer): Generator<Entry> {
  const textAt = (start: number, length: number): string => {
    const field = tar.subarray(start, start + length);
    return field.toString("utf8", 0, field.includes(0) ? field.indexOf(0) : field.length);
  };
  // A GNU or PAX header gives the long path of the entry after it.
  let longPath: string | undefined;
  for (let at = 0; at + TAR_BLOCK <= tar.length;) {
    const size = Number.parseInt(textAt(at + 124, 12), 8);
    if (!(size >= 0)) return;
    const kind = textAt(at + 156, 1);
    if (kind === "L") longPath = textAt(at + TAR_BLOCK, size);
    else if (kind === "x") longPath = /^\d+ path=(.*)$/m.exec(textAt(at + TAR_BLOCK, size))?.[1];
    else {
      const folder = textAt(at + 257, 6) === "ustar" ? textAt(at + 345, 155) : "";
      yield [longPath ?? `${folder}/${textAt(at, 100)}`, 1000 * Number.parseInt(textAt(at + 136, 12), 8)];
      longPath = undefined;
    }
    at += TAR_BLOCK * (1 + Math.ceil(size / TAR_BLOCK));
  }
}
