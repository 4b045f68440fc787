import type { DocumentCounts } from "./documents.js";
import type { Problem } from "./problem.js";

/** Records, where `read = written + rejected + skipped`. */
export interface Counts {
  read: number;
  written: number;
  rejected: number;
  skipped: number;
}

export interface StoredFile {
  key: string;
  records: number;
  bytes: number;
  sha256: string;
}

/** Something the user should know that lost no record. */
export interface Notice {
  code: string;
  message: string;
  source?: string;
}

export type RunState = "completed" | "partial" | "failed" | "cancelled";

/** What a run has done so far. */
export interface Tally {
  counts: Counts;
  files: StoredFile[];
  notices: Notice[];
  errors: Problem[];
  /** The full lengths of the lists, which keep their first 1,000 entries. */
  totals: { files: number; notices: number; errors: number };
}

export interface Receipt extends Tally {
  pipeline: string;
  run_id: string;
  /** That of the job. */
  correlation_id?: string;
  state: RunState;
  started_at: string;
  finished_at: string;
  /** The documents that reached a lasting state in this run, members included. */
  documents?: DocumentCounts;
}

export type TallyPart = Partial<Omit<Tally, "totals">>;

export const LIST_LIMIT = 1000;

export function noCounts(): Counts {
  return { read: 0, written: 0, rejected: 0, skipped: 0 };
}

export function emptyTally(): Tally {
  return { counts: noCounts(), files: [], notices: [], errors: [], totals: { files: 0, notices: 0, errors: 0 } };
}

export function addCounts(total: Counts, part: Counts): void {
  for (const name of ["read", "written", "rejected", "skipped"] as const) total[name] += part[name];
}

export function addToTally(
  tally: Tally,
  { counts = noCounts(), files = [], notices = [], errors = [] }: TallyPart,
): void {
  const keep = <T>(list: T[], more: T[]): number => {
    list.push(...more.slice(0, LIST_LIMIT - list.length));
    return more.length;
  };
  addCounts(tally.counts, counts);
  tally.totals.files += keep(tally.files, files);
  tally.totals.notices += keep(tally.notices, notices);
  tally.totals.errors += keep(tally.errors, errors);
}
