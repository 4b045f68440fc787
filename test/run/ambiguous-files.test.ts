import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { until } from "../support/cli.js";
import { crashAtEveryWrite, gatedStore } from "../support/faults.js";
import { sftpWorld } from "../support/sftp.js";
import { codes, hoursLater, newWorld, withServers } from "../support/world.js";

const AMOUNTS = {
  "march.csv": 'Date,Text,Amount\n2026-03-13,rent,"-1.250,00"\n2026-03-28,pay,"2.400,50"\n',
  "april.csv": "Date,Text,Amount\n2026-04-01,rent,-1.250\n2026-04-02,pay,2.400\n",
};
const DATES = {
  "march.csv": "Date;Text;Amount\n13/03/2026;rent;-1.250,00\n28/03/2026;pay;2.400,50\n",
  "april.csv": "Date;Text;Amount\n01/04/2026;rent;-1.250,00\n02/04/2026;fee;-3,00\n",
};
const PINS = { columns: { Date: { type: "datetime" }, Amount: { type: "number", strict: true } } };
const ALL_AMOUNTS = [-1250, -1250, 2400, 2400.5];
const ALL_DATES = ["2026-03-13", "2026-03-28", "2026-04-01", "2026-04-02"];

const valuesOf = async (world, key) => (await world.lines()).map((line) => JSON.parse(line)[key]).sort();
const storedIn = async (world, name) => JSON.parse((await world.harvest())[`${name}.json`]);

async function worldWith(files) {
  const world = await newWorld();
  for (const [name, content] of Object.entries(files)) await world.upload(name, content);
  return world;
}

/** Uploads each file and runs, and returns the last receipt. */
async function runEach(world, files, changes) {
  let receipt;
  for (const [name, content] of files) {
    await world.upload(name, content);
    receipt = await world.run(changes);
  }
  return receipt;
}

describe("an ambiguous file waits for the other files of its run", () => {
  test.each([
    ["a file", {}],
    ["a very large file", { type: "very-large-file" }],
  ])("so that %s is never published with a wrong decimal mark", async (_, source) => {
    const world = await worldWith(AMOUNTS);
    const receipt = await world.run({ source });
    expect(receipt).toMatchObject({ state: "completed", counts: { read: 4, written: 4 } });
    expect(await valuesOf(world, "Amount")).toEqual(ALL_AMOUNTS);
    expect(await world.store.list(`staging/${world.id}/`)).toEqual([]);
  });

  test.each([
    ["no pins", {}],
    ["pins", PINS],
  ])("so that its dates are read at once, with %s", async (_, source) => {
    const world = await worldWith(DATES);
    expect(await world.run({ source })).toMatchObject({ state: "completed", counts: { read: 4 }, errors: [] });
    expect(await valuesOf(world, "Date")).toEqual(ALL_DATES);
  });

  test("so that another file decides its code page", async () => {
    const latin1 = (names) => Buffer.from(`id,text\n${names.map((name, i) => `${i},${name}\n`).join("")}`, "latin1");
    const world = await worldWith({
      "a.csv": latin1(["Logroño", "Cádiz", "Málaga", "A Coruña"]),
      "b.csv": latin1(["Genève", "Rue du Rhône", "Besançon", "Château-Thierry"]),
    });
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 8 } });
    expect(await valuesOf(world, "text")).toContain("Logroño");
  });

  test("and fails once if none of them settles it", async () => {
    const world = await worldWith({ "april.csv": DATES["april.csv"], "may.csv": "Date;Amount\n2026-05-01;1\n" });
    expect(await world.run({ source: PINS })).toMatchObject({
      state: "partial",
      errors: [{ source: "april.csv", message: expect.stringContaining("day or the month first") }],
    });
  });

  test.each([
    ["proves its guess", "0.5", 31],
    ["says nothing", "5", 31],
    ["disproves its guess", '"0,5"', 61],
  ])("and is converted a second time only if it must be, when the last file %s", async (_, last, conversions) => {
    const days = Array.from({ length: 30 }, (_, day) => [`day-${day}.csv`, `day,kwh\n${day},1.250\n`]);
    const world = await worldWith({ ...Object.fromEntries(days), "last.csv": `day,kwh\n31,${last}\n` });
    let staged = 0;
    const store = gatedStore(world.settings, (step) => (staged += Number(step.startsWith("before stage"))));
    expect(await world.run({}, { store })).toMatchObject({ state: "completed", counts: { written: 31 } });
    expect(staged).toBe(conversions);
  });
});

