import fc from "fast-check";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { Postgres } from "../../../src/clients/postgres.js";
import { BlockBuilder } from "../../../src/formats/read-context.js";
import { Table } from "../../../src/handlers/database/table.js";
import { runPipeline } from "../../../src/index.js";
import { tableWorld } from "../../support/events.js";
import { check } from "../../support/fuzz.js";
import { withServers } from "../../support/world.js";

const oneOf = (texts) => fc.constantFrom(...texts.split("|"));
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(""));
const between = (min, max) => fc.integer({ min, max }).map(String);
const padded = (min, max, width) => between(min, max).map((digits) => digits.padStart(width, "0"));
const CONTROLS = Array.from({ length: 31 }, (_, i) => String.fromCharCode(i + 1));
const text = fc.oneof(
  fc.string({
    unit: fc.constantFrom(...CONTROLS, ...'"\\\\"/\' ,{}[]tC+-é€😀\x7f\u2028\ufeff'),
    maxLength: 40,
    size: "max",
  }),
  fc.string({ maxLength: 70, size: "max" }),
  oneOf("|null|NULL|\\N|t|NaN"),
);
const notNumbers = oneOf("NaN|Infinity|-Infinity|-0");
const infinities = oneOf("infinity|-infinity");
const day = joined(padded(1, 4700, 4), oneOf("-01-|-02-|-12-"), padded(1, 28, 2));
const clock = joined(padded(0, 23, 2), oneOf(":00:00|:59:59"), oneOf("|.5|.000001|.123456|.120"));
const zone = oneOf("+00|-08|+05:30|+00:53:28");
const era = oneOf("|| BC");
const space = oneOf("||| |\n|\t\r\n ");
const { json } = fc.letrec((tie) => {
  const listed = (item) => fc.array(item, { maxLength: 3 }).map((items) => items.join(","));
  const key = joined(space, text.map(JSON.stringify), space, oneOf(":"));
  const value = fc.oneof(
    { maxDepth: 3 },
    oneOf(String.raw`1.10|-0|1E+5|12345678901234567890123|true|null|"\u00e9\/"|"\ud83d\ude00"|"\\"|"a  b"`),
    text.map(JSON.stringify),
    joined(oneOf("["), space, listed(tie("json")), oneOf("]")),
    joined(oneOf("{"), space, listed(joined(key, tie("json"))), oneOf("}")),
  );
  return { json: joined(space, value, space) };
});
const arrayOf = (value) => fc.array(fc.option(value), { maxLength: 3 });
const timestamp = joined(day, oneOf(" "), clock, zone, era);

/** Types that have an order, so that they can be a cursor or a key. */
const ORDERED = {
  boolean: oneOf("t|f"),
  smallint: between(-32768, 32767),
  integer: fc.integer().map(String),
  bigint: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
  real: fc.oneof(fc.float().map(String), notNumbers),
  float8: fc.oneof(fc.double().map(String), notNumbers),
  numeric: fc.oneof(joined(fc.bigInt().map(String), oneOf("|.0|.250|e-40|e30")), notNumbers),
  "numeric(12, 3)": fc.oneof(between(-999, 999), oneOf("NaN|0.0004")),
  text,
  "varchar(200)": text,
  "char(80)": text,
  name: text,
  '"char"': oneOf('a|"|\\|é'),
  bytea: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  uuid: fc.uuid(),
  date: fc.oneof(joined(day, era), infinities, oneOf("5874897-12-31")),
  time: fc.oneof(clock, oneOf("24:00")),
  timetz: joined(clock, zone),
  timestamp: fc.oneof(timestamp, infinities, oneOf("10000-01-01|294276-12-31 23:59:59.999999")),
  timestamptz: fc.oneof(timestamp, infinities, oneOf("10000-01-01|294276-12-30 23:59:59.999999")),
  "timestamptz(0)": timestamp,
  interval: oneOf("0|1 year -2 days|-00:00:00.000001|100000 hours|1.5 months"),
  jsonb: json,
  money: between(-99999, 99999),
  oid: between(0, 4294967295),
  inet: oneOf("10.1.2.3|10.0.0.0/8|::1"),
  varbit: oneOf("|0101"),
  tstzrange: oneOf("empty|[2026-01-01,)|(0044-03-15 BC,2026-01-01]"),
  mood: oneOf('calm|so "so"'),
  colour: oneOf("red|green"),
  amount: fc.oneof(between(-99, 99), notNumbers),
  flag: oneOf("t|f"),
  moment: fc.oneof(timestamp, infinities),
  "text[]": arrayOf(text),
  "float8[]": arrayOf(notNumbers),
  "timestamptz[]": arrayOf(timestamp),
  "int[]": oneOf("{}|{{1,2},{3,NULL}}|[0:1]={1,2}"),
};
const VALUES = {
  ...ORDERED,
  json,
  document: json,
  "json[]": arrayOf(json),
  pair: oneOf('(,)|(1,"2026-01-01 10:00+02")'),
  point: oneOf("(1.5,NaN)"),
  xml: oneOf('<a b="1"> é </a>'),
};
const TYPES = `CREATE TYPE mood AS ENUM ('calm', 'so "so"'); CREATE TYPE pair AS (n int, at timestamptz);
  CREATE DOMAIN amount AS numeric; CREATE DOMAIN flag AS boolean; CREATE DOMAIN document AS json;
  CREATE DOMAIN zoned AS timestamptz; CREATE DOMAIN moment AS zoned; CREATE TYPE colour AS ENUM ('red', 'green');
  CREATE FUNCTION paint(colour) RETURNS json LANGUAGE sql RETURN json_build_object('colour', $1::text);
  CREATE CAST (colour AS json) WITH FUNCTION paint`;
