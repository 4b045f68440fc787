import { iconv } from "../../lib/iconv.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { WESTERN } from "../../lib/code-page.js";

const DECLARATION = /^\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"']+)["']/;

/** The encoding that an XML declaration names. One behind a byte-order mark does not count. */
export function declaredEncoding(head: Buffer): string | undefined {
  const name = DECLARATION.exec(head.toString("latin1", 0, 300))?.[1];
  // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
  if (name === undefined || /^utf-?16/i.test(name)) return undefined;
  // As in browsers, these names all mean windows-1252.
  if (/^(iso-?8859-1|latin-?1|(windows-|cp)1252|(us-)?ascii)$/i.test(name)) return WESTERN;
  if (iconv().encodingExists(name)) return name;
  throw new HarvesterError(
    "ENCODING_INVALID",
    `it declares the unknown encoding ${quote(name)}`,
    "Set source.encoding.",
  );
}
