import type { Config } from "../../schema/config/config.js";

/** A choice that the sample did not settle. The config has the key only if its value is safe to assume. */
export interface Doubt {
  /** The key, with dots, as in `source.csv.decimal`. */
  key: string;
  reason: string;
  /** Values that the key may have instead. */
  alternatives: unknown[];
}

export interface Draft<Source extends Config["source"] = Config["source"]> {
  config: Config & { source: Source };
  doubts: Doubt[];
}