describe("a file that came before the evidence", () => {
  test("is stored with a notice, and converted again when a later run disproves the guess", async () => {
    const world = await newWorld();
    const first = await runEach(world, [["april.csv", AMOUNTS["april.csv"]]]);
    expect(first.notices).toMatchObject([{ code: "COLUMN_READING_GUESSED", source: "april.csv" }]);
    const second = await runEach(world, [["march.csv", AMOUNTS["march.csv"]]]);
    expect(second.state).toBe("completed");
    expect(second.notices.at(-1)).toMatchObject({ code: "READING_CORRECTED", source: "april.csv" });
    expect(await valuesOf(world, "Amount")).toEqual(ALL_AMOUNTS);
    expect(codes((await world.run()).notices)).toEqual(["NOTHING_NEW"]);
  });

  test("gets dates in place of the text that it was left as", async () => {
    const world = await newWorld();
    await runEach(world, Object.entries(DATES).reverse());
    expect(await valuesOf(world, "Date")).toEqual(ALL_DATES);
  });

  test("is left alone once its guess was proved, whatever comes later", async () => {
    const world = await newWorld();
    const files = ["1.250", "0.5", '"2,5"'].map((kwh, day) => [`${day}.csv`, `day,kwh\n${day},${kwh}\n`]);
    expect(await runEach(world, files)).toMatchObject({ counts: { written: 1 } });
    expect(await valuesOf(world, "kwh")).toEqual([0.5, 1.25, 2.5]);
  });

  test("makes one run partial if it is gone, and is corrected when it comes again", async () => {
    const world = await newWorld();
    await runEach(world, [["april.csv", AMOUNTS["april.csv"]]]);
    await world.store.remove(`upload/${world.id}/april.csv`);
    expect(await runEach(world, [["march.csv", AMOUNTS["march.csv"]]])).toMatchObject({
      state: "partial",
      errors: [{ code: "READING_DISPROVED", source: "april.csv", message: expect.stringContaining('"Amount"') }],
    });
    expect(await world.run()).toMatchObject({ state: "completed" });
    await runEach(world, [["april.csv", AMOUNTS["april.csv"]]]);
    expect(await valuesOf(world, "Amount")).toEqual(ALL_AMOUNTS);
  });
});

test.each([
  ["together", []],
  ["after April alone", ["april.csv"]],
])("the amounts are right after a kill at any write, %s", async (_, earlier) => {
  await crashAtEveryWrite(async (dyingStore) => {
    const world = await newWorld();
    await runEach(
      world,
      earlier.map((name) => [name, AMOUNTS[name]]),
    );
    for (const [name, content] of Object.entries(AMOUNTS))
      if (!earlier.includes(name)) await world.upload(name, content);
    await world.run({}, { store: dyingStore(world) }).catch(() => undefined);
    expect(await world.run({}, { clock: hoursLater(1) })).toMatchObject({ state: "completed" });
    expect(await valuesOf(world, "Amount")).toEqual(ALL_AMOUNTS);
    expect(await verify(world.store, world.id)).toMatchObject({ problems: [] });
  });
});

