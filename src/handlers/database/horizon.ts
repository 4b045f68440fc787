import { APPLICATION_NAME, type Postgres } from "../../clients/postgres.js";

/** The highest cursor at some moment, and the transactions that could then still commit a row below it. */
export interface Mark {
  cursor: string;
  open: string[];
}

interface Transactions {
  /** Each is a process id and its transaction's virtual id, which it has from its start. */
  all: string[];
  /** Those that have written, or drawn from a sequence. */
  writing: string[];
  /** A prepared transaction has left its process, so it may be any of the earlier ones. */
  hasPrepared: boolean;
  isReplica: boolean;
}

/** Any user may read these, though not what another's session is doing. */
const OPEN = `SELECT l.pid || ':' || l.virtualtransaction,
    bool_or(l.locktype = 'transactionid' OR (l.locktype = 'relation' AND l.mode NOT IN ('AccessShareLock', 'RowShareLock')))
  FROM pg_locks l JOIN pg_stat_activity a USING (pid)
  WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND a.pid <> pg_backend_pid()
    AND NOT (a.application_name = $1 AND a.backend_xid IS NULL) GROUP BY 1`;
const OTHERS = "SELECT EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()), pg_is_in_recovery()";

export async function openTransactions(database: Postgres): Promise<Transactions> {
  await database.rows("SELECT pg_stat_clear_snapshot()");
  const rows = await database.rows(OPEN, [APPLICATION_NAME]);
  const [[prepared, replica] = []] = await database.rows(OTHERS);
  const idsOf = (some: typeof rows): string[] => some.map(([id]) => id!);
  return {
    all: idsOf(rows),
    writing: idsOf(rows.filter(([, writes]) => writes === "t")),
    hasPrepared: prepared === "t",
    isReplica: replica === "t",
  };
}

/**
 * The highest cursor below which every row is committed or rolled back, and the marks that still wait. Only the oldest
 * and the newest of those are kept: the first is the next to settle, and the last settles the most.
 */
export function settle(marks: Mark[], { all, hasPrepared }: Transactions): { settled?: string; waiting: Mark[] } {
  const last = hasPrepared ? -1 : marks.findLastIndex(({ open }) => !open.some((id) => all.includes(id)));
  const waiting = marks.slice(last + 1);
  return { settled: marks[last]?.cursor, waiting: waiting.length > 2 ? [waiting[0]!, waiting.at(-1)!] : waiting };
}
