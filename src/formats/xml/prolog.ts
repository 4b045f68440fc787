import { encodingExists } from "iconv-lite";
import { HarvesterError } from "../../schema/problem.js";
import { quote } from "../../schema/words.js";

const DECLARATION = /^\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"']+)["']/;

/** The encoding that an XML declaration names. One behind a byte-order mark does not count. */
export function declaredEncoding(head: Buffer): { encoding?: string; western?: boolean } {
  const name = DECLARATION.exec(head.toString("latin1", 0, 300))?.[1];
  // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
  if (name === undefined || /^utf-?16/i.test(name)) return {};
  // Editors save such files as UTF-8 and leave the declaration. The detector tells those two apart.
  if (/^(iso-?8859-1|latin-?1|(windows-|cp)1252|(us-)?ascii)$/i.test(name)) return { western: true };
  if (encodingExists(name)) return { encoding: name };
  throw new HarvesterError(
    "ENCODING_INVALID",
    `it declares the unknown encoding ${quote(name)}`,
    "Set source.encoding.",
  );
}
