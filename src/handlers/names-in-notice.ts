import { quoteAll } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";

const NAMES_SHOWN = 5;

/** A colon and the first few names. Empty for a pipeline of documents, which may redact its files' names. */
export function namesInNotice(names: string[], config: Config): string {
  return config.documents ? "" : `: ${quoteAll(names, NAMES_SHOWN)}`;
}
