import type { Postgres } from "../../clients/postgres.js";

/** Follows a relation down through views and partitions, and tells what lies beneath it. */
const ORIGIN = `WITH RECURSIVE
  uses(relation, catalog, used) AS (
    SELECT r.ev_class, d.refclassid, d.refobjid
      FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    UNION ALL SELECT inhparent, 'pg_class'::regclass::oid, inhrelid FROM pg_inherits),
  beneath(catalog, id) AS (
    SELECT 'pg_class'::regclass::oid, $1::regclass::oid
    UNION SELECT u.catalog, u.used FROM uses u JOIN beneath b ON b.catalog = 'pg_class'::regclass AND u.relation = b.id),
  relations(id) AS (SELECT id FROM beneath WHERE catalog = 'pg_class'::regclass),
  with_parents(id) AS (
    SELECT id FROM relations UNION SELECT i.inhparent FROM pg_inherits i JOIN with_parents p ON i.inhrelid = p.id)
  SELECT CASE
    WHEN pg_is_in_recovery() THEN 'a standby'
    WHEN EXISTS (SELECT FROM with_parents JOIN pg_subscription_rel ON srrelid = id) THEN 'a logical replica'
    WHEN EXISTS (SELECT FROM relations JOIN pg_class ON oid = id WHERE relkind = 'f') THEN 'a foreign table'
    WHEN EXISTS (SELECT FROM relations JOIN pg_class ON oid = id WHERE relkind = 'm') THEN 'a materialized view'
    WHEN EXISTS (SELECT FROM beneath JOIN pg_proc ON catalog = 'pg_proc'::regclass AND oid = id WHERE proretset)
      THEN 'a function'
  END`;

/**
 * Says why the server cannot show the transactions that write the table's rows, or gives undefined if it can.
 * `table` is a quoted name. A materialized view shows its rows only at a refresh, and a function may be `dblink`.
 */
export async function whyWritersAreHidden(database: Postgres, table: string): Promise<string | undefined> {
  const rows = await database.unlessRefused(() => database.rows(ORIGIN, [table]));
  if (!rows) return "This user may not see where the rows come from";
  const origin = rows[0]![0];
  return origin ? `The rows come from ${origin}, which does not show open transactions` : undefined;
}
