import { readdirSync, readlinkSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { preview } from "../../../src/inspect/preview.js";
import { draftSource, sampleOf } from "../../../src/inspect/sample.js";
import { LIMITS } from "../../../src/lib/limits.js";
import { apiWorld, reply, rows } from "../../support/api.js";
import { codes, scratchFolder } from "../../support/world.js";

const XML = { "content-type": "application/xml" };
const CSV = { "content-type": "text/csv" };
const DATA = { records_path: "data" };
const COUNT = 300;

/** Makes a reply of a few kilobytes a large one. Gives the folder for scratch files. */
function lowerLimits(more = {}) {
  const usual = { ...LIMITS };
  Object.assign(LIMITS, { replyInMemoryBytes: 1000, replyListBytes: 500, ...more });
  onTestFinished(() => void Object.assign(LIMITS, usual));
  const folder = scratchFolder();
  vi.stubEnv("TMPDIR", folder);
  return folder;
}

function openFilesIn(folder) {
  const targets = readdirSync("/proc/self/fd").flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return [];
    }
  });
  return targets.filter((target) => target.startsWith(folder));
}

const records = (first = 1, count = COUNT) => rows(count, first).map(({ id }) => ({ id, site: `Mühle ${id % 7}` }));
const lines = (first) => records(first).map((record) => `${JSON.stringify(record)}\n`);
const csv = (first) =>
  `id,site\n${records(first)
    .map(({ id, site }) => `${id},${site}\n`)
    .join("")}`;
const items = (first, count) =>
  records(first, count)
    .map(({ id, site }) => `<item id="${id}"><site>${site}</site></item>\n`)
    .join("");
const pageOf = ({ query }) => Number(query.page ?? 1);
const firstOf = (request) => (pageOf(request) - 1) * COUNT + 1;
const BY_CURSOR = { type: "cursor", cursor_path: "next", cursor_param: "page" };
const nextOf = (request) => (pageOf(request) < 3 ? pageOf(request) + 1 : null);

/** The API, the source's keys, the config's other keys, and the state or error of the run. */
const CASES = {
  "a list with fields": [() => records(), {}, { fields: ["site"] }, "completed"],
  "filter and transform": [
    () => ({ data: records() }),
    DATA,
    { filter: "id > 9", transform: '{"n": id * 2}' },
    "completed",
  ],
  replace: [() => ({ data: records() }), DATA, { output: { mode: "replace" } }, "completed"],
  "JSON Lines with a broken line": [() => reply(200, lines().toSpliced(200, 0, "{oops\n").join("")), {}, {}, "partial"],
  "CSV whose last row changes a type": [() => reply(200, `${csv()}x,y\n`, CSV), {}, { fields: ["id"] }, "completed"],
  "CSV with a rejected row": [
    () => reply(200, `${csv()}x,y\n`, CSV),
    { columns: { id: { type: "integer" } } },
    {},
    "partial",
  ],
  "CSV in a code page": [() => reply(200, Buffer.from(csv(), "latin1"), CSV), {}, {}, "completed"],
  "a gzip file, packed again": [
    () => reply(200, gzipSync(gzipSync(csv())), { ...CSV, "content-encoding": "gzip" }),
    {},
    {},
    "completed",
  ],
  "a cursor after the records": [
    (request) => ({ data: records(firstOf(request)), next: nextOf(request) }),
    { ...DATA, pagination: BY_CURSOR },
    {},
    "completed",
  ],
  "a cursor in the list's last element": [
    (request) => [...records(firstOf(request)), { next: nextOf(request) }],
    { pagination: { ...BY_CURSOR, cursor_path: "[].next" } },
    {},
    "completed",
  ],
  "XML with a cursor after the records": [
    (request) => reply(200, `<r>${items(firstOf(request))}<next>${nextOf(request) ?? ""}</next></r>`, XML),
    { records_path: "r.item", pagination: { ...BY_CURSOR, cursor_path: "r.next" } },
    { key: ["@id"] },
    "completed",
  ],
  "a keyset, with key and incremental": [
    ({ query }) => ({ data: Number(query.cursor) >= 600 ? [] : records(Number(query.cursor ?? 1)) }),
    {
      ...DATA,
      pagination: { type: "keyset", cursor_path: "id", cursor_param: "cursor" },
      incremental: { cursor_path: "id" },
    },
    { key: ["id"] },
    "completed",
  ],
  "pages that overlap": [
    (request) => (pageOf(request) < 3 ? records(firstOf(request) - pageOf(request)) : []),
    { pagination: { type: "page" } },
    {},
    "completed",
  ],
  "a repeated page": [() => records(), { pagination: { type: "page" } }, {}, "API_PAGINATION_STUCK"],
  "a total before the records": [() => ({ total: 999, data: records() }), DATA, {}, "API_MORE_PAGES"],
  "a flag after the records": [() => ({ data: records(), meta: { has_more: true } }), DATA, {}, "API_MORE_PAGES"],
  "one record with a whole list": [() => ({ results: records(), total_count: COUNT }), {}, {}, "completed"],
  "one XML record with a part of a list": [
    () => reply(200, `<r>${items()}<totalCount>301</totalCount></r>`, XML),
    {},
    {},
    "API_MORE_PAGES",
  ],
  "errors beside the records": [() => ({ data: records(), errors: ["shard 2 is down"] }), DATA, {}, "API_PARTIAL_DATA"],
  "a secret in a record": [
    () => records().with(250, { id: 251, site: "token-of-the-test" }),
    { auth: { type: "bearer", token: "token-of-the-test" } },
    {},
    "completed",
  ],
  "a large detail": [
    ({ path }) => (path === "/items" ? rows(3) : { other: records(), kept: records(7) }),
    {},
    (url) => ({ enrich: { url: `${url}/\${record.id}`, into: "detail", value_path: "kept" } }),
    "completed",
  ],
};

