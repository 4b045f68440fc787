import { OBJECT } from "../../formats/json/index-layout.js";
import { type LazyRecord, ROOT } from "../../formats/json/lazy-record.js";

const RECORDS_SAMPLED = 16;

/** Collects the keys at the top of the first records of each block, for `Findings.present`. */
export class PresentKeys {
  private readonly names = new Set<string>();
  private sampled = 0;

  constructor(private readonly record: LazyRecord) {}

  sample(): void {
    const { record } = this;
    if (this.sampled === RECORDS_SAMPLED || record.kindOf(ROOT) !== OBJECT) return;
    this.sampled++;
    for (let member = record.first(ROOT); member < record.after(ROOT); member = record.after(member))
      this.names.add(record.nameOf(member));
  }

  take(): string[] {
    const names = [...this.names];
    this.names.clear();
    this.sampled = 0;
    return names;
  }
}
