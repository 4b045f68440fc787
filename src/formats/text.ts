import { isAscii, isUtf8 } from "node:buffer";
import { detectEncoding, isPlainlyUtf8 } from "../lib/code-page.js";
import { iconv } from "../lib/iconv.js";
import { HarvesterError } from "../lib/problem.js";
import { LF } from "./ascii.js";
import { type Content, contentOf, type Head, HEAD_BYTES, headOf } from "./content.js";
import { sampleOf } from "./encoding-sample.js";
import { type Input, type Notify, type ReadContext, StartOver } from "./read-context.js";
import { singleByteTranscoder } from "./single-byte.js";

/** A file's text as UTF-8 bytes, without a byte-order mark. */
export interface Text {
  head: Head;
  /** About how many bytes it has. */
  size: number;
  /** Each call starts a new read: from the beginning, or from a position that an earlier read reached. */
  chunks(from?: TextPlace): AsyncIterable<Buffer> | Iterable<Buffer>;
  /** The encoding in use. While all bytes so far are ASCII, this is the declared encoding, if any. */
  encoding(): string | undefined;
  /** The detected code page, if the detection was clear. Known once the whole text has been read. */
  codePage(): string | undefined;
  /** Absent unless the text can be read from the middle of a file. */
  stored?: StoredText;
  /** For a task's range: the offset at which no more records are begun. It is infinite until `chunks` has reached it. */
  stop?(): number;
}

/** The file behind a text, for reading it in ranges. */
export interface StoredText {
  file: Input;
  /** Where the text starts, after any byte-order mark. */
  firstByte: number;
  /** Decodes bytes that start at a line. An encoding that is still open is found as if all before `sampleStart` were ASCII. */
  decode(chunks: AsyncIterable<Buffer>, sampleStart: number): AsyncIterable<Buffer>;
  /** Undefined while the bytes so far have left the encoding open. */
  found(): FoundEncoding | undefined;
  /** Takes over what a task has found, as if those bytes had been read here. */
  adopt(found: FoundEncoding): void;
}

export interface FoundEncoding {
  encoding: string;
  codePage?: string;
  notice?: Parameters<Notify>;
}

export interface TextPlace {
  offset: number;
  line: number;
  /** The text's encoding, as far as it was known there. */
  encoding?: string;
}

export const UTF8 = /^utf-?8$/i;
const BOM = Buffer.from("\ufeff");
const WIDE_SAMPLE_BYTES = 16 * 1024;
const NOTHING = Buffer.alloc(0);
const ALL_ASCII = Buffer.from(Array.from({ length: 128 }, (_, code) => code));

