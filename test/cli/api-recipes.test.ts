import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { market } from "../../config/examples/api/demo/market.js";
import { apiWorld, reply } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { startDemoApi } from "../support/demo-api.js";
import { scratchFile, scratchFolder } from "../support/world.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** A paragraph that starts with a link to an example, the config under it, and the first record if that is shown. */
const SHOWN = /^\[([\w-]+\.json)\]\(\.\.\/config\/examples\/api\/\1\)[^]*?^```json\n([^]*?)^```\n(?:```json\n(.*))?/gm;
const pages = readdirSync("docs").filter((name) => name.startsWith("api"));
const examples = pages
  .flatMap((page) => [...readFileSync(`docs/${page}`, "utf8").matchAll(SHOWN)])
  .map(([, name, text, firstRecord]) => ({ name, text, firstRecord }));

const range = (length) => Array.from({ length }, (_, i) => i);
const iso = (time) => new Date(time).toISOString();
const hour = (hours) => iso(Date.UTC(2026, 5, 13, hours));
const wholeHour = (hours) => hour(hours).replace(".000", "");

/** The recipe as the docs print it. `edit` changes its text, and that of its first record. */
async function recipe(name, edit = (text) => text) {
  const { text, firstRecord } = examples.find((example) => example.name === `recipe-${name}.json`);
  const config = edit(text).replaceAll("http://127.0.0.1:8750", await startDemoApi());
  const env = { HARVESTER_STORE: scratchFolder(), HARVESTER_SECRET_DEMO: "demo-secret" };
  const file = scratchFile("config.json", config);
  return {
    firstRecord: edit(firstRecord),
    run: async () => JSON.parse((await harvester(["run", file, "--json"], env)).stdout),
    lines: async () => (await harvester(["cat", JSON.parse(config).id], env)).stdout.trim().split("\n"),
  };
}

/** The records that are stored after two runs. */
async function runTwice(name, edit) {
  const { firstRecord, run, lines } = await recipe(name, edit);
  expect(await run()).toMatchObject({ state: "completed", notices: [], counts: { rejected: 0 } });
  expect(await run()).toMatchObject({ state: "completed", counts: { rejected: 0 } });
  const stored = await lines();
  expect(stored[0]).toBe(firstRecord);
  return stored.map((line) => JSON.parse(line));
}

test("the docs show every recipe, and each example as its file has it", () => {
  const recipes = readdirSync("config/examples/api").filter((name) => name.startsWith("recipe-"));
  expect(examples.map(({ name }) => name)).toEqual(expect.arrayContaining(recipes));
  for (const { name, text } of examples) {
    const file = JSON.parse(readFileSync(`config/examples/api/${name}`, "utf8"));
    expect({ $schema: "../../schema.json", ...JSON.parse(text) }, name).toEqual(file);
  }
});

test("the GraphQL recipe stores each node once", async () => {
  expect(await runTwice("graphql")).toEqual(
    range(45).map((i) => ({ id: `order-${i + 1}`, total: `${10 + i}.50`, updatedAt: wholeHour(i) })),
  );
});

test("the GraphQL recipe fails on errors that come with status 200", async () => {
  const { run } = await recipe("graphql", (text) => text.replace("first: 20", "first: 500"));
  expect(await run()).toMatchObject({ state: "failed", errors: [{ message: expect.stringContaining("at most 100") }] });
});

test("the OData recipe stores each entity once", async () => {
  expect(await runTwice("odata")).toEqual(
    range(45).map((i) => ({ InvoiceID: 1001 + i, Amount: 200.25 + i, Modified: wholeHour(i) })),
  );
});

test("the Socrata recipe stores each row once, with numbers as numbers", async () => {
  expect(await runTwice("socrata")).toEqual(
    range(2300).map((i) => ({
      ":id": `row-${String(i + 1).padStart(4, "0")}`,
      ":updated_at": hour(i % 48),
      species: ["lime", "oak", "plane"][i % 3],
      height_m: i % 10 === 9 ? undefined : 5.5 + (i % 20),
    })),
  );
});

/** Moves the recipe's start to `start`, so that the test does not get longer with every day. */
const startingAt = (start) => (text) =>
  text.replace(/2026-12-2[78]/g, (day) => iso(day.endsWith("8") ? start : start - DAY).slice(0, 10));
const threeDaysAgo = () => (Math.floor(Date.now() / DAY) - 3) * DAY;

/** The demo's prices for the market day from 23:00 UTC. From 22:00 the price stays, so those points are left out. */
function pricesOfDay(day) {
  return [60, 15].flatMap((minutes) =>
    range((23 * 60) / minutes + 1)
      .map((i) => day + i * minutes * MINUTE)
      .filter((at) => at === day || at >= day + HOUR)
      .map((at) => {
        const cents = 4000 + Math.min((at % DAY) / MINUTE, 22 * 60);
        return { zone: "10YDEMO-NORTH", at: iso(at), minutes, price: cents / 100 };
      }),
  );
}

test("the price recipe stores each price once with its time, up to the end of tomorrow", async () => {
  const start = threeDaysAgo();
  const marketDaysKnown = () => Math.floor((Date.now() + HOUR - start) / DAY) + 2;
  const before = marketDaysKnown();
  const records = await runTwice("prices", startingAt(start));
  const days = records.length / pricesOfDay(start - HOUR).length;
  // A market day may begin during the test.
  expect([before, marketDaysKnown()]).toContain(days);
  expect(records).toEqual(range(days).flatMap((i) => pricesOfDay(start - HOUR + i * DAY)));
});

test("the price recipe stores each price once as days pass, and a corrected price again", async () => {
  const start = Date.parse("2026-12-28T00:00:00Z");
  let corrected = (xml) => xml;
  const answer = ({ query, at }) => {
    const { status, type, body } = market(query, at);
    return reply(status, corrected(body), { "content-type": type });
  };
  const world = await apiWorld(answer, { env: { HARVESTER_SECRET_DEMO: "demo-secret" } });
  const { id, source, ...steps } = JSON.parse(examples.find(({ name }) => name === "recipe-prices.json").text);
  const runAt = async (hours) => {
    world.clock.time = start + hours * HOUR;
    expect(await world.run({ ...source, url: world.url }, steps)).toMatchObject({ state: "completed" });
    return (await world.lines()).map((line) => JSON.parse(line));
  };
  const pricesOfDays = (days) => range(days).flatMap((i) => pricesOfDay(start - HOUR + i * DAY));

  expect(await runAt(6)).toEqual(pricesOfDays(2));
  expect(await runAt(23.5)).toEqual(pricesOfDays(3));
  expect(await runAt(30)).toEqual(pricesOfDays(3));
  expect(await runAt(7 * 24 + 6)).toEqual(pricesOfDays(9));
  expect(await runAt(8 * 24 + 6)).toEqual(pricesOfDays(10));

  // The first price of tomorrow's hourly series.
  corrected = (xml) => xml.replace(/(<start>2027-01-05T23:00Z.*?PT60M.*?)53\.20/, (_, before) => `${before}99.00`);
  const first = pricesOfDay(start - HOUR + 9 * DAY).find(({ minutes }) => minutes === 60);
  expect(await runAt(8 * 24 + 7)).toEqual([...pricesOfDays(10), { ...first, price: 99 }]);
});

test.each([
  ["10YDEMO-NONE", { state: "completed", errors: [] }],
  [
    "10YDEMO-DOWN",
    { state: "failed", errors: [{ code: "API_ERROR", message: expect.stringContaining("unavailable") }] },
  ],
])("the price recipe tells the acknowledgement for %s by its text", async (zone, receipt) => {
  const { run } = await recipe("prices", (text) => startingAt(threeDaysAgo())(text).replaceAll("10YDEMO-NORTH", zone));
  expect(await run()).toMatchObject({ ...receipt, counts: { written: 0 } });
});

test("the export recipe stores each row once", async () => {
  const withShortPauses = (text) => text.replace('"job":', '"retry": { "delay": "10ms" }, "job":');
  expect(await runTwice("export", withShortPauses)).toEqual(
    range(45).map((i) => ({ meter: `0042${i % 3}`, at: hour(i), kwh: (100 + ((i * 37) % 400)) / 100 })),
  );
});

const ISSUES = [1, 2, 3, 4, 5, 6, 0].map((count, index) => ({
  number: index + 1,
  title: `Issue ${index + 1}`,
  comments: range(count).map((i) => ({
    id: (index + 1) * 100 + i + 1,
    body: `Comment ${i + 1}`,
    updated_at: wholeHour(i),
  })),
}));

test("the recipe for children stores each child once, with its parent", async () => {
  expect(await runTwice("children")).toEqual(
    ISSUES.flatMap(({ number, comments }) => comments.map((comment) => ({ ...comment, issue: { number } }))),
  );
});

test("the recipe for parents keeps one copy of each, with all its children", async () => {
  expect(await runTwice("nested")).toEqual(ISSUES);
});
