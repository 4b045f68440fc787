import type { Respelling } from "../../schema/stored/erasures.js";

/** A double holds this many digits exactly. */
const EXACT_DIGITS = 15;

/** What these functions of `transform` do to a value's text. Each gives an erased value again when it is given it. */
const RESPELLINGS: Record<Respelling, (text: string) => string> = {
  string: (text) => text,
  number: (text) => (isShortNumber(text) ? String(Number(text)) : text),
  lowercase: (text) => text.toLowerCase(),
  uppercase: (text) => text.toUpperCase(),
  trim: (text) => text.replace(/[ \t\n\r]+/g, " ").replace(/^ | $/g, ""),
};

export function isRespelling(name: string): name is Respelling {
  return Object.hasOwn(RESPELLINGS, name);
}

/** The text after each of the functions, in order. */
export function respelled(text: string, respellings: Respelling[]): string {
  return respellings.reduce((result, name) => RESPELLINGS[name](result), text);
}

function isShortNumber(text: string): boolean {
  return /^-?\d/.test(text) && Number.isFinite(Number(text)) && text.replace(/^[-0]+|\./g, "").length <= EXACT_DIGITS;
}