const ROLE_SETTINGS = {
  TimeZone: "'Asia/Kolkata'",
  DateStyle: "'German'",
  IntervalStyle: "postgres_verbose",
  extra_float_digits: "-3",
  bytea_output: "escape",
  standard_conforming_strings: "off",
};

const tables = fc
  .tuple(fc.constantFrom(...Object.keys(ORDERED)), fc.shuffledSubarray(Object.keys(VALUES), { maxLength: 12 }))
  .chain(([keyType, types]) =>
    fc.record({
      types: fc.constant([keyType, ...types]),
      names: fc.uniqueArray(oneOf("t|r|j0|to_json|A b|\"|\\|é😀|\n|\x01|$1|a.b|select|x'|0"), { minLength: 13 }),
      rows: fc.array(fc.tuple(ORDERED[keyType], ...types.map((type) => fc.option(VALUES[type]))), { minLength: 4 }),
      isJoined: fc.boolean(),
      takesEvery: fc.constantFrom(1, 1, 2),
    }),
  );

async function connect(url) {
  const login = { url: new URL(url), timeoutMs: 60_000, redact: String };
  const database = await Postgres.connect(login, new AbortController().signal);
  onTestFinished(database.close);
  return database;
}

/** All that a scan can learn of a table's rows. */
async function readRows(database, source, key, fastPath, takesEvery = 1) {
  const read = { places: [], aboveFloor: [], lines: "", origins: [], rejects: [] };
  await database.begin();
  const table = await Table.open(database, source, key);
  for await (const rows of await table.rows({ top: "1000", floor: "2" }, fastPath)) {
    const before = read.places.length;
    const indexes = [...rows.places.keys()].filter((index) => (before + index) % takesEvery === 0);
    const block = rows.block(indexes, read.origins.length + read.rejects.length + 1);
    read.places.push(...rows.places);
    read.aboveFloor.push(...rows.places.map((_, index) => rows.isAboveFloor(index)));
    read.lines += block.lines.toString("latin1");
    read.origins.push(...Array.from({ length: block.count }, (_, index) => block.origin(index)));
    read.rejects.push(...block.rejects);
  }
  await database.end();
  return read;
}

/** What a run stores, without what differs from run to run. */
async function stored(world, id, source, rest, fastPath) {
  const options = { settings: world.settings, tuning: { fastPath } };
  const { counts, errors, notices } = await runPipeline(world.config(source, { id, ...rest }), options);
  const rejects = Object.values(await world.contents(`rejected/${id}/`)).flatMap((text) => text.trim().split("\n"));
  const log = Object.values(await world.contents(`state/${id}/log/`)).map((text) => JSON.parse(text));
  return {
    counts,
    errors,
    notices,
    files: await world.contents(`harvest/${id}/`),
    rejects: rejects.map((line) => JSON.parse(line)).map(({ position, raw, reason }) => ({ position, raw, reason })),
    floors: log.flatMap(({ advance }) => (advance ? [advance.position.database.floor] : [])),
    state: await world.contents(`state/${id}/memory/`),
  };
}

