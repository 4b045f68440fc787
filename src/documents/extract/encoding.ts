import { isAscii, isUtf8 } from "node:buffer";
import { detectEncoding, OTHER_ALPHABET, sampleFrom, SEARCHED_BYTES, WESTERN } from "../../lib/code-page.js";
import { iconv } from "../../lib/iconv.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Remark } from "../../schema/documents/documents.js";

// Tika guesses an encoding from a file's start alone, and often wrongly if the file is short. So text that does not
// declare its encoding is sent to it as UTF-8 with a byte-order mark.

export interface Recoded {
  bytes: Buffer;
  warning?: Remark;
}

const BYTE_ORDER_MARK = Buffer.from("\ufeff");
const HEAD_BYTES = 8192;
const UNICODE_MARK = /^(?:efbbbf|fffe|feff)/;
/** Tika knows these, and `detectEncoding` does not. */
const OLDER_CYRILLIC = /^(?:KOI8-R|IBM866|ISO-8859-5)$/;

/** Undefined if the file can go to Tika as it is. `guessed` is the encoding that Tika took it to have. */
export async function inUtf8(type: string, bytes: Buffer, guessed = ""): Promise<Recoded | undefined> {
  if (!type.startsWith("text/") || isAscii(bytes) || declaresEncoding(type, bytes)) return undefined;
  if (isUtf8(bytes)) return guessed === "UTF-8" ? undefined : { bytes: Buffer.concat([BYTE_ORDER_MARK, bytes]) };
  if (OLDER_CYRILLIC.test(guessed) && isMostlyCyrillic(bytes)) return undefined;
  const readAs = (encoding: string): Buffer => Buffer.from(`\ufeff${iconv().decode(bytes, encoding)}`);
  try {
    const sample = sampleOf(bytes);
    const found = await detectEncoding(sample);
    if (found)
      return { bytes: readAs(hasOnlyLoneLetters(iconv().decode(sample, found.encoding)) ? WESTERN : found.encoding) };
  } catch (error) {
    if (!(error instanceof HarvesterError)) throw error;
  }
  const message = `Its encoding is not clear, and it was read as ${WESTERN}. If letters look wrong, save it as UTF-8`;
  return { bytes: readAs(WESTERN), warning: { code: "ENCODING_AMBIGUOUS", message } };
}

/** NUL bytes are a sign of UTF-16. */
function declaresEncoding(type: string, bytes: Buffer): boolean {
  const head = bytes.subarray(0, HEAD_BYTES);
  if (UNICODE_MARK.test(head.toString("hex", 0, 3)) || head.includes(0)) return true;
  return type === "text/html" && /<meta\b[^<>]*charset\s*=/i.test(head.toString("latin1"));
}

/** Letters of another alphabet that never form a word are Western signs: in Thai's code page, ° and ± are letters. */
function hasOnlyLoneLetters(text: string): boolean {
  return OTHER_ALPHABET.test(text) && !/\P{ASCII}{2}/u.test(text);
}

/** In Western text, letters outside ASCII are the few. */
function isMostlyCyrillic(bytes: Buffer): boolean {
  const words = bytes.toString("latin1", 0, HEAD_BYTES).match(/[a-z]*[\x80-\xff][a-z\x80-\xff]+/gi) ?? [];
  return 2 * words.filter((word) => !/[a-z]/i.test(word)).length > words.length;
}

function sampleOf(bytes: Buffer): Buffer {
  let start = 0;
  while (isAscii(bytes.subarray(start, start + HEAD_BYTES))) start += HEAD_BYTES;
  const end = start + SEARCHED_BYTES;
  return sampleFrom(bytes, bytes.subarray(start, end), end >= bytes.length);
}