test.each(Object.entries(CASES))(
  "a large reply gives what a small one does: %s",
  async (_, [answer, source, rest, outcome]) => {
    async function harvest() {
      const world = await apiWorld(answer);
      const keys = typeof rest === "function" ? rest(world.url) : rest;
      const receipts = [await world.run(source, keys)];
      if (source.incremental || keys.output) receipts.push(await world.run(source, keys));
      const result = {
        runs: receipts.map(({ state, counts, errors, notices }) => ({ state, counts, errors, notices })),
        lines: await world.lines(),
        rejects: (await world.rejects()).map(({ position, raw, reason }) => ({ position, raw, reason })),
      };
      return JSON.parse(JSON.stringify(result).replaceAll(world.url, ""));
    }
    const held = await harvest();
    expect(held.runs[0].errors[0]?.code ?? held.runs[0].state).toBe(outcome);
    expect(held.lines).not.toEqual([]);
    const folder = lowerLimits();
    expect(await harvest()).toEqual(held);
    expect(openFilesIn(folder)).toEqual([]);
  },
);

test.each([
  ["at error_path", { data: records(), fault: "late" }, { ...DATA, error_path: "fault" }, "API_ERROR"],
  [
    "in one record",
    { data: records().with(280, { fault: "late" }) },
    { ...DATA, error_path: "data[].fault" },
    "API_ERROR",
  ],
  [
    "in XML",
    reply(200, `<r>${items()}<fault>late</fault></r>`, XML),
    { records_path: "r.item", error_path: "r.fault" },
    "API_ERROR",
  ],
  ["of syntax", reply(200, `${JSON.stringify({ data: records() }).slice(0, -1)},oops}`), DATA, "JSON_INVALID"],
])("an error %s, at the end of a large reply, stores nothing", async (_, answer, source, code) => {
  const folder = lowerLimits();
  const world = await apiWorld(() => answer);
  expect(await world.run(source)).toMatchObject({ state: "failed", errors: [{ code }] });
  expect(await world.harvest()).toEqual({});
  expect(openFilesIn(folder)).toEqual([]);
});

test("a large reply that breaks off is asked for again, and its scratch file never has a name", async () => {
  const folder = lowerLimits();
  let names;
  const world = await apiWorld(async (_, number, outgoing) => {
    if (number > 1) return reply(200, lines().join(""));
    outgoing.write(lines().slice(0, 200).join(""));
    await vi.waitUntil(() => openFilesIn(folder)[0]?.endsWith("(deleted)"), 20_000);
    names = readdirSync(folder);
    outgoing.destroy();
  });
  expect(await world.run()).toMatchObject({ state: "completed" });
  expect(await world.ids()).toEqual(rows(COUNT).map(({ id }) => id));
  expect({ requests: world.requests.length, names, open: openFilesIn(folder) }).toEqual({
    requests: 2,
    names: [],
    open: [],
  });
});

/** Lets scratch files take one write, and then only half of the next. */
async function fillDisk() {
  const file = await open(import.meta.filename);
  const prototype = Object.getPrototypeOf(file);
  await file.close();
  const { writev } = prototype;
  vi.spyOn(prototype, "writev").mockImplementation(function (buffers, position) {
    return writev.call(this, position > 0 ? [buffers[0].subarray(0, buffers[0].length / 2)] : buffers, position);
  });
}

