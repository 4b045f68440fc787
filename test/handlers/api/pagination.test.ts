import fc from "fast-check";
import { expect, test } from "vitest";
import { apiWorld, idsOf, reply, rows } from "../../support/api.js";
import { codes } from "../../support/world.js";

const ALL = rows(230);
const paged = (pagination) => ({ records_path: "data", pagination });
const byPage = ({ query }, all = ALL) => ({
  data: all.slice((query.page - 1) * 100, query.page * 100),
  total: all.length,
});

/** Each serves `all`, at most `size` a page whatever is asked for. */
const STYLES = {
  page: [
    { type: "page", page_param: "p", limit: 100 },
    ({ query }, all, size) => ({ data: all.slice((query.p - 1) * size, query.p * size) }),
  ],
  offset: [
    { type: "offset", offset_param: "$skip", limit_param: "$top", limit: 100 },
    ({ query }, all, size) => ({ data: all.slice(+query.$skip, +query.$skip + size) }),
  ],
  "offset in the body": [
    { type: "offset", in: "body", offset_param: "paging.from", limit: 100, total_path: "header:X-Total-Count" },
    ({ body }, all, size) =>
      reply(200, { data: all.slice(JSON.parse(body).paging.from).slice(0, size) }, { "x-total-count": all.length }),
  ],
  cursor: [
    { type: "cursor", cursor_path: "meta.next", cursor_param: "after" },
    ({ query }, all, size) => {
      const at = Number(query.after?.replace("a+b/=&", "") ?? 0);
      return { data: all.slice(at, at + size), meta: { next: at + size < all.length ? `a+b/=&${at + size}` : null } };
    },
  ],
  keyset: [
    { type: "keyset", cursor_path: "id", cursor_param: "after" },
    ({ query }, all, size) => ({ data: all.filter(({ id }) => id > (query.after ?? 0)).slice(0, size) }),
  ],
  "keyset that repeats its start": [
    { type: "keyset", cursor_path: "id", cursor_param: "from" },
    ({ query }, all, size) => ({ data: all.filter(({ id }) => id >= (query.from ?? 0)).slice(0, size + 1) }),
  ],
  "next-url": [
    { type: "next-url", next_path: "links" },
    ({ query: { at = 0 } }, all, size) => ({
      data: all.slice(+at, +at + size),
      links: [
        { rel: "self", href: "/items" },
        ...(+at + size < all.length ? [{ rel: "next", href: `?at=${+at + size}` }] : []),
      ],
    }),
  ],
  "link-header": [
    { type: "link-header" },
    ({ query: { at = 0 } }, all, size) =>
      reply(
        200,
        { data: all.slice(+at, +at + size) },
        +at + size < all.length ? { link: `</items?x=1,2>; rel="first", </items?at=${+at + size}>; rel="next"` } : {},
      ),
  ],
};

test.each(Object.entries(STYLES))(
  "%s gets every record into one file, at any page size",
  async (_, [pagination, serve]) => {
    const property = fc.asyncProperty(fc.nat(30), fc.integer({ min: 1, max: 7 }), async (count, size) => {
      const world = await apiWorld((request) => serve(request, rows(count), size));
      expect(await world.run(paged(pagination))).toMatchObject({
        state: "completed",
        totals: { files: Math.min(1, count) },
      });
      expect(await world.ids()).toEqual(idsOf(rows(count)));
    });
    await fc.assert(property, {
      seed: Number(process.env.SEED ?? 1),
      numRuns: 8,
      examples: [
        [0, 3],
        [1, 3],
        [6, 3],
        [3, 3],
        [30, 1],
      ],
    });
  },
);

test("a cursor keeps its digits and its type in a body", async () => {
  const world = await apiWorld(
    (_, n) => `{"data":[{"id":${n}}],"sort":${n === 1 ? '[9007199254740993, "a"]' : "null"}}`,
  );
  await world.run({
    body: { q: "x" },
    ...paged({ type: "cursor", in: "body", cursor_path: "sort", cursor_param: "search_after" }),
  });
  expect(world.requests.map(({ method, body }) => method + body)).toEqual([
    'POST{"q":"x"}',
    'POST{"q":"x","search_after":[9007199254740993,"a"]}',
  ]);
});

test("an empty page with a cursor is not the end", async () => {
  const world = await apiWorld((_, n) => ({ data: n === 2 ? [] : rows(1, n), next: n < 3 ? `c${n}` : "" }));
  await world.run(paged({ type: "cursor", cursor_path: "next" }));
  expect(await world.ids()).toEqual([1, 3]);
});

