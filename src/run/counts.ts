import type { Counts } from "../schema/receipt.js";

export function recordsIn(files: { records: number }[]): number {
  return files.reduce((sum, { records }) => sum + records, 0);
}

export function countsOf(written: number, rejected: number, skipped: number): Counts {
  return { read: written + rejected + skipped, written, rejected, skipped };
}