/** `named` is the encoding that the config or the content states, and `earlier` that of the pipeline's earlier files. */
export async function openText(
  content: Content,
  named: string | undefined,
  notify: Notify,
  earlier?: string,
  fastPath = false,
): Promise<Text> {
  const start = content.head.bytes;
  const hasBom = start.subarray(0, 3).equals(BOM);
  /** Undefined until the first bytes whose meaning depends on the encoding. */
  let encoding: string | undefined;
  let codePage: string | undefined;
  let notice: Parameters<Notify> | undefined;

  function tell(...told: Parameters<Notify>): void {
    notice = told;
    notify(...told);
  }

  function adopt(found: FoundEncoding): void {
    if (encoding !== undefined) return;
    ({ encoding, codePage } = found);
    if (found.notice) tell(...found.notice);
  }

  function useUtf8(): void {
    encoding = "utf-8";
    if (named === undefined || UTF8.test(named)) return;
    tell("ENCODING_OVERRIDDEN", `It is plainly UTF-8, and was read as that and not as ${named}.`);
  }

  async function detect(sample: Buffer): Promise<void> {
    const found = await detectEncoding(sample, earlier);
    if (!found) throw undecodable("UTF-8, UTF-16 or text of a common code page");
    // The detector may not name the byte order, or name the wrong one, and the decoder ignores a byte-order mark.
    encoding = (found.encoding.startsWith("utf-16") ? utf16Of(start) : undefined) ?? found.encoding;
    if (found.isClear) codePage = encoding;
    if (encoding.startsWith("utf-")) return;
    const message = `The file is not UTF-8 and was read as ${encoding}. If letters look wrong, set source.encoding.`;
    tell("ENCODING_GUESSED", message);
  }

  /** `chunk` is the first that is not ASCII. */
  async function decide(chunk: Buffer, sampleStart?: number): Promise<void> {
    if (named !== undefined && isPlainlyUtf8(await sampleOf(content, sampleStart))) useUtf8();
    else if (named !== undefined) encoding = named;
    // Nearly every file takes this branch, which avoids loading the slow-to-import detector.
    else if (startsAsUtf8(chunk)) useUtf8();
    else await detect(await sampleOf(content, sampleStart));
  }

  /** `from` is given when an earlier reading is resumed. */
  function decoded(firstByte = 0, from?: TextPlace): AsyncGenerator<Buffer> {
    return decodeChunks(content.chunks(firstByte), { atStart: firstByte === 0, from });
  }

  async function* decodeChunks(
    source: AsyncIterable<Buffer> | Iterable<Buffer>,
    { atStart, from, sampleStart }: { atStart?: boolean; from?: TextPlace; sampleStart?: number },
  ): AsyncGenerator<Buffer> {
    let decode: Decoder | undefined;
    for await (const chunk of source) {
      // ASCII is the same in every candidate encoding, so detection waits for the first non-ASCII bytes.
      if (encoding === undefined && !isAscii(chunk)) await decide(chunk, sampleStart);
      if (!decode && encoding !== undefined) {
        checkPlace(from);
        decode = decoderFor(encoding, fastPath && !content.head.complete);
      }
      for (const text of decode ? decode(chunk) : [chunk]) {
        yield atStart && text.subarray(0, 3).equals(BOM) ? text.subarray(3) : text;
        if (text.length > 0) atStart = false;
      }
    }
    if (decode) yield* decode();
  }

  /** A position counts bytes of the decoded text, so it is valid only under the encoding that it was recorded with. */
  function checkPlace(from?: TextPlace): void {
    if (from?.encoding === undefined || encoding === undefined || from.encoding === encoding) return;
    if (!UTF8.test(from.encoding) || !UTF8.test(encoding)) throw new StartOver(undefined);
  }

  function chunks(from: TextPlace = { offset: 0, line: 1 }): AsyncIterable<Buffer> | Buffer[] {
    checkPlace(from);
    if (head.complete) return [head.bytes.subarray(from.offset)];
    // Only in uncompressed UTF-8 does a text offset map to a file offset. Otherwise, decode from the start and skip.
    const isUtf8Text = UTF8.test(encoding ?? from.encoding ?? "utf-8");
    if (content.gzipped || !isUtf8Text || from.offset < head.bytes.length)
      return without(from.offset, decoded(0, from));
    if (encoding === undefined && from.encoding !== undefined) useUtf8();
    return decoded(from.offset + (hasBom ? BOM.length : 0), from);
  }

  const isWide = start.subarray(0, 4).some((byte) => byte === 0) || /^(fffe|feff)/.test(start.toString("hex", 0, 2));
  if (hasBom || UTF8.test(named ?? "")) useUtf8();
  else if (named === undefined && isWide) await detect(start.subarray(0, WIDE_SAMPLE_BYTES));
  else if (/^utf-?(16|32)/i.test(named ?? "") && !start.includes(0) && start.includes(LF) && isUtf8(wholeOf(start)))
    useUtf8();
  else if (named !== undefined && !extendsAscii(named)) encoding = named;

  const head = await headOf(decoded(), HEAD_BYTES, content.head.complete);
  return {
    head,
    size: head.complete ? head.bytes.length : content.size,
    chunks,
    encoding: () => encoding ?? named,
    codePage: () => codePage,
    stored: content.file && {
      file: content.file,
      firstByte: hasBom ? BOM.length : 0,
      decode: (source, sampleStart) => decodeChunks(source, { sampleStart }),
      found: () => (encoding === undefined ? undefined : { encoding, codePage, notice }),
      adopt,
    },
  };
}

