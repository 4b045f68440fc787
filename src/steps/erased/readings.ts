import { unescape as unescapeUrl } from "node:querystring";
import { decodeXML } from "entities/decode";
import { TEXT_MARK, withLineBreaks } from "../../formats/values/sheet-cells.js";

const JSON_ESCAPE = /\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])/g;

function unescapeJson(text: string): string {
  return text.includes("\\") ? text.replace(JSON_ESCAPE, (escape) => JSON.parse(`"${escape}"`) as string) : text;
}

/** The text as it is, and with each kind of escape undone that it may have been written with. */
export function* readingsOf(text: string): Generator<string> {
  let reading = text;
  // A message quotes a row of JSON by escaping it once more.
  for (let depth = 0; depth <= 2; depth++) {
    yield reading;
    if (reading.includes('""')) yield reading.replaceAll('""', '"');
    if (reading.includes(TEXT_MARK)) yield withLineBreaks(reading).replaceAll('""', '"');
    if (reading.includes("&") && /&#?\w+;/.test(reading)) yield decodeXML(reading);
    if (reading.includes("%") && /%[0-9a-f]{2}/i.test(reading)) yield unescapeUrl(reading);
    const unescaped = unescapeJson(reading);
    if (unescaped === reading) return;
    reading = unescaped;
  }
}

/** The texts that bytes of an unknown encoding may stand for. */
export function textsOf(bytes: Buffer): string[] {
  const utf8 = bytes.toString();
  const texts = utf8.includes("\ufffd") ? [utf8, bytes.toString("latin1")] : [utf8];
  // UTF-16 of either byte order reads as little-endian from the first byte or from the second.
  return bytes.includes(0) ? [...texts, bytes.toString("utf16le"), bytes.toString("utf16le", 1)] : texts;
}
