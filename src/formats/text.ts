import { isAscii, isUtf8 } from "node:buffer";
import { getDecoder } from "iconv-lite";
import { HarvesterError } from "../schema/problem.js";
import { type Content, contentOf, type Head, HEAD_BYTES, headOf } from "./content.js";
import type { Notify } from "./reading.js";

/** A file's text as UTF-8 bytes, without a byte-order mark. */
export interface Text {
  head: Head;
  /** About how many bytes it has. */
  size: number;
  /** Starts anew on each call: from the beginning, or from a place that an earlier reading reached. */
  chunks(from?: TextPlace): AsyncIterable<Buffer> | Iterable<Buffer>;
  /** Undefined while all that was read is ASCII. */
  encoding(): string | undefined;
}

export interface TextPlace {
  offset: number;
  line: number;
  /** The text's encoding, as far as it was known there. */
  encoding?: string;
}

// No detector tells Windows code pages apart reliably, so any other must be named in the config.
const DETECTED = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "windows-1252"];
const SAMPLE_BYTES = 16 * 1024;
export const UTF8 = /^utf-?8$/i;
const BOM = Buffer.from("\ufeff");
const NOTHING = Buffer.alloc(0);

export async function openText(content: Content, named: string | undefined, notify: Notify): Promise<Text> {
  let encoding = named;

  async function* decoded(start = 0): AsyncGenerator<Buffer> {
    let decode = named === undefined ? undefined : decoderFor(named);
    let atStart = start === 0;
    for await (const [chunk, ahead] of withLookahead(content.chunks(start))) {
      // ASCII reads the same in every candidate, so the question waits for the first bytes that are not.
      const wide = atStart && chunk.subarray(0, 4).some((byte) => byte === 0 || byte >= 0xfe);
      if (!decode && (wide || !isAscii(chunk))) {
        encoding ??= await detect(Buffer.concat([chunk, ahead]), wide, notify);
        decode = decoderFor(encoding);
      }
      const text = decode ? decode(chunk) : chunk;
      yield atStart && text.subarray(0, 3).equals(BOM) ? text.subarray(3) : text;
      atStart = false;
    }
    if (decode) yield decode();
  }

  /** Only in plain UTF-8 does a place in the text tell the place in the file. */
  function decodedFrom(from: TextPlace): AsyncIterable<Buffer> {
    const isUtf8Text = UTF8.test(encoding ?? from.encoding ?? "utf-8");
    if (content.gzipped || !isUtf8Text || from.offset < head.bytes.length) return without(from.offset, decoded());
    encoding ??= from.encoding;
    return decoded(from.offset + (content.head.bytes.subarray(0, 3).equals(BOM) ? 3 : 0));
  }

  const head = await headOf(decoded(), HEAD_BYTES, content.head.complete);
  return {
    head,
    size: head.complete ? head.bytes.length : content.size,
    chunks: (from = { offset: 0, line: 1 }) => (head.complete ? [head.bytes.subarray(from.offset)] : decodedFrom(from)),
    encoding: () => encoding,
  };
}

export async function decodeText(bytes: Buffer): Promise<string> {
  const text = await openText(contentOf(bytes), undefined, () => undefined);
  return (await headOf(text.chunks(), Infinity)).bytes.toString();
}

async function* without(firstBytes: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let left = firstBytes;
  for await (const chunk of chunks) {
    if (chunk.length > left) yield chunk.subarray(left);
    left = Math.max(0, left - chunk.length);
  }
}

async function detect(bytes: Buffer, wide: boolean, notify: Notify): Promise<string> {
  const { detect } = await import("jschardet");
  const telling = wide ? bytes : Buffer.from(bytes.toString("latin1").replace(/[^\x80-\xff]+/g, " "), "latin1");
  const found = detect(telling.subarray(0, SAMPLE_BYTES), { detectEncodings: DETECTED }).encoding?.toLowerCase();
  if (!found) throw undecodable("UTF-8, UTF-16 or windows-1252");
  if (found === "windows-1252") {
    notify(
      "ENCODING_GUESSED",
      "The file is not UTF-8 and was read as windows-1252. If letters look wrong, set source.encoding.",
    );
  }
  // The detector leaves the byte order to the mark, and the decoder does not read it.
  return found === "utf-16" && bytes[0] === 0xfe ? "utf-16-be" : found;
}

/** Turns chunks into UTF-8. A call with no chunk ends the text. */
function decoderFor(encoding: string): (chunk?: Buffer) => Buffer {
  if (UTF8.test(encoding)) return utf8Checker();
  const decoder = getDecoder(encoding, { fatal: true });
  return (chunk) => {
    try {
      return Buffer.from((chunk ? decoder.write(chunk) : decoder.end()) ?? "");
    } catch {
      throw undecodable(encoding);
    }
  };
}

/** UTF-8 needs only checking, which is many times faster than decoding. */
function utf8Checker(): (chunk?: Buffer) => Buffer {
  let carried: Buffer = NOTHING;
  return (chunk) => {
    const bytes = carried.length > 0 ? Buffer.concat([carried, chunk ?? NOTHING]) : (chunk ?? NOTHING);
    // The last character may go on in the next chunk.
    let whole = bytes.length;
    while (chunk && whole > Math.max(0, bytes.length - 4) && bytes[whole - 1]! >= 0x80)
      if (bytes[--whole]! >= 0xc0) break;
    if (bytes[whole]! < 0xc0) whole = bytes.length;
    carried = Buffer.from(bytes.subarray(whole));
    if (!isUtf8(bytes.subarray(0, whole))) throw undecodable("UTF-8");
    return bytes.subarray(0, whole);
  };
}

/** Pairs each chunk with the bytes after it, so that a sample never ends inside its first character. */
async function* withLookahead(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<[Buffer, Buffer]> {
  let held: Buffer | undefined;
  let next: Buffer = NOTHING;
  for await (const chunk of chunks) {
    next = next.length > 0 ? Buffer.concat([next, chunk]) : chunk;
    if (next.length < 64) continue;
    if (held) yield [held, next.subarray(0, 64)];
    [held, next] = [next, NOTHING];
  }
  if (held) yield [held, next];
  if (next.length > 0) yield [next, NOTHING];
}

function undecodable(encoding: string): HarvesterError {
  const hint = "Set source.encoding to the file's encoding, such as windows-1252, or save the whole file as UTF-8.";
  return new HarvesterError("ENCODING_INVALID", `it holds bytes that are not valid ${encoding}`, hint);
}