/** The kind of UTF-16 that a byte-order mark shows, or else two Latin letters at the start. */
function utf16Of(start: Buffer): string | undefined {
  const hex = start.toString("hex", 0, 4);
  if (/^(feff|00..00)/.test(hex)) return "utf-16-be";
  return /^..00..00/.test(hex) ? "utf-16-le" : undefined;
}

/** Whether ASCII bytes always mean ASCII. False for UTF-16, and for encodings that switch by escape sequences. */
function extendsAscii(encoding: string): boolean {
  return iconv().decode(ALL_ASCII, encoding) === ALL_ASCII.toString();
}

/** Whether a chunk is UTF-8, with at least one whole character that is not ASCII. */
function startsAsUtf8(chunk: Buffer): boolean {
  const whole = wholeOf(chunk);
  return isUtf8(whole) && !isAscii(whole);
}

/** Stores the detected code page in `readContext.inferred`. The text must have been read to its end. */
export function recordEncoding(text: Text, readContext: ReadContext): void {
  const encoding = text.codePage();
  if (encoding !== undefined) readContext.inferred = { ...readContext.inferred, encoding };
}

export async function decodeText(bytes: Buffer): Promise<string> {
  const text = await openText(contentOf(bytes), undefined, () => undefined);
  return (await headOf(text.chunks(), Infinity)).bytes.toString();
}

export async function* without(firstBytes: number, chunks: AsyncIterable<Buffer> | Buffer[]): AsyncGenerator<Buffer> {
  let left = firstBytes;
  for await (const chunk of chunks) {
    if (chunk.length > left) yield chunk.subarray(left);
    left = Math.max(0, left - chunk.length);
  }
}

/** Turns chunks into UTF-8. A call with no chunk ends the text. */
type Decoder = (chunk?: Buffer) => Buffer[];

function decoderFor(encoding: string, fastPath: boolean): Decoder {
  if (UTF8.test(encoding)) return utf8Checker();
  const decoder = iconv().getDecoder(encoding, { fatal: true });
  const transcode = fastPath ? singleByteTranscoder(encoding) : undefined;
  return (chunk) => {
    const pieces = chunk && transcode?.(chunk);
    if (pieces) return pieces;
    try {
      return [Buffer.from((chunk ? decoder.write(chunk) : decoder.end()) ?? "")];
    } catch {
      throw undecodable(encoding);
    }
  };
}

/** UTF-8 needs only checking, which is many times faster than decoding. */
export function utf8Checker(): Decoder {
  let carried: Buffer = NOTHING;
  return (chunk) => {
    const bytes = carried.length > 0 ? Buffer.concat([carried, chunk ?? NOTHING]) : (chunk ?? NOTHING);
    const whole = chunk ? wholeOf(bytes) : bytes;
    carried = Buffer.from(bytes.subarray(whole.length));
    if (!isUtf8(whole)) throw undecodable("UTF-8");
    return [whole];
  };
}

/** UTF-8 without its last character, if that may go on in the next chunk. */
function wholeOf(bytes: Buffer): Buffer {
  for (let at = bytes.length - 1; at >= Math.max(0, bytes.length - 4) && bytes[at]! >= 0x80; at--) {
    if (bytes[at]! >= 0xc0) return bytes.subarray(0, at);
  }
  return bytes;
}

function undecodable(encoding: string): HarvesterError {
  const hint = "Set source.encoding to the file's encoding, such as windows-1252, or save the whole file as UTF-8.";
  return new HarvesterError("ENCODING_INVALID", `it holds bytes that are not valid ${encoding}`, hint);
}
