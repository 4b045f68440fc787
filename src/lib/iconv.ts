import { createRequire } from "node:module";
import type * as Iconv from "iconv-lite";

let loaded: typeof Iconv | undefined;

/** The iconv-lite package. It is loaded on demand, since most text is UTF-8. */
export function iconv(): typeof Iconv {
  return (loaded ??= createRequire(import.meta.url)("iconv-lite") as typeof Iconv);
}
