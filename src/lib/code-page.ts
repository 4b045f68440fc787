import { isUtf8 } from "node:buffer";
import { iconv } from "./iconv.js";
import { MIB } from "./limits.js";
import { HarvesterError } from "./problem.js";
import { quote } from "./words.js";

export const WESTERN = "windows-1252";

const CANDIDATES = [
  ...["utf-8", "utf-16", "utf-16-le", "utf-16-be"],
  ...[1250, 1251, 1252, 1253, 1254, 1255, 1256, 1257].map((number) => `windows-${number}`),
  ...["cp874", "cp932", "euc-jp", "gb18030", "big5", "cp949"],
];
const USUAL_NAMES: Partial<Record<string, string>> = { cp874: "windows-874", cp932: "shift_jis", cp949: "euc-kr" };

// The detector's top answer is wrong for one Western file in six, so these thresholds apply to the ratio of its score
// to that of windows-1252.
const CLEAR_LEAD = 1.6;
const NO_LEAD = 1.25;

/** The two-byte characters of UTF-8 outside everyday Latin, Greek and Cyrillic. */
const RARE_LETTER = /[\u0250-\u036f\u0450-\u07ff]/;

export const OTHER_ALPHABET = /[\p{sc=Cyrillic}\p{sc=Greek}\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Thai}]/u;

export interface Detection {
  encoding: string;
  /** Whether the text itself shows the encoding clearly enough for later files to inherit it. */
  isClear: boolean;
}

/** `earlier` is the code page of the pipeline's earlier files. Undefined means that the sample is no text. */
export async function detectEncoding(sample: Buffer, earlier?: string): Promise<Detection | undefined> {
  if (isMostlyUtf8(sample)) return { encoding: "utf-8", isClear: false };
  const { detectAll } = await import("jschardet");
  const scores = new Map<string, number>();
  for (const { encoding, confidence } of detectAll(sample, { detectEncodings: CANDIDATES, minimumThreshold: 0 })) {
    const name = encoding?.toLowerCase();
    if (name && !mixesAlphabets(sample, USUAL_NAMES[name] ?? name)) scores.set(USUAL_NAMES[name] ?? name, confidence);
  }
  const [best] = scores.keys();
  if (best === undefined) return undefined;
  if (best.startsWith("utf-")) return { encoding: best, isClear: false };

  const leadOver = (other: string): number => (other === best ? 1 : scores.get(best)! / (scores.get(other) ?? 0));
  const readAlike = (one: string, other: string): boolean =>
    iconv().decode(sample, one) === iconv().decode(sample, other);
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

/**
 * Whether most non-Latin words would also contain Latin letters, the sign of a wrong guess. For example, the detector
 * clearly prefers windows-1251 for Italian, which turns Caffè into Caffи.
 */
function mixesAlphabets(sample: Buffer, encoding: string): boolean {
  // Unicode holds every alphabet, so a mix in it is no sign of a wrong guess.
  if (encoding.startsWith("utf-")) return false;
  const words =
    iconv()
      .decode(sample, encoding)
      .match(/\p{L}+/gu) ?? [];
  const foreign = words.filter((word) => OTHER_ALPHABET.test(word));
  const mixed = foreign.filter((word) => /[a-z]/i.test(word));
  return 2 * mixed.length > foreign.length;
}

/** UTF-8 with a few stray bytes should fail at those bytes. Read as a code page, its other letters would be garbled. */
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
  const word = words.find((bytes) => iconv().decode(bytes, WESTERN) !== iconv().decode(bytes, other)) ?? sample;
  const reading = (encoding: string): string => `${quote(iconv().decode(word, encoding), 40)} in ${encoding}`;
  return new HarvesterError(
    "ENCODING_AMBIGUOUS",
    `its encoding is not clear: one word reads ${reading(WESTERN)} and ${reading(other)}`,
    `Set source.encoding to "${WESTERN}" or "${other}", whichever is right, or save the file as UTF-8.`,
  );
}

// Splitting at these bytes is safe: no multi-byte character of a code page contains one.
// eslint-disable-next-line no-control-regex
const VALUE_END = /[\0-\x1f,;"<>]/;
const SAMPLE_BYTES = 16 * 1024;
const ASCII_SAMPLE_BYTES = 256;
/** How much is searched for the sample, from the first chunk that is not ASCII. */
export const SEARCHED_BYTES = 4 * MIB;

/**
 * What the detector is given: a file's distinct values that are not ASCII, one a line, and a few that are. It scores a
 * language, so given a whole export it would judge the English of the other columns, and call Polish names windows-1252.
 * `start` is the start of the file, and `bytes` the part to search, which is `complete` if it reaches the file's end.
 */
export function sampleFrom(start: Buffer, bytes: Buffer, complete: boolean): Buffer {
  const values = bytes.toString("latin1").split(VALUE_END);
  // The last value may be cut inside a character.
  if (!complete && values.length > 1) values.pop();
  const firstValues = start.toString("latin1", 0, SAMPLE_BYTES).split(VALUE_END);
  const asciiWords = firstValues.filter((value) => /[a-z]/i.test(value) && !isNonAscii(value));
  const sample = [
    ...firstDistinct(values.filter(isNonAscii), SAMPLE_BYTES),
    ...firstDistinct(asciiWords, ASCII_SAMPLE_BYTES).filter(({ length }) => length < ASCII_SAMPLE_BYTES),
  ];
  return Buffer.from(`\n${sample.join("\n")}\n`, "latin1");
}

function firstDistinct(values: string[], maxLength: number): string[] {
  const chosen = new Set<string>();
  let length = 0;
  for (const value of values) {
    if (length >= maxLength) break;
    if (!chosen.has(value)) length += value.length + 1;
    chosen.add(value);
  }
  return [...chosen];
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
