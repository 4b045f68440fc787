import { isAscii, isUtf8 } from "node:buffer";
import { decode } from "iconv-lite";
import { MIB } from "../schema/limits.js";
import { HarvesterError } from "../schema/problem.js";
import { quote } from "../schema/words.js";
import type { Content } from "./content.js";

export const WESTERN = "windows-1252";

const CANDIDATES = [
  ...["utf-8", "utf-16", "utf-16-le", "utf-16-be"],
  ...[1250, 1251, 1252, 1253, 1254, 1255, 1256, 1257].map((number) => `windows-${number}`),
  ...["cp874", "cp932", "euc-jp", "gb18030", "big5", "cp949"],
];
const USUAL_NAMES: Partial<Record<string, string>> = { cp874: "windows-874", cp932: "shift_jis", cp949: "euc-kr" };

// The detector's first answer is wrong for one Western file in six, so its score is held against that of windows-1252.
const CLEAR_LEAD = 1.6;
const NO_LEAD = 1.25;

/** The two-byte characters of UTF-8 outside everyday Latin, Greek and Cyrillic. */
const RARE_LETTER = /[\u0250-\u036f\u0450-\u07ff]/;

export interface Detection {
  encoding: string;
  /** Whether the text itself shows it, so that it may settle later files. */
  isClear: boolean;
}

/** `earlier` is the code page of the pipeline's earlier files. Undefined means that the sample is no text. */
export async function detectEncoding(sample: Buffer, earlier?: string): Promise<Detection | undefined> {
  if (isMostlyUtf8(sample)) return { encoding: "utf-8", isClear: false };
  const { detectAll } = await import("jschardet");
  const scores = new Map<string, number>();
  for (const { encoding, confidence } of detectAll(sample, { detectEncodings: CANDIDATES, minimumThreshold: 0 })) {
    const name = encoding?.toLowerCase();
    if (name) scores.set(USUAL_NAMES[name] ?? name, confidence);
  }
  const [best] = scores.keys();
  if (best === undefined) return undefined;
  if (best.startsWith("utf-")) return { encoding: best, isClear: false };

  const leadOver = (other: string): number => (other === best ? 1 : scores.get(best)! / (scores.get(other) ?? 0));
  const readAlike = (one: string, other: string): boolean => decode(sample, one) === decode(sample, other);
  const choose = (encoding: string, isClear: boolean): Detection =>
    earlier !== undefined && readAlike(earlier, encoding)
      ? { encoding: earlier, isClear: false }
      : { encoding, isClear };

  if (leadOver(WESTERN) <= NO_LEAD) return choose(WESTERN, true);
  if (readAlike(best, WESTERN)) return choose(WESTERN, false);
  if (leadOver(WESTERN) > CLEAR_LEAD) return choose(best, true);
  if (earlier !== undefined && leadOver(earlier) <= CLEAR_LEAD) return { encoding: earlier, isClear: false };
  throw ambiguous(sample, best);
}

/** UTF-8 with a few stray bytes is to fail at those bytes. As a code page, all its other letters would be garbled. */
function isMostlyUtf8(sample: Buffer): boolean {
  const values = sample.toString("latin1").split("\n").filter(isNonAscii);
  const inUtf8 = values.filter((value) => isPlainlyUtf8(Buffer.from(value, "latin1")));
  return inUtf8.length > 0 && 2 * inUtf8.length >= values.length;
}

function ambiguous(sample: Buffer, other: string): HarvesterError {
  const words = sample
    .toString("latin1")
    .split(/[\n ]/)
    .map((word) => Buffer.from(word, "latin1"));
  const word = words.find((bytes) => decode(bytes, WESTERN) !== decode(bytes, other)) ?? sample;
  const reading = (encoding: string): string => `${quote(decode(word, encoding), 40)} in ${encoding}`;
  return new HarvesterError(
    "ENCODING_AMBIGUOUS",
    `its encoding is not clear: one word reads ${reading(WESTERN)} and ${reading(other)}`,
    `Set source.encoding to "${WESTERN}" or "${other}", whichever is right, or save the file as UTF-8.`,
  );
}

// No character of a code page has one of these among its bytes.
// eslint-disable-next-line no-control-regex
const VALUE_END = /[\0-\x1f,;"<>]/;
const SAMPLE_BYTES = 16 * 1024;
const ASCII_SAMPLE_BYTES = 256;
/** The search for a sample ends at whichever comes first. The bytes count from the first that is not ASCII. */
const SEARCHED = { values: 10_000, bytes: 16 * MIB };

/**
 * A file's distinct values that are not ASCII, one a line, and a few that are. The detector scores a language, so given
 * a whole export it would judge the English of the other columns, and call Polish names windows-1252.
 */
export async function sampleOf(content: Content): Promise<Buffer> {
  const values = new Set<string>();
  let length = 0;
  for await (const found of nonAsciiValues(content)) {
    for (const value of found) {
      if (length >= SAMPLE_BYTES || values.has(value)) continue;
      values.add(value);
      length += value.length;
    }
    if (length >= SAMPLE_BYTES) break;
  }

  const start = content.head.bytes.toString("latin1", 0, SAMPLE_BYTES);
  let asciiLength = 0;
  for (const value of new Set(start.split(VALUE_END))) {
    if (!/[a-z]/i.test(value) || isNonAscii(value) || asciiLength + value.length >= ASCII_SAMPLE_BYTES) continue;
    asciiLength += value.length + 1;
    values.add(value);
  }
  return Buffer.from(`\n${[...values].join("\n")}\n`, "latin1");
}

/** For each chunk, its values as Latin-1 text. */
async function* nonAsciiValues(content: Content): AsyncGenerator<string[]> {
  const searched = { values: 0, bytes: 0 };
  /** The last value may go on in the next chunk. */
  let open = "";
  for await (const chunk of content.chunks()) {
    // Of plain ASCII only the end matters, which may start a value.
    const isPlain = isAscii(chunk) && !isNonAscii(open);
    const text = open + chunk.toString("latin1", isPlain ? Math.max(0, chunk.length - SAMPLE_BYTES) : 0);
    const values = text.split(VALUE_END);
    open = isPlain ? values.pop()!.slice(-SAMPLE_BYTES) : values.pop()!;
    const found = values.filter(isNonAscii);
    yield found;
    searched.values += found.length;
    if (searched.values > 0) searched.bytes += chunk.length;
    if (searched.values > SEARCHED.values || searched.bytes > SEARCHED.bytes) return;
    if (open.length <= MIB) continue;
    // A value with no end in sight is cut at a space, which is inside no character.
    open = open.slice(0, Math.max(open.lastIndexOf(" "), 0)) || open;
    break;
  }
  yield [open].filter(isNonAscii);
}

function isNonAscii(latin1: string): boolean {
  return /[\x80-\xff]/.test(latin1);
}

/**
 * Whether a sample that was said to be in a code page is UTF-8 after all. Two letters of a code page can spell one of
 * UTF-8 by chance, as ÓŁ in windows-1250 spells ӣ, so one or two from its rare blocks prove nothing.
 */
export function isPlainlyUtf8(sample: Buffer): boolean {
  if (!isUtf8(sample)) return false;
  const letters = new Set(sample.toString().match(/\P{ASCII}/gu));
  return letters.size > 2 || [...letters].some((letter) => !RARE_LETTER.test(letter));
}
