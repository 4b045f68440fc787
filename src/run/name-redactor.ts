import type { Notice } from "../schema/stored/receipt.js";
import type { Outcome } from "./batch.js";

/** Redacts personal data from upload names in everything a run reports. A pipeline with documents has one. */
export interface NameRedactor {
  name(name: string): string;
  /** For a notice or an error. */
  remark<T extends Notice>(remark: T): T;
  /** Redacts the outcome's notices and error, and gives its change the names that receipts and events show. */
  outcome(outcome: Outcome): Promise<Outcome>;
}