describe("an edit that converts every file again", () => {
  test.each([
    ["encoding", { source: { encoding: "utf-8" } }],
    ["skip_rows", { source: { csv: { skip_rows: 0 } } }],
    ["pins", { source: PINS }],
  ])("keeps the decimal mark of a file that is gone, when it adds %s", async (_, edit) => {
    const world = await newWorld();
    await runEach(world, Object.entries(AMOUNTS));
    await world.store.remove(`upload/${world.id}/march.csv`);
    await world.upload("may.csv", "Date,Text,Amount\n2026-05-01,fee,3.000\n");
    expect(await world.run(edit)).toMatchObject({ state: "completed", notices: [] });
    expect(await valuesOf(world, "Amount")).toEqual([...ALL_AMOUNTS, 3000]);
  });

  test.each([{ decimal: "," }, { thousands: "." }])("keeps a proof through adding and removing %j", async (csv) => {
    const world = await newWorld();
    await runEach(world, Object.entries(AMOUNTS));
    await world.store.remove(`upload/${world.id}/march.csv`);
    await world.run({ source: { csv } });
    await world.upload("may.csv", "Date,Text,Amount\n2026-05-01,fee,3.000\n");
    expect(await world.run()).toMatchObject({ state: "completed" });
    expect(await valuesOf(world, "Amount")).toEqual([...ALL_AMOUNTS, 3000]);
  });

  test.each([{ decimal: "," }, { thousands: "." }])("keeps what %j read, when that is removed", async (csv) => {
    const world = await worldWith({ "april.csv": AMOUNTS["april.csv"] });
    await world.run({ source: { csv } });
    expect((await world.run()).notices).toMatchObject([
      { code: "NOTHING_NEW", message: "Converted 1 file again, with the same result." },
    ]);
    expect(await valuesOf(world, "Amount")).toEqual([-1250, 2400]);
  });

  test("keeps a file's reading, although later files have proved the other", async () => {
    const world = await newWorld();
    const days = ["13/03/2026", "01/04/2026", "05/13/2026"];
    await runEach(
      world,
      days.map((day, i) => [`${3 - i}.csv`, `Date;Amount\n${day};1\n`]),
    );
    await world.run({ source: { encoding: "utf-8" } });
    expect(await valuesOf(world, "Date")).toEqual(["2026-03-13", "2026-04-01", "2026-05-13"]);
  });

  test("keeps each file's types, although a later file has made the column text", async () => {
    const world = await newWorld();
    const cells = ["5", "pending", "7"];
    await runEach(
      world,
      cells.map((cell, i) => [`${3 - i}.csv`, `id,v\n${i},${cell}\n`]),
    );
    const before = await world.harvest();
    await world.upload("4.csv", "id,v\n4,8\n");
    await world.run({ source: { encoding: "utf-8" } });
    expect(await world.harvest()).toMatchObject(before);
    expect([await storedIn(world, "3.csv"), await storedIn(world, "4.csv")]).toMatchObject([[{ v: 5 }], [{ v: "8" }]]);
  });
});

withServers(["sftp"], "an ambiguous file on an SFTP server", () => {
  test.each(["keep", "move", "delete"])("waits for the other files, under after: %s", async (after) => {
    const world = await sftpWorld();
    for (const [name, content] of Object.entries(DATES)) world.put(name, content);
    expect(await world.run({ after, ...PINS })).toMatchObject({ state: "completed", counts: { read: 4, written: 4 } });
    expect(await valuesOf(world, "Date")).toEqual(ALL_DATES);
    const left = readdirSync(world.directory).filter((name) => name.endsWith(".csv"));
    expect(left).toHaveLength(after === "keep" ? 2 : 0);
  });

  test("is corrected by a later poll of the same run", async () => {
    const world = await sftpWorld();
    const stop = new AbortController();
    world.put("april.csv", AMOUNTS["april.csv"]);
    const run = world.run({ mode: "polling", interval: "1s" }, { signal: stop.signal });
    await until(async () => (await world.outputs()).length === 1);
    world.put("march.csv", AMOUNTS["march.csv"]);
    await until(async () => (await storedIn(world, "april.csv"))[0].Amount === -1250).finally(() => stop.abort());
    expect(await run).toMatchObject({ errors: [] });
    expect(await valuesOf(world, "Amount")).toEqual(ALL_AMOUNTS);
  });
});
