import { expect, test } from "vitest";
import { eventsOf } from "../../../src/schema/stored/events.js";
import { apiWorld, reply, rows } from "../../support/api.js";
import { codes } from "../../support/world.js";

const polling = (minutes, more) => ({
  mode: "polling",
  end_date: `2026-06-01T00:${String(minutes).padStart(2, "0")}:00Z`,
  ...more,
});
const seconds = ({ requests }) => requests.map(({ at }) => (at - requests[0].at) / 1000);

test("polls come every minute however long each takes, and one that overruns is not made up for", async () => {
  const world = await apiWorld((_, n) => ((world.clock.time += n === 3 ? 70_000 : 7_000), rows(1, n)));
  const receipt = await world.run(polling(6));
  expect(seconds(world)).toEqual([0, 60, 120, 240, 300]);
  expect(receipt).toMatchObject({ state: "completed", counts: { written: 5 }, totals: { files: 5 } });
});

test("a failed poll is reported at once, and polling goes on", async () => {
  const world = await apiWorld((_, n) => (n === 2 ? reply(404) : n === 3 ? [] : rows(1, n)));
  const told = [];
  const receipt = await world.run(polling(4), {}, { onError: () => told.push(world.requests.length) });
  expect([receipt.state, codes(receipt.errors), told, await world.ids()]).toEqual([
    "partial",
    ["HTTP_STATUS"],
    [2],
    [1, 4],
  ]);
  const events = (await world.log()).flatMap((entry, i) => eventsOf(world.id, i + 1, entry));
  expect(events.map(({ type }) => type)).toEqual([
    "run.started",
    "file.ready",
    "run.error",
    "file.ready",
    "run.finished",
  ]);
});

test("a server that asks for a long rest gets no poll until then", async () => {
  const world = await apiWorld((_, n) => (n === 1 ? reply(429, "", { "retry-after": "200" }) : rows(1)));
  await world.run(polling(5, { retry: { max_wait: "10s" } }));
  expect(seconds(world)).toEqual([0, 240]);
});

test.each([
  ["etag", "if-none-match", (version) => `"v${version}"`],
  ["last-modified", "if-modified-since", (version) => `Fri, 0${version} May 2026 00:00:00 GMT`],
])("%s spares an unchanged reply, after a restart too", async (header, condition, tag) => {
  const world = await apiWorld(({ headers }, n) => {
    const version = n < 4 ? 1 : 2;
    return headers[condition] === tag(version) ? reply(304) : reply(200, rows(1, version), { [header]: tag(version) });
  });
  const replace = { output: { mode: "replace" } };
  const source = polling(2);
  await world.run(source, replace);
  expect(await world.ids()).toEqual([1]);
  expect((await world.run(polling(5, { interval: "1m" }), replace)).totals.files).toBe(1);
  expect([world.requests.map(({ headers }) => headers[condition] !== undefined), await world.ids()]).toEqual([
    [false, true, true, true, true, true],
    [2],
  ]);
});

test("a change in the second of Last-Modified is not missed, and an unchanged first page spares no later one", async () => {
  const modified = "Mon, 01 Jun 2026 00:00:00 GMT";
  const world = await apiWorld(({ headers }, n) =>
    headers["if-modified-since"] ? reply(304) : reply(200, rows(1, Math.min(n, 2)), { "last-modified": modified }),
  );
  await world.run(polling(3));
  expect(await world.ids()).toEqual([1, 2]);

  const paged = await apiWorld(({ query, headers }, n) =>
    headers["if-none-match"]
      ? reply(304)
      : reply(200, query.page > 2 ? [] : rows(1, query.page === "1" ? 0 : n), { etag: '"a"' }),
  );
  await paged.run(polling(2, { pagination: { type: "page" } }));
  expect(await paged.ids()).toEqual([0, 2, 0, 5]);
});

test("windows join up across a failed poll and a restart", async () => {
  const world = await apiWorld((_, n) => (n <= 1 || n === 3 ? reply(400) : [{ count: 0 }]));
  const query = { from: "${window.start}", to: "${window.end:YYYY-MM-DD HH:mm}" };
  await world.run(polling(4, { query }));
  world.clock.time += 600_000;
  await world.run(polling(14, { query }));
  expect(world.requests.map(({ query }) => `${query.from.slice(11)} ${query.to.slice(11)}`)).toEqual([
    "23:59:00Z 00:00",
    "23:59:00Z 00:01",
    "00:01:00Z 00:02",
    "00:01:00Z 00:03",
    "00:03:00Z 00:13",
  ]);
  expect(await world.lines()).toHaveLength(3);
});

test("a past end_date calls nothing, a day counts whole, and a signal keeps the polls so far", async () => {
  const stop = new AbortController();
  const world = await apiWorld((_, n) => (n === 27 && stop.abort(), rows(1, n)));
  expect(codes((await world.run({ mode: "polling", end_date: "2026-05-31" })).notices)).toEqual([
    "END_DATE_PASSED",
    "NOTHING_NEW",
  ]);
  expect((await world.run({ mode: "polling", interval: "1h", end_date: "2026-06-01" })).counts.written).toBe(24);
  expect(await world.run({ mode: "polling" }, {}, { signal: stop.signal })).toMatchObject({
    state: "cancelled",
    counts: { written: 2 },
  });
});

test("a page that stays the same does not hide a new one that its Link header names", async () => {
  const world = await apiWorld(({ query, headers }, n) => {
    if (query.page) return rows(1, 2);
    return reply(headers["if-none-match"] ? 304 : 200, rows(1), {
      etag: '"a"',
      ...(n > 1 && { link: '<?page=2>; rel="next"' }),
    });
  });
  await world.run(polling(2, { pagination: { type: "link-header" }, incremental: { cursor_path: "id", lookback: 9 } }));
  expect(await world.ids()).toEqual([1, 2]);
});