withServers(["postgres"], "the kernel gives what row_to_json gives", () => {
  test("for any types, names and values, whatever the role's own settings", async () => {
    const world = await tableWorld(TYPES);
    for (const [name, value] of Object.entries(ROLE_SETTINGS))
      await world.sql(`ALTER DATABASE "${world.id}" SET ${name} = ${value}`);
    const database = await connect(world.url);
    await world.sql("SET synchronous_commit = off");
    const property = fc.asyncProperty(tables, async ({ types, names, rows, isJoined, takesEvery }) => {
      const quoted = types.map((_, i) => pg.escapeIdentifier(names[i]));
      const columns = types.map((type, i) => `${quoted[i]} ${type}`);
      await world.sql(`DROP TABLE IF EXISTS b CASCADE; CREATE UNLOGGED TABLE b (rev int, ${columns});
        CREATE VIEW keys AS SELECT rev, ${quoted[0]} FROM b`);
      const tuples = rows.map((row, n) => `(${n}, ${row.map((_, i) => `$${n * row.length + i + 1}`)})`);
      await world.sql(`INSERT INTO b VALUES ${tuples}`, rows.flat(1));
      const join = [{ table: "b", on: { rev: "rev" }, columns: names.slice(1, types.length) }];
      const source = isJoined ? { table: "keys", cursor: "rev", join } : { table: "b", cursor: "rev" };
      const reference = await readRows(database, source, [names[0]], false, takesEvery);
      expect(reference.places).toHaveLength(rows.length);
      expect(await readRows(database, source, [names[0]], true, takesEvery)).toEqual(reference);
    });
    await check(property, 100);
  });

  test.each([
    ["JSON at the limit of nesting", "(repeat('[ ', 252 + n) || repeat(E'\\n]', 252 + n))::json v", 2],
    ["a row past the limit of size", "repeat(chr(1), CASE n WHEN 3 THEN 5600000 ELSE n END) v", 1],
    ["white space past the limit of size", "('[' || repeat(' ', (n = 3)::int << 25) || ']')::json v", 1],
    ["text that is not UTF-8", "('\\x61ff62c3'::bytea)::text v", 0],
    ["a zone that a view sets", "set_config('TimeZone', 'Asia/Kolkata', true) z, to_timestamp(-n * 1e9) v", 0],
    ["the most columns", Array.from({ length: 1598 }, (_, i) => `NULL::int ${"c".repeat(50)}${i}`).join(), 0],
  ])("for %s", async (_, columns, rejected) => {
    const world = await tableWorld(`CREATE CAST (bytea AS text) WITHOUT FUNCTION;
      CREATE VIEW t AS SELECT n id, n rev, ${columns} FROM generate_series(1, 5) n`);
    const database = await connect(world.url);
    const source = { table: "t", cursor: "rev" };
    const reference = await readRows(database, source, ["id"], false);
    expect(reference.rejects).toHaveLength(rejected);
    expect(await readRows(database, source, ["id"], true)).toEqual(reference);
  });

  test("for a join with too many columns to select one by one", async () => {
    const names = Array.from({ length: 1662 }, (_, i) => `c${i}`);
    const nulls = (some) => some.map((name) => `NULL::int ${name}`).join();
    const world = await tableWorld(`CREATE VIEW t AS SELECT 1 id, 1 rev, ${nulls(names.slice(0, 831))};
      CREATE VIEW b AS SELECT 1 id, ${nulls(names.slice(831))}`);
    const source = { table: "t", cursor: "rev", join: [{ table: "b", on: { id: "id" }, columns: names.slice(831) }] };
    const { lines } = await readRows(await connect(world.url), source, ["id"], true);
    expect(Object.keys(JSON.parse(lines))).toEqual(["id", "rev", ...names]);
  });

  test("over pages, batches and runs, with steps that reject", async () => {
    const world = await tableWorld("CREATE TABLE t (id int PRIMARY KEY, rev int, note text)");
    const insert = "INSERT INTO t SELECT n, n / 7, repeat('é\"', n % 300) FROM generate_series($1::int, $2, $3) n";
    const steps = { filter: "id % 7 > 0", contract: { properties: { note: { minLength: 1 } } } };
    const expectSame = async () => {
      const reference = await stored(world, "reference", { batch_size: 2500 }, steps, false);
      expect(await stored(world, "fast", { batch_size: 2500 }, steps, true)).toEqual(reference);
      return reference.counts;
    };
    await world.sql(insert, [2, 12_000, 2]);
    expect(await expectSame()).toMatchObject({ read: 6000, rejected: 35 });
    await world.sql(insert, [11_001, 17_000, 2]);
    expect(await expectSame()).toMatchObject({ read: 3000 });
  });

  test("and ordinary rows stay on the fast path", async () => {
    const world = await tableWorld(`${TYPES}; CREATE TABLE t AS SELECT gen_random_uuid() id, now() rev, n * 1.5 amount,
      E'é "a"\\n' note, '{"a": [1, {}]}'::jsonb doc, ARRAY[n] list, 'calm'::mood, NULL::date FROM generate_series(1, 500) n`);
    const added = vi.spyOn(BlockBuilder.prototype, "add");
    expect((await stored(world, "fast", {}, { key: ["id"] }, true)).counts).toMatchObject({ written: 500 });
    expect(added).toHaveBeenCalledTimes(0);
    await stored(world, "reference", {}, { key: ["id"] }, false);
    expect(added).toHaveBeenCalledTimes(500);
  });
});