test("a last page whose cursor returns itself ends by has_more_path, and without it the run says why it stopped", async () => {
  const serve = ({ query: { cursor = 0 } }) => ({
    data: rows(24).slice(+cursor, +cursor + 10),
    more: cursor < 20,
    next: String(Math.min(20, +cursor + 10)),
  });
  const [told, untold] = [await apiWorld(serve), await apiWorld(serve)];
  expect((await told.run(paged({ type: "cursor", cursor_path: "next", has_more_path: "more" }))).state).toBe(
    "completed",
  );
  expect([(await told.ids()).length, told.requests.length]).toEqual([24, 3]);
  expect(await untold.run(paged({ type: "cursor", cursor_path: "next" }))).toMatchObject({
    state: "partial",
    counts: { written: 24 },
    errors: [
      {
        code: "API_PAGINATION_STUCK",
        message: expect.stringContaining("page 3 leads to a page that was read already"),
      },
    ],
  });
});

test.each([
  ["a parameter that the server ignores", () => ({ data: rows(5) }), { type: "page" }, 5],
  [
    "fresh cursors to the same page",
    (_, n) => ({ data: rows(5), next: `c${n}` }),
    { type: "cursor", cursor_path: "next" },
    5,
  ],
  [
    "a cycle of cursors",
    (_, n) => ({ data: rows(1, n), next: `c${n % 3}` }),
    { type: "cursor", cursor_path: "next" },
    4,
  ],
  [
    "more with no cursor",
    () => ({ data: rows(5), more: true }),
    { type: "cursor", cursor_path: "next", has_more_path: "more" },
    5,
  ],
  [
    "a keyset value that fills a page",
    (_, n) => ({ data: rows(3, 3 * n).map((row) => ({ ...row, day: 1 })) }),
    { type: "keyset", cursor_path: "day", cursor_param: "from" },
    6,
  ],
  ["a link that is not HTTP", () => ({ data: rows(5), next: "file:///x" }), { type: "next-url", next_path: "next" }, 5],
  [
    "empty pages without end",
    (_, n) => ({ data: n === 1 ? rows(5) : [], next: `c${n}` }),
    { type: "cursor", cursor_path: "next" },
    5,
  ],
])("%s is detected, and nothing is stored twice", async (_, serve, pagination, written) => {
  const world = await apiWorld(serve);
  expect(await world.run(paged(pagination))).toMatchObject({
    state: "partial",
    counts: { written },
    errors: [{ code: "API_PAGINATION_STUCK" }],
  });
});

test.each([
  ["no pagination", undefined, "API_MORE_PAGES", "100 of 230"],
  ["a wrong cursor_path", { type: "cursor", cursor_path: "nxt" }, "API_MORE_PAGES", "100 of 230"],
  [
    "a wrong cursor_path and a total",
    { type: "cursor", cursor_path: "nxt", total_path: "total" },
    "API_TOTAL_MISMATCH",
    "100 of 230",
  ],
  ["a cap", { type: "page", max_requests: 2, total_path: "total" }, "API_REQUEST_CAP", "(2) with 200 of 230"],
  ["a cap and no total", { type: "page", max_requests: 2 }, "API_REQUEST_CAP", "200 records"],
  ["a wrong total_path", { type: "page", total_path: "count" }, "API_TOTAL_NOT_FOUND", '"count"'],
])("%s is never a plain success", async (_, pagination, code, words) => {
  const world = await apiWorld(({ query }) => byPage({ query: { page: 1, ...query } }));
  expect(await world.run(paged(pagination))).toMatchObject({
    state: "partial",
    errors: [{ code, message: expect.stringContaining(words) }],
  });
});

test.each([
  ["a cap that the total shows to be enough", byPage, { type: "page", max_requests: 3, total_path: "total" }, 230, 3],
  ["one page on purpose", () => byPage({ query: { page: 1 } }), { type: "none" }, 100, 1],
  [
    "an absent has_more_path",
    () => ({ data: rows(3), next: "c" }),
    { type: "cursor", cursor_path: "next", has_more_path: "more" },
    3,
    1,
  ],
  [
    "a 404 past a short page",
    (request) => (request.query.page > 3 ? reply(404) : byPage(request)),
    { type: "page" },
    230,
    4,
  ],
  [
    "a 404 past the total",
    (request) => (request.query.page > 2 ? reply(404) : byPage(request, rows(200))),
    { type: "page", total_path: "total" },
    200,
    3,
  ],
  [
    "the last page again",
    ({ query }) => byPage({ query: { page: Math.min(3, query.page) } }),
    { type: "page" },
    230,
    4,
  ],
  [
    "an empty page under stop_on_empty",
    (_, n) => ({ data: n < 3 ? rows(2, 2 * n) : [], next: "c" + n }),
    { type: "cursor", cursor_path: "next", stop_on_empty: true },
    4,
    3,
  ],
])("%s is complete", async (_, serve, pagination, written, requests) => {
  const world = await apiWorld((request, n) => (serve === byPage ? byPage(request) : serve(request, n)));
  expect(await world.run(paged(pagination))).toMatchObject({ state: "completed", counts: { written } });
  expect(world.requests).toHaveLength(requests);
});

