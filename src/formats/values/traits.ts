import { hasShortYear, readDate, readTime } from "./dates.js";
import { numberReader } from "./numbers.js";

// Traits: bit flags for the types that one value could have. A column's type must be possible for all its values.
export const POINT = 1;
export const COMMA = 2;
export const BOOLEAN = 4;
export const DMY = 8;
export const MDY = 16;
export const TIME = 32;
/** A date with a two-digit year. */
export const SHORT_YEAR = 64;
/** Ambiguous: valid under both decimal marks or both date orders, with different results. */
export const TWO_WAYS = 128;
/** A date with dots, which by custom has the day first. */
export const DOTTED = 256;
/** As likely a code as a number or date. See `TypedNumber` and `TypedDate`. */
export const DOUBTFUL = 512;
export const IDENTIFIER = 1024;
/** An ambiguous (`TWO_WAYS`) number that contains a comma. */
export const HAS_COMMA = 2048;
/** See `TypedNumber`. */
export const LIKELY_CODE = 4096;
/** `1e-7`, which no code looks like. */
export const SIGNED_EXPONENT = 8192;
/** See `TypedDate`. */
export const NEUTRAL = 16384;
/** `1.250,00`, which cannot be a list as `38,40` can. */
export const GROUPED_WITH_COMMA = 32768;
/** A workbook's text cell that would otherwise have some of these traits. */
export const TEXT_CELL = 65536;

export const NUMBER = POINT | COMMA;
export const DATE = DMY | MDY;

/** Longer text is never a number or a date, and need not be searched. */
export const MAX_TYPED_LENGTH = 400;
const NULL_WORDS = /^(?:NA|N\/A|NaN|NULL|#N\/A)$/i;

export function isNullWord(text: string): boolean {
  return text.length <= 4 && NULL_WORDS.test(text);
}

/** `text` is trimmed. Under a `pinned` number type, an identifier is a number like any other. */
export function traitsOf(text: string, thousands?: string, pinned = false): number {
  if (text.length > MAX_TYPED_LENGTH) return 0;
  if (/^-?[1-9]\d{0,14}$/.test(text)) return NUMBER;
  if (!/\d/.test(text)) return /^(?:true|false)$/i.test(text) ? BOOLEAN : 0;

  // A code such as M-001; a month or weekday has three letters.
  if (/^[a-z]{1,2}[^a-z]/i.test(text)) return 0;

  const mayBeNumber = !/[a-df-z]/i.test(text);
  const point = mayBeNumber ? numberReader(".", thousands)(text) : undefined;
  const comma = mayBeNumber ? numberReader(",", thousands)(text) : undefined;
  if (point || comma) {
    const fits = (number: typeof point): boolean => number !== undefined && (pinned || !number.identifier);
    const readings = (fits(point) ? POINT : 0) | (fits(comma) ? COMMA : 0);
    if (readings === 0) return IDENTIFIER;
    const twoWays = readings === NUMBER && point!.json !== comma!.json;
    const doubt = twoWays ? TWO_WAYS | (text.includes(",") ? HAS_COMMA : 0) : 0;
    const { doubtful, likelyCode } = (point ?? comma)!;
    const asCode = (doubtful ? DOUBTFUL : 0) | (likelyCode ? LIKELY_CODE : 0);
    const asQuantity = (/e[-+]/i.test(text) ? SIGNED_EXPONENT : 0) | (comma?.hasBothMarks ? GROUPED_WITH_COMMA : 0);
    return readings | doubt | asCode | asQuantity;
  }
  const date = readDate(text);
  if (date) {
    const twoWays = date.dmy && date.mdy && date.dmy !== date.mdy;
    const readings = (date.dmy ? DMY : 0) | (date.mdy ? MDY : 0);
    const asCode = (date.doubtful ? DOUBTFUL : 0) | (date.neutral ? NEUTRAL : 0);
    return readings | (twoWays ? TWO_WAYS : 0) | (date.dotted ? DOTTED : 0) | asCode;
  }
  if (readTime(text)) return TIME;
  return hasShortYear(text) ? SHORT_YEAR : 0;
}
