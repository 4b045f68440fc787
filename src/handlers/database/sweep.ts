import { isDeepStrictEqual } from "node:util";
import { Postgres, type PostgresLogin } from "../../clients/postgres.js";
import { copyCompact, JsonScanner } from "../../formats/json/scanner.js";
import { type Block, BlockBuilder } from "../../formats/reading.js";
import { DATABASE_DEFAULTS, type DatabaseSource, MAX_WINDOW_ROWS } from "../../schema/database-source.js";
import { digest } from "../../schema/digest.js";
import { LIMITS, MIB } from "../../schema/limits.js";
import { codeOf, HarvesterError, type Problem } from "../../schema/problem.js";
import { quote } from "../../schema/words.js";
import type { Ending, FeedContext, Stretch } from "../feed.js";
import { type Mark, openTransactions, settle } from "./horizon.js";
import { lookAtTop } from "./resets.js";
import { type Place, type PlaceTypes, Table, type TableRow, type Top } from "./table.js";

/** Every row up to the floor is stored, and no more can come there. Those above it that are stored are in the memory. */
interface TablePosition {
  /** A digest of what the places mean. */
  basis: string;
  types?: PlaceTypes;
  floor?: Place;
  top?: Top;
  marks: Mark[];
}

/** What one sweep will read, and how far it may raise the floor. */
interface Course {
  table: Table;
  top?: string;
  nextFloor?: string;
  hasFallen?: boolean;
}

const SAMPLED_ROWS = 1000;
/** Of the stored rows that have left a view. */
const ABSENT_ROWS_KEPT = 1000;
const PLACES_A_LINE = 5000;
const WAIT = { times: 25, ms: 200 };

const scanner = new JsonScanner();

/** One poll: it goes from the floor to the table's top in batches, and passes over the rows that are stored. */
export class Sweep {
  /** False after its last batch, and after one that was not committed. */
  hasMore = true;
  private readonly source: DatabaseSource;
  private readonly stored = new Set<string>();
  /** Stored rows that this sweep has yet to meet. Any that it never meets have been changed or deleted. */
  private unmet = new Set<string>();
  private database?: Postgres;
  private course?: Course;
  private position!: TablePosition;
  private reached?: Place;
  private missing: Problem[] = [];
  private isRespelled = false;

  constructor(
    private readonly login: PostgresLogin,
    private readonly context: FeedContext,
  ) {
    this.source = context.config.source as DatabaseSource;
  }

  nextBatch(): Stretch {
    const batch = { isLast: true, changesMemory: false };
    this.hasMore = false;
    return {
      name: this.source.table,
      records: () => this.read(batch),
      ending: () => this.ending(batch.changesMemory || this.isRespelled),
      afterCommit: () => Promise.resolve(void (this.hasMore = !batch.isLast)),
    };
  }

  close(): void {
    this.database?.close();
  }

  private async *read(batch: { isLast: boolean; changesMemory: boolean }): AsyncGenerator<Block> {
    const { context, source, stored } = this;
    const database = (this.database ??= await Postgres.connect(this.login, context.signal));
    await database.begin();
    const { table, top, nextFloor, hasFallen } = (this.course ??= await this.plot(database));
    const fallback = context.config.enrich ? DATABASE_DEFAULTS.enriched_batch_size : DATABASE_DEFAULTS.batch_size;
    const size = context.isSample ? SAMPLED_ROWS : (source.batch_size ?? fallback);
    // One row more shows whether the last one's place is its own.
    const range = { after: this.reached, floor: nextFloor, limit: size + this.unmet.size + 1 };
    let [count, last, lastBelow] = [0, "", ""];
    let hasPassedFloor = false;
    for await (const rows of top === undefined ? [] : table.rows({ ...range, top })) {
      const block = new BlockBuilder();
      for (const row of rows) {
        const { place, isAboveFloor } = row;
        if (place === last) throw notUnique(place, table);
        const isNew = !stored.has(place);
        hasPassedFloor ||= isAboveFloor;
        if (isNew && (count === size || (isAboveFloor && stored.size >= MAX_WINDOW_ROWS))) {
          if (count === size) batch.isLast = false;
          else this.missing.push(heldBack(this.position.marks));
          [count, this.reached] = [-1, last ? (JSON.parse(last) as Place) : this.reached];
          break;
        }
        if (isNew) addRow(block, row, ++count, table.facts.hasSpacedJson);
        else this.unmet.delete(place);
        if (isNew === isAboveFloor) batch.changesMemory = Boolean(isNew ? stored.add(place) : stored.delete(place));
        if (!isAboveFloor) lastBelow = place;
        last = place;
      }
      yield block.take();
      if (count < 0) break;
    }
    const isAtTop = count >= 0;
    if (nextFloor !== undefined && (isAtTop || hasPassedFloor)) this.position.floor = [nextFloor];
    else if (lastBelow) this.position.floor = JSON.parse(lastBelow) as Place;
    if (isAtTop && !hasFallen && this.unmet.size > 0) {
      // A row that has only left `where` or a view may come back, and is then no new row.
      const taken = source.where && (await table.taken([...this.unmet], this.position.floor));
      const gone = [...this.unmet].filter((place) => !taken?.has(place));
      for (const place of table.facts.isView ? gone.slice(0, -ABSENT_ROWS_KEPT) : gone)
        batch.changesMemory = stored.delete(place);
    }
    await database.end();
  }