test("a 404 after a full page is a failure, and a total that is only the page's size ends nothing", async () => {
  const lost = await apiWorld((request) => (request.query.page > 1 ? reply(404) : byPage(request)));
  expect((await lost.run(paged({ type: "page" }))).errors[0].message).toMatch(/^page 2: .* 404/);
  const understated = await apiWorld((request) => ({ ...byPage(request), total: 100 }));
  expect(await understated.run(paged({ type: "page", total_path: "total" }))).toMatchObject({
    state: "partial",
    counts: { written: 230 },
  });
});

test("pages that are reshuffled do not hide what they lose", async () => {
  const serve = ({ query }) => ({ data: query.page > 3 ? [] : rows(100, 1 + 90 * (query.page - 1)), total: 300 });
  const source = paged({ type: "page", total_path: "total" });
  expect(await (await apiWorld(serve)).run(source, { key: ["id"] })).toMatchObject({
    state: "partial",
    counts: { read: 300, written: 280, skipped: 20 },
    errors: [
      {
        message: expect.stringContaining("280 of 300 records, and 20 repeats"),
        hint: expect.stringContaining("unique"),
      },
    ],
  });
  expect(codes((await (await apiWorld(serve)).run(source)).notices)).toEqual(["API_PAGES_OVERLAP"]);
});

test("pages that start at 0 make a run partial when the first is missed, and a wrong key or a missing records_path is named", async () => {
  const world = await apiWorld(({ query }) => byPage({ query: { page: +query.page + 1 } }));
  expect(codes((await world.run(paged({ type: "page" }))).errors)).toEqual(["API_FIRST_PAGE_MISSED"]);
  expect(codes((await world.run(paged({ type: "page", start: 1 }))).notices)).toEqual(["API_TOTAL_UNCHECKED"]);
  expect((await world.run(paged({ type: "page", start: 0 }))).counts.written).toBe(230);
  expect(codes((await world.run(paged({ type: "page" }), { key: ["ID"] })).errors)).toEqual(["KEY_NOT_FOUND"]);
  expect((await world.run({ pagination: { type: "page" } })).errors[0].message).toContain('"data", "total"');
});

test("a total that is met outweighs a count of pages that is not", async () => {
  const world = await apiWorld((request) => ({ ...byPage(request, rows(200)), total_pages: 3 }));
  expect((await world.run(paged({ type: "page" }))).state).toBe("completed");
});

test("of two pages that count from 0, the short last one is not taken for all", async () => {
  const world = await apiWorld(({ query }) => byPage({ query: { page: +query.page + 1 } }, rows(135)));
  expect(codes((await world.run(paged({ type: "page" }))).errors)).toEqual(["API_FIRST_PAGE_MISSED"]);
});

test.each([
  [0, "partial", [{ message: expect.stringContaining("2 pages from page 1 on, and total_pages says 3") }]],
  [1, "completed", []],
])("a walk of pages that count from %i and state their number is %s", async (first, state, errors) => {
  const world = await apiWorld(({ query }) => ({
    data: byPage({ query: { page: +query.page + 1 - first } }).data,
    total_pages: 3,
  }));
  expect(await world.run(paged({ type: "page" }))).toMatchObject({ state, errors });
});

test.each([
  ["hits.hits", { hits: { total: { value: 25 }, hits: rows(10) } }],
  ["data", { data: rows(10), meta: { total_pages: 3 } }],
  ["records", { records: rows(10), offset: "itr/rec" }],
  ["result.results", { result: { count: 25, results: rows(10) } }],
  [
    "data.repo.issues.edges[].node",
    { data: { repo: { issues: { edges: [{ node: { id: 1 } }], pageInfo: { hasNextPage: true } } } } },
  ],
])("one page with %s, of several, is not taken for all", async (records_path, answer) => {
  expect(codes((await (await apiWorld(() => answer)).run({ records_path })).errors)).toEqual(["API_MORE_PAGES"]);
});

test("a flag that is not in the reply is named, and a 404 ends a walk whose last page said so", async () => {
  const typo = await apiWorld(() => ({ data: rows(3), next_cursor: "c" }));
  const { notices } = await typo.run(paged({ type: "cursor", cursor_path: "next_cursor", has_more_path: "has_more" }));
  expect(codes(notices)).toEqual(["API_PATH_NOT_FOUND"]);
  const world = await apiWorld(({ query }) => (query.page > 1 ? reply(404) : { data: rows(10), next: null }));
  expect((await world.run(paged({ type: "page", limit: 10 }))).state).toBe("completed");
});
