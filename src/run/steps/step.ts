import type { JsonTree } from "../../formats/json/tree.js";
import type { Unfit } from "../../formats/reading.js";

/** Changes or refuses one record. */
export interface TreeStep {
  apply(record: JsonTree): JsonTree | Unfit;
  /** The paths that no record given to it has had. */
  unmatched(): string[];
  /** `present` are the keys at the top of the first records. */
  report(unmatched: string[], present: string[]): void;
}