  private async plot(database: Postgres): Promise<Course> {
    const { source, context } = this;
    const table = await Table.open(database, source, context.config.key);
    const basis = digest([source.table, source.cursor, table.key]);
    const earlier = context.position() as TablePosition | undefined;
    if (earlier && earlier.basis !== basis) throw unusable();
    const { types } = table.facts;
    this.isRespelled = !isDeepStrictEqual(earlier?.types ?? types, types);
    for await (const { places } of context.memory() as AsyncIterable<{ places: string[] }>)
      for (const place of this.isRespelled ? await table.respell(places).catch(unlessOtherKey) : places)
        this.stored.add(place);
    const { floor, top: before, marks = [] } = earlier ?? {};
    [this.unmet, this.reached, this.position] = [
      new Set(this.stored),
      floor,
      { basis, types, floor, top: before, marks },
    ];

    // The top is read first. Whoever may yet commit below it is then among those that are open.
    const { top: highest, hasFallen, problem, notice } = await lookAtTop(table, source.cursor, floor, before);
    const top = highest?.cursor;
    if (problem) this.missing.push(problem);
    if (notice) context.notify(notice);
    if (highest && !hasFallen) this.position.top = highest;
    if (await table.hasUnplaced(floor)) this.missing.push(unplaced(source));
    if (hasFallen) return { table, hasFallen };
    if (top === undefined || context.isSample) return { table, top };
    const now = await openTransactions(database);
    if (now.isReplica)
      context.notify({
        code: "DATABASE_IS_REPLICA",
        message: "A replica does not show open transactions, so only source.lookback_rows guards against late rows.",
      });
    // A number is drawn by writing. A time may be that of a transaction which has yet to write.
    return {
      table,
      top,
      nextFloor: await this.floorFor(table, database, {
        cursor: top,
        open: table.facts.isNumbered ? now.writing : now.all,
      }),
    };
  }

  private async floorFor(table: Table, database: Postgres, mark: Mark): Promise<string | undefined> {
    const { position, context, source } = this;
    const { floor } = position;
    const isTooMany = (above?: string): Promise<boolean> =>
      table.hasMoreThan(MAX_WINDOW_ROWS, above === undefined ? floor : [above]);
    const marks = [...position.marks, mark];
    for (let waits = 0; ; waits++) {
      const { settled, waiting } = settle(marks, await openTransactions(database));
      // One that has settled is kept while it is the highest, since the floor stays below it.
      position.marks =
        waiting.length > 0 && settled !== undefined ? [{ cursor: settled, open: [] }, ...waiting] : waiting;
      const usual =
        settled && (await table.floorBelow(settled, source.lookback_rows ?? DATABASE_DEFAULTS.lookback_rows, floor));
      if (!(await isTooMany(usual))) return usual;
      if (waiting.length === 0 || waits === WAIT.times) {
        if (waiting.length === 0)
          context.notify({
            code: "CURSOR_COARSE",
            message: `More than ${MAX_WINDOW_ROWS} rows share their ${source.cursor}. A row that gets the same one later is not read.`,
          });
        return settled && table.floorBelow(settled, 0, floor);
      }
      await context.clock.sleep(WAIT.ms, context.signal);
    }
  }

  private ending(changesMemory: boolean): Ending {
    const places = [...this.stored];
    const lines = Array.from({ length: Math.ceil(places.length / PLACES_A_LINE) }, (_, i) => ({
      places: places.slice(i * PLACES_A_LINE, (i + 1) * PLACES_A_LINE),
    }));
    const memory = places.length > 0 ? lines : null;
    return {
      position: structuredClone(this.position),
      memory: changesMemory ? memory : undefined,
      skipped: 0,
      missing: this.missing.splice(0),
    };
  }
}

function addRow(block: BlockBuilder, { json }: TableRow, record: number, maySpace: boolean): void {
  if (!maySpace && json.length < LIMITS.recordBytes / 4)
    return block.add(json, () => ({ position: { record }, raw: json }));
  const bytes = Buffer.from(json);
  const origin = { position: { record }, raw: json };
  if (bytes.length > LIMITS.recordBytes)
    return block.reject(origin, `it is larger than ${LIMITS.recordBytes / MIB} MiB`, false);
  if (scanner.scan(bytes, 0, bytes.length) < 0)
    return block.reject(origin, `it is nested deeper than ${LIMITS.nesting} levels`, false);
  if (scanner.spaced) origin.raw = bytes.toString("utf8", 0, copyCompact(bytes, 0, bytes.length, bytes, 0));
  block.add(origin.raw, () => origin);
}

function unusable(): HarvesterError {
  const hint = "Change them back, or give the pipeline a new id.";
  return new HarvesterError(
    "POSITION_UNUSABLE",
    "the pipeline has read another table, or by another cursor or key",
    hint,
  );
}

/** Stored values that a column's new type refuses are not values of that column any more. */
function unlessOtherKey(error: unknown): never {
  throw codeOf(error) === "DATABASE_REFUSED" ? unusable() : error;
}

function notUnique(place: string, { key }: Table): HarvesterError {
  const hint = `Give the top-level "key" enough columns to tell rows apart; it has: ${key.join(", ")}. A join must match one row at most.`;
  return new HarvesterError("KEY_NOT_UNIQUE", `two rows have the cursor and key ${quote(place)}`, hint);
}

function heldBack(marks: Mark[]): Problem {
  const processes = new Set(marks.flatMap(({ open }) => open.map((id) => id.split(":")[0])));
  return {
    code: "TRANSACTION_OPEN",
    message: `the rest waits, since ${MAX_WINDOW_ROWS} rows lie above one that an open transaction may still commit`,
    hint: `Nothing is lost: a later run or poll goes on. Look for the processes ${[...processes].slice(0, 10).join(", ")} in pg_stat_activity, and at pg_prepared_xacts.`,
  };
}

function unplaced({ cursor }: DatabaseSource): Problem {
  const hint = `Fill them in, or leave them out on purpose, as in "where": {"${cursor}": {"not": null}}.`;
  return { code: "CURSOR_NULL", message: `rows whose ${cursor} or key is null are not read`, hint };
}
