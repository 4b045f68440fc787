import { type Format, formatsThatTake, readingKeys } from "../../schema/sources/read-options.js";
import type { Doubt } from "./doubt.js";

// A reader that guesses, or refuses to, names the setting that decides the matter. That makes its notice, error or
// reject a doubt at that key.

const SETTING = /\b(?:source\.)?(csv\.\w+|excel\.sheet|(?<=source\.)encoding)\b/g;
const QUOTED = /"(?:[^"\\]|\\.)*"/g;
/** The values that follow a setting's name, as in `set csv.header_rows to 3. If not, set it to 1`. */
const PROPOSED = /(?:^|\bset it) to (true|false|\d+|"(?:[^"\\]|\\.)*")/g;
const ENCODING_NAME = /\b(?:windows-\d+|shift_jis|euc-\w+|gb18030|big5)\b/g;
const SECOND_HEADER = /header is on line (\d+)/;

/** The values that a setting may have, given the message that names it. */
const ALTERNATIVES: Record<string, (message: string) => unknown[]> = {
  encoding: (message) => [...(message.match(ENCODING_NAME) ?? []), "windows-1252", "windows-1250"],
  "excel.sheet": () => [1, "*"],
  "csv.date_order": () => ["dmy", "mdy"],
  "csv.decimal": () => [".", ","],
  "csv.delimiter": () => ["", " ", ":", "~", "^"],
  "csv.quote": () => ['"', "'"],
  "csv.escape": () => ["double", "backslash"],
  "csv.trim": () => [true, false],
  "csv.header": () => [true, false],
  "csv.one_table": () => [true],
  "csv.skip_rows": (message) =>
    SECOND_HEADER.exec(message)
      ?.slice(1)
      .map((line) => Number(line) - 1) ?? [],
};

/** Whether a source of this format takes the doubt's key. A message may show a bit of the file that only looks like one. */
export function appliesTo(format: Format, { key }: Doubt): boolean {
  const [, section, setting] = key.split(".") as [string, keyof typeof readingKeys, string?];
  if (section === "csv" && !Object.hasOwn(readingKeys.csv.properties, setting!)) return false;
  return formatsThatTake(section).some((one) => one === format);
}

/** A doubt for each setting that the message names, if there is a value to offer. `fileName` is what the reason starts with. */
export function doubtsIn(message: string, fileName: string): Doubt[] {
  // What is in quotes may be the user's text, and so names no setting.
  const ownWords = message.replace(QUOTED, (text) => "_".repeat(text.length));
  return [...ownWords.matchAll(SETTING)].flatMap(({ 0: whole, 1: setting, index }) => {
    const proposals = message.slice(index + whole.length).matchAll(PROPOSED);
    const proposed = [...proposals].map(([, value]) => JSON.parse(value!) as unknown);
    // The messages about an encoding or a sheet propose several values in one phrase.
    const isProposed = proposed.length > 0 && setting!.startsWith("csv.");
    const alternatives = isProposed ? proposed : (ALTERNATIVES[setting!]?.(message) ?? []);
    return alternatives.length > 0
      ? [{ key: `source.${setting}`, reason: `${fileName}: ${message}`, alternatives }]
      : [];
  });
}
