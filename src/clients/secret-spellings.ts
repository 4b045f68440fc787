import { escapeComponent } from "./http/message.js";

// The ways in which a server may spell a secret when it repeats it.

export const HIDDEN = "[hidden]";

/** A longer value is a key or certificate, which is never sent. It would also be too large for a pattern. */
const LONGEST_PATTERN = 8192;
/** A character of three bytes is spelled with up to 15, as `%25E2%2582%25AC`. */
const MAX_SPELLING_RATIO = 16;
const XML_ENTITIES: Record<string, string> = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos" };
/** No letter or digit comes before, except as the end of an escape such as `\n` or `%3D`. */
const WORD_START = String.raw`(?:(?<![A-Za-z0-9])|(?<=\\[nrt]|%[0-9A-F]{2}))`;
const WORD_END = "(?![A-Za-z0-9])";

/** Whether a text is too unusual to stand in data by chance, unlike "password" or "20260101". */
export function isDistinctive(secret: string): boolean {
  return secret.length >= 16 || (secret.length >= 8 && !/^([a-z]+|\d+)$/i.test(secret));
}

/** The spellings that Harvester's own requests and messages give a secret. */
export function plainSpellingsOf(secret: string): string[] {
  return [
    secret,
    escapeComponent(secret),
    new URLSearchParams({ "": secret }).toString().slice(1),
    JSON.stringify(secret).slice(1, -1),
    // Lower case, as when the secret is part of a host name.
    secret.toLowerCase(),
  ];
}

/**
 * Finds a secret in text, or in bytes that were read as Latin-1: plain, escaped for a URL, JSON, XML or CSV, or inside
 * base64. A secret that is not distinctive is found only as a whole word.
 */
export function patternOf(secret: string): RegExp {
  const start = secret.slice(0, LONGEST_PATTERN);
  if (!isDistinctive(secret)) return new RegExp(WORD_START + escapable(start) + WORD_END, "g");
  return new RegExp([...new Set([start, ...base64SpellingsOf(start)])].map(escapable).join("|"), "gi");
}

/**
 * Inside longer base64, a secret has one of three encodings, depending on its byte offset. The edge characters depend
 * on the neighbouring bytes, and are left out.
 */
function base64SpellingsOf(secret: string): string[] {
  const bytes = Buffer.from(secret);
  return [0, 1, 2].flatMap((offset) => {
    const shifted = Buffer.concat([Buffer.alloc(offset), bytes]);
    const first = Math.ceil((offset * 8) / 6);
    const end = Math.floor((shifted.length * 8) / 6);
    return [shifted.toString("base64").slice(first, end), shifted.toString("base64url").slice(first, end)];
  });
}

/** A pattern for `text` in which each non-alphanumeric character may be escaped in any way, since servers differ. */
function escapable(text: string): string {
  return text.replace(/[^A-Za-z0-9]/gu, (mark) => `(?:${spellingsOfMark(mark).join("|")})`);
}

function spellingsOfMark(mark: string): string[] {
  const hex = (code: number, digits: number): string => code.toString(16).toUpperCase().padStart(digits, "0");
  const units = mark.split("").map((unit) => hex(unit.charCodeAt(0), 4));
  const bytes = [...Buffer.from(mark)].map((byte) => hex(byte, 2));
  const code = mark.codePointAt(0)!;
  // JSON inside a JSON string has up to three backslashes, and a URL inside a URL has %25.
  const spellings = [
    String.raw`\\{0,3}` + units.map((unit) => `\\u${unit}`).join(""),
    units.map((unit) => String.raw`\\{1,2}u${unit}`).join(""),
    bytes.map((byte) => `%(?:25)?${byte}`).join(""),
    `&#(?:0?${code}|x${hex(code, 2)});`,
  ];
  if (bytes.length > 1) spellings.push(bytes.map((byte) => `\\x${byte}`).join(""));
  if (mark === " ") spellings.push(String.raw`\+`);
  if (mark === '"') spellings.unshift('""');
  if (mark in XML_ENTITIES) spellings.unshift(`&${XML_ENTITIES[mark]};`);
  return spellings;
}

/** An edit of a text in which no replacement depends on more than `reach` characters around its place. */
export interface TextChange {
  change: (text: string) => string;
  reach: number;
}

/** The most characters that a match of a secret's pattern can span, with what it looks at on both sides. */
export function reachOf(secret: string): number {
  return MAX_SPELLING_RATIO * Math.min(secret.length, LONGEST_PATTERN) + 256;
}

/**
 * For a body with this start and size, a function that applies `change` to the text of any piece of it. That leaves
 * every other byte as it is, and gives the same buffer if nothing changes.
 */
export function codecOf(start: Buffer, size: number): (piece: Buffer, change: TextChange["change"]) => Buffer {
  const firstZero = start.indexOf(0);
  const isUtf16 = firstZero >= 0 && size % 2 === 0;
  const isBigEndian = isUtf16 && firstZero % 2 === 0;
  const encoding = isUtf16 ? "utf16le" : "latin1";
  return (piece, change) => {
    const text = (isBigEndian ? Buffer.from(piece).swap16() : piece).toString(encoding);
    const changed = change(text);
    if (changed === text) return piece;
    const bytes = Buffer.from(changed, encoding);
    return isBigEndian ? bytes.swap16() : bytes;
  };
}
