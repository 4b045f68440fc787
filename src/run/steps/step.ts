import type { JsonTree } from "../../formats/json/tree.js";
import type { Unfit } from "../../formats/reading.js";

/** Changes or refuses one record. */
export interface TreeStep {
  apply(record: JsonTree): JsonTree | Unfit;
  /** Called after a unit's last record, if it had any, with the keys seen at the top of its first records. */
  end(present: string[]): void;
}
