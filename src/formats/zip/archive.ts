import { isUtf8 } from "node:buffer";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { crc32, createInflateRaw } from "node:zlib";
import yauzl, { type Entry, type ZipFile } from "yauzl";
import { LIMITS, MIB } from "../../lib/limits.js";
import { codeOf, HarvesterError, messageOf } from "../../lib/problem.js";
import { formatCount } from "../../lib/words.js";
import { type Input, truncated } from "../read-context.js";
import { END_BYTES, END_SIGNATURE, isSplit } from "./signature.js";

/** One file in a ZIP archive. */
export interface ArchiveEntry {
  /** As the archive gives it, with `/` for `\`. It may be absolute, hold `..`, or be another entry's too. */
  path: string;
  /** Its size once expanded. */
  size: number;
  crc32: number;
  /** Its share of what the archive may expand to. */
  expansionLimit: number;
  /** Whether it is a symbolic link, whose content is only the path of its target. */
  isLink: boolean;
  /**
   * Its content, from the start on each call. The size and the CRC are checked before the last chunk is given. Throws
   * for an entry that is locked, or packed by an unknown method.
   */
  chunks(): AsyncGenerator<Buffer>;
}

const STORED = 0;
const DEFLATED = 8;
const OTHER_METHODS: Record<number, string> = { 9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz" };
const UTF8_FLAG = 0x800;
const DIRECTORY_SIGNATURE = 0x02014b50;
const PADDING = Buffer.from("\0\r\n \x1a");
const FILE_TYPE_BITS = 0o170000;
const LINK_TYPE = 0o120000;
/** Headers and small entries are served from one read of this size. */
const WINDOW_BYTES = MIB / 2;
const MIN_HEADER_BYTES = 30;
/** More than an entry's own header usually takes beside its name. */
const HEADER_BYTES = 256;

/** How many bytes the entries of an archive of this size may have together. */
export function expansionLimit(archiveBytes: number): number {
  return Math.max(LIMITS.zipBytes, archiveBytes * LIMITS.zipRatio);
}

/**
 * Lists an archive's files, without its folders. Only the directory at its end is read. An entry cannot give more than
 * the size that it states there, so a bomb is refused before anything is expanded. There is nothing to close.
 */
export async function openArchive(
  input: Input,
  maxBytes = input.expansionLimit ?? expansionLimit(input.size),
): Promise<ArchiveEntry[]> {
  const reader = new WindowReader(input);
  const options = { autoClose: false, decodeStrings: false, validateEntrySizes: false };
  const size = await unpaddedSize(reader, input.size);
  const zip = await reader.explaining(yauzl.fromRandomAccessReaderPromise(reader, size, options));
  if (zip.entryCount > LIMITS.zipMembers) throw tooManyMembers();
  const entries = await reader.explaining(entriesOf(zip));
  // Some writers let the count of entries wrap around at 65,536, which would hide the rest.
  const next = await reader.range(Number(zip.readEntryCursor), 4);
  if (next.length === 4 && next.readUInt32LE() === DIRECTORY_SIGNATURE) {
    throw damaged("its ZIP directory has more entries than it states");
  }
  const expanded = entries.reduce((sum, entry) => sum + entry.uncompressedSize, 0);
  if (expanded > maxBytes) {
    const message = `it expands past the limit of ${LIMITS.zipRatio} times its size`;
    throw new HarvesterError("ZIP_TOO_LARGE", message, "If the data is real, deliver it uncompressed.");
  }
  if (overlap(entries, size)) throw damaged("its ZIP entries overlap");
  return entries
    .map((entry) => ({
      path: pathOf(entry),
      size: entry.uncompressedSize,
      crc32: entry.crc32,
      expansionLimit: (maxBytes * entry.compressedSize) / input.size,
      isLink: ((entry.externalFileAttributes >>> 16) & FILE_TYPE_BITS) === LINK_TYPE,
      chunks: () => checked(expand(entry, zip, reader), entry),
    }))
    .filter(({ path, size }) => size > 0 || !path.endsWith("/"));
}

export function tooManyMembers(): HarvesterError {
  const message = `it has more members than the limit of ${formatCount(LIMITS.zipMembers)}`;
  return new HarvesterError("ZIP_TOO_LARGE", message, "Split it into several archives.");
}

/** A tape's blocks, a pipe from bsdtar and a transfer in text mode all add bytes after an archive, which yauzl refuses. */
async function unpaddedSize(reader: WindowReader, size: number): Promise<number> {
  const start = Math.max(0, size - WINDOW_BYTES);
  const tail = await reader.range(start, size - start);
  const at = tail.lastIndexOf(END_SIGNATURE);
  if (at < 0 || at + END_BYTES > tail.length) return size;
  const commentBytes = tail.readUInt16LE(at + END_BYTES - 2);
  const end = at + END_BYTES + commentBytes;
  const isPadded = end < tail.length && tail.subarray(end).every((byte) => PADDING.includes(byte));
  return isPadded ? start + end : size;
}

/** Whether an entry's data reaches into the next entry, or past the archive's end. */
function overlap(entries: Entry[], size: number): boolean {
  let end = 0;
  for (const entry of entries.toSorted((a, b) => a.relativeOffsetOfLocalHeader - b.relativeOffsetOfLocalHeader)) {
    if (entry.relativeOffsetOfLocalHeader < end) return true;
    end = entry.relativeOffsetOfLocalHeader + MIN_HEADER_BYTES + entry.compressedSize;
  }
  return end > size;
}

async function entriesOf(zip: ZipFile): Promise<Entry[]> {
  const entries: Entry[] = [];
  for await (const entry of zip.eachEntry()) entries.push(entry);
  return entries;
}

/** Many writers use UTF-8 without setting its flag. Any other name is in code page 437. */
function pathOf({ fileNameRaw, extraFields }: Entry): string {
  return yauzl.getFileNameLowLevel(isUtf8(fileNameRaw) ? UTF8_FLAG : 0, fileNameRaw, extraFields, false);
}

async function* expand(entry: Entry, zip: ZipFile, reader: WindowReader): AsyncGenerator<Buffer, void> {
  const method = entry.compressionMethod;
  if (entry.isEncrypted()) throw locked();
  if (method !== STORED && method !== DEFLATED) {
    const message = `it is packed with ${OTHER_METHODS[method] ?? `method ${method}`}, which cannot be read`;
    const hint = "Pack it with Deflate, the usual method, or deliver the file outside the archive.";
    throw new HarvesterError("ZIP_UNSUPPORTED", message, hint);
  }
  await reader.prefetch(entry.relativeOffsetOfLocalHeader, entry.fileNameLength + entry.compressedSize + HEADER_BYTES);
  const { fileDataStart } = await reader.explaining(zip.readLocalFileHeaderPromise(entry, { minimal: true }));
  if (entry.compressedSize === 0) return;
  const packed = reader.chunks(fileDataStart, entry.compressedSize);
  if (method === STORED) return yield* packed;
  const chunkSize = Math.min(MIB / 4, Math.max(1024, entry.uncompressedSize + 1));
  try {
    // A failure reaches the caller through the stream, so the callback has nothing to do.
    yield* pipeline(packed, createInflateRaw({ chunkSize }), () => undefined) as AsyncIterable<Buffer>;
  } catch (error) {
    throw codeOf(error)?.startsWith("Z_") ? damaged(`its packed data is damaged: ${messageOf(error)}`) : error;
  }
}

/** yauzl checks no CRC. */
async function* checked(chunks: AsyncIterable<Buffer>, entry: Entry): AsyncGenerator<Buffer> {
  let length = 0;
  let crc = 0;
  for await (const chunk of chunks) {
    length += chunk.length;
    if (length > entry.uncompressedSize) throw damaged("it expands past the size that its ZIP directory states");
    crc = crc32(chunk, crc);
    if (length === entry.uncompressedSize && crc !== entry.crc32) throw damaged("its content fails the ZIP checksum");
    yield chunk;
  }
  if (length < entry.uncompressedSize) throw damaged("it is shorter than its ZIP directory states");
}

function damaged(message: string): HarvesterError {
  return new HarvesterError("FILE_DAMAGED", message, "Deliver it again.");
}

function locked(): HarvesterError {
  return new HarvesterError("ZIP_LOCKED", "it is locked with a password", "Pack it again without a password.");
}

function split(): HarvesterError {
  return new HarvesterError("ZIP_UNSUPPORTED", "it is one part of a split archive", "Pack it as one file.");
}

/** Gives yauzl its many small reads from few reads of the input. */
class WindowReader extends yauzl.RandomAccessReader {
  private window: { start: number; bytes: Buffer } = { start: 0, bytes: Buffer.alloc(0) };
  /** What the input last threw, which is no fault of the archive. */
  private inputError: unknown;

  constructor(private readonly input: Input) {
    super();
  }

  override read(
    target: Buffer,
    offset: number,
    length: number,
    position: number,
    callback: (error: Error | null, bytesRead?: number) => void,
  ): void {
    this.range(position, length).then(
      (bytes) => callback(null, bytes.copy(target, offset)),
      (error: unknown) => {
        this.inputError = error;
        callback(error as Error);
      },
    );
  }

  /** Reads an entry's header, and a small entry's data with it. It reads ahead only if entries are read in order. */
  async prefetch(start: number, length: number): Promise<void> {
    const { window } = this;
    const isNext = start >= window.start && start <= window.start + window.bytes.length;
    const isSmall = length <= WINDOW_BYTES;
    await this.range(start, isSmall ? length : HEADER_BYTES, isSmall && isNext ? WINDOW_BYTES : 0);
  }

  /** Shorter than `length` only at the input's end. */
  async range(start: number, length: number, windowBytes = WINDOW_BYTES): Promise<Buffer> {
    const { size } = this.input;
    if (start >= size) return Buffer.alloc(0);
    const end = Math.min(start + length, size);
    let { window } = this;
    if (start < window.start || end > window.start + window.bytes.length) {
      // A window at the end reaches back, since the directory lies before the record that points to it.
      const from = Math.max(0, Math.min(start, size - windowBytes));
      const to = Math.min(size, Math.max(end, from + windowBytes));
      window = { start: from, bytes: await buffer(this.input.bytes(from, to)) };
      this.window = window;
    }
    return window.bytes.subarray(start - window.start, end - window.start);
  }

  async *chunks(start: number, length: number): AsyncGenerator<Buffer, void> {
    if (length <= WINDOW_BYTES) yield Buffer.from(await this.range(start, length));
    else yield* this.input.bytes(start, start + length);
  }

  /** Turns yauzl's errors into ones that say what to do. */
  async explaining<T>(call: Promise<T>): Promise<T> {
    try {
      return await call;
    } catch (error) {
      if (error === this.inputError) throw error;
      const message = messageOf(error);
      if (message.startsWith("End of central directory")) {
        throw (await isSplit(this.input)) ? split() : truncated("its ZIP directory is missing");
      }
      if (message.startsWith("Invalid comment length")) throw damaged("it is cut short, or other data follows its end");
      if (message.startsWith("strong encryption")) throw locked();
      if (message.startsWith("multi-disk")) throw split();
      throw damaged(`its ZIP structure is damaged: ${message}`);
    }
  }
}