test.each([
  ["cannot be written", (folder) => vi.stubEnv("TMPDIR", join(folder, "missing"))],
  ["fills up", fillDisk],
])("when TMPDIR %s, a reply stays in memory up to a limit", async (_, spoil) => {
  await spoil(lowerLimits({ replyWithoutDiskBytes: 400_000 }));
  const world = await apiWorld((_, number) => records(1, number === 1 ? 10_000 : 40_000));
  expect(await world.run()).toMatchObject({ state: "completed" });
  expect(await world.lines()).toEqual(records(1, 10_000).map((record) => JSON.stringify(record)));
  expect(await world.run()).toMatchObject({
    state: "failed",
    errors: [{ code: "HTTP_REPLY_NO_ROOM", hint: expect.stringContaining("TMPDIR") }],
  });
});

test("a reply that announces more than the limit is refused before its body comes", async () => {
  const world = await apiWorld((_, __, outgoing) =>
    outgoing.writeHead(200, { "content-length": 1e9 + 1 }).flushHeaders(),
  );
  expect(codes((await world.run()).errors)).toEqual(["HTTP_REPLY_TOO_LARGE"]);
});

test("a detail that is larger than a record may be rejects its record", async () => {
  lowerLimits({ recordBytes: 5000 });
  const world = await apiWorld(({ path }) => (path === "/items" ? rows(2) : records(1, path === "/1" ? 100 : 300)));
  await world.run({}, { enrich: { url: `${world.url}/\${record.id}`, into: "detail" } });
  expect(await world.ids()).toEqual([1]);
  expect(await world.rejects()).toMatchObject([{ reason: expect.stringContaining("larger than the limit") }]);
});

test("large details are passed on a few at a time, and small ones many at a time", async () => {
  async function callsBeforeEachBlock(bytes) {
    const world = await apiWorld(({ path }) => (path === "/items" ? rows(8) : { text: "x".repeat(bytes) }));
    const enrich = { url: `${world.url}/\${record.id}`, into: "detail", concurrency: 2 };
    const calls = [];
    await preview(world.config({}, { enrich }), {
      ...world,
      signal: new AbortController().signal,
      notify: () => undefined,
      onBlock: ({ count }) => count > 0 && calls.push(world.requests.length - 1),
    });
    return calls;
  }
  expect(await callsBeforeEachBlock(2_000_000)).toEqual([2, 4, 6, 8]);
  expect(await callsBeforeEachBlock(100)).toEqual([2, 8]);
});

test.each([
  ["JSON", { data: records(), next: "/items?page=2" }, "data", "next"],
  ["XML", reply(200, `<r>${items(1, 3000)}<next>/items?page=2</next></r>`, XML), "r.item", "r.next"],
])("a large %s reply is drafted and previewed", async (_, answer, records_path, next_path) => {
  const folder = lowerLimits({ recordBytes: 100_000 });
  const world = await apiWorld(() => answer);
  const options = { settings: world.settings, store: world.store, signal: new AbortController().signal };
  const { source } = await draftSource(world.config(), options);
  expect(source).toMatchObject({ records_path, pagination: { type: "next-url", next_path } });
  const sample = await sampleOf({ id: world.id, source, key: ["site"] }, { ...options, limit: 3 });
  expect({ records: sample.records.length, errors: sample.errors }).toEqual({ records: 3, errors: [] });
  expect(openFilesIn(folder)).toEqual([]);
});

test.each([
  ["XML", 700],
  ["JSON", 60_000],
])("a reply in %s that is held in memory keeps each of its %i records, in however many blocks", async (kind, count) => {
  const records = rows(count).map(({ id }) => ({ id: String(id), phase: ["L1", "L2", "L3"].slice(0, 1 + (id % 3)) }));
  const xmlOf = ({ id, phase }) => `<row><id>${id}</id>${phase.map((one) => `<phase>${one}</phase>`).join("")}</row>`;
  const answer =
    kind === "XML" ? reply(200, `<rows>${records.map(xmlOf).join("")}</rows>`, XML) : { rows: { row: records } };
  const world = await apiWorld(() => answer);
  expect(await world.run({ records_path: "rows.row" })).toMatchObject({ state: "completed" });
  expect((await world.lines()).join()).toBe(JSON.stringify(records).slice(1, -1));
});
