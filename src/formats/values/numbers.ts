import type { DecimalMark } from "../../schema/stored/inferred-schema.js";

interface TypedNumber {
  /** The same digits, as a JSON number. */
  json: string;
  /** Written as ids and codes are: leading zeros, `+49`, or more digits than a double holds. */
  identifier: boolean;
  /** As likely a code as a number, unless the column also has plain ones: `(12)`, `1.200.300`. */
  doubtful: boolean;
  /** More likely a code, even among whole numbers: `12E345`, `2-`. */
  likelyCode: boolean;
  /** It has both a thousands mark and a decimal mark. */
  hasBothMarks: boolean;
}

type NumberReader = (text: string) => TypedNumber | undefined;

const MAX_INTEGER_DIGITS = 15;
const SPACES = " \u00a0\u202f\u2009";
const APOSTROPHES = "'\u2019";
const readers = new Map<string, NumberReader>();

/** `thousands` is one mark, "" for none, or undefined for any that can go with `mark`. */
export function numberReader(mark: DecimalMark, thousands?: string): NumberReader {
  const name = `${mark}${thousands ?? "any"}`;
  if (!readers.has(name)) readers.set(name, buildReader(mark, thousands));
  return readers.get(name)!;
}

function buildReader(mark: DecimalMark, thousands?: string): NumberReader {
  const any = `${mark === "." ? "," : "."}${SPACES}${APOSTROPHES}`;
  const marks = thousands === undefined ? any : ({ " ": SPACES, "'": APOSTROPHES }[thousands] ?? thousands);
  const western = `[1-9]\\d{0,2}(?<group>[${marks}])\\d{3}(?:\\k<group>\\d{3})*`;
  const indian = marks.includes(",") ? "|[1-9]\\d?(?:,\\d\\d)+,\\d{3}" : "";
  const pattern = new RegExp(
    `^(?<sign>[-+\u2212(])?(?<whole>\\d*|${western}${indian})(?:[${mark}](?<fraction>\\d*))?(?<exponent>[eE][-+]?\\d+)?(?<after>[-)])?$`,
  );
  return (text) => {
    const { sign, whole, group, fraction, exponent = "", after } = pattern.exec(text)?.groups ?? {};
    if (whole === undefined || (whole === "" && !fraction)) return undefined;
    if ((sign === "(") !== (after === ")") || (after === "-" && sign)) return undefined;
    const digits = whole.replace(/\D/g, "");
    const negative = after !== undefined || (sign !== undefined && sign !== "+");
    const json = `${negative ? "-" : ""}${digits.replace(/^0+/, "") || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
    const identifier =
      /^0\d/.test(digits) || digits.length > MAX_INTEGER_DIGITS || (sign === "+" && !fraction && !exponent);
    const codeLike = after !== undefined || fraction === "" || /^e\d/i.test(exponent) || group === " ";
    const isVersionLike = group === "." && digits.length > 6 && !negative;
    const doubtful = !fraction && (codeLike || isVersionLike);
    const isBare = !sign && !fraction && !group;
    const likelyCode = isBare && (after === "-" || /^e\d/i.test(exponent));
    return { json, identifier, doubtful, likelyCode, hasBothMarks: Boolean(group && fraction) };
  };
}
