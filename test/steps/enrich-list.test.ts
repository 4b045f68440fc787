import { expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { outputFingerprint } from "../../src/run/fingerprint.js";
import { validateConfig } from "../../src/schema/config/validate.js";
import { readServiceSettings } from "../../src/schema/settings/service-settings.js";
import { apiServer, apiWorld, reply, rows } from "../support/api.js";

const SIZE = 3;
const childrenOf = (parent) => rows([0, 0, 1, 3, 7][parent], 100 * parent);
const enrichOf = ({ url }, more) => ({ url: `${url}/\${record.id}`, into: "list", ...more });
const stored = async (world) => (await world.lines()).map((line) => JSON.parse(line));
const withLists = (parents) => parents.map(({ id }) => ({ id, list: childrenOf(id) }));
const reasonsIn = async (world) => JSON.stringify(await world.rejects());

/** `answer` gets the parent's children, and a function for the page that starts at an offset. */
function parentWorld(answer, count = 4, options) {
  return apiWorld((request) => {
    if (request.path === "/items") return rows(count);
    const all = childrenOf(Number(request.path.slice(1)));
    const from = (offset = 0) => {
      const end = Number(offset) + SIZE;
      return { data: all.slice(Number(offset), end), next: end < all.length ? String(end) : undefined };
    };
    return answer({ ...request, all, from });
  }, options);
}

test.each([
  [{ type: "page" }, ({ query, from }) => ({ data: from((query.page - 1) * SIZE).data })],
  [{ type: "offset", total_path: "n" }, ({ query, from, all }) => ({ data: from(query.offset).data, n: all.length })],
  [{ type: "cursor", cursor_path: "next" }, ({ query, from }) => from(query.cursor)],
  [
    { type: "cursor", cursor_path: "next", cursor_param: "variables.after", in: "body" },
    ({ body, from }) => from(body ? JSON.parse(body).variables.after : 0),
  ],
  [
    { type: "keyset", cursor_path: "id", cursor_param: "from" },
    ({ query, from }) => ({ data: from((query.from ?? 0) % 100).data }),
  ],
  [
    { type: "next-url", next_path: "link" },
    ({ query, from }) => ({ data: from(query.at).data, link: from(query.at).next && `?at=${from(query.at).next}` }),
  ],
  [
    { type: "link-header" },
    ({ query, from }) => {
      const { data, next } = from(query.at);
      return reply(200, { data }, next ? { link: `<?at=${next}>; rel="next"` } : {});
    },
  ],
])("all pages by %j are one list", async (pagination, answer) => {
  const world = await parentWorld(answer);
  const receipt = await world.run({}, { enrich: enrichOf(world, { records_path: "data", pagination }) });
  expect(receipt).toMatchObject({ state: "completed", notices: [] });
  expect(await stored(world)).toEqual(withLists(rows(4)));
});

test("XML pages are one list, and digits stay", async () => {
  const pages = ["<r><c><n>007</n></c><next>b</next></r>", "<r><c><n>9007199254740993</n></c><next/></r>"];
  const world = await parentWorld(
    ({ query }) => reply(200, pages[query.cursor ? 1 : 0], { "content-type": "text/xml" }),
    1,
  );
  const pagination = { type: "cursor", cursor_path: "r.next" };
  await world.run({}, { enrich: enrichOf(world, { records_path: "r.c", pagination }) });
  expect(await world.lines()).toEqual(['{"id":1,"list":[{"n":"007"},{"n":"9007199254740993"}]}']);
});

const byCursor = { type: "cursor", cursor_path: "next" };
const first = { data: rows(2), next: "b" };

test.each([
  [undefined, [first], "only one page was read"],
  [{ ...byCursor, cursor_path: "nxt" }, [first], "Correct enrich.pagination.cursor_path"],
  [{ ...byCursor, has_more_path: "mor" }, [first, { data: [] }], undefined],
  [byCursor, [first, reply(404)], "page 2"],
  [byCursor, [first, { data: rows(2, 3), next: "b" }], "read already"],
  [byCursor, [first, { data: rows(2, 3), has_more: true }], "has_more is true"],
  [byCursor, [first, { data: rows(2, 3), errors: ["shard down"] }], "shard down"],
  [byCursor, [first, { data: [], message: "Temporarily unavailable" }], "unavailable"],
  [byCursor, [first, { other: 1 }], "enrich.empty_when"],
  [{ ...byCursor, max_requests: 1 }, [first], "max_requests"],
  [
    { ...byCursor, total_path: "n" },
    [
      { ...first, n: 5 },
      { data: rows(2, 3), n: 5 },
    ],
    "4 of 5",
  ],
  [{ type: "page" }, [{ data: rows(2) }, { data: rows(2, 2) }, { data: [] }], "two pages"],
])("under %j, the pages %j are not stored as a list", async (pagination, pages, reason = "has_more_path") => {
  const world = await parentWorld(({ path }) => (path === "/1" ? pages.shift() : reply(204)), 2);
  const receipt = await world.run(
    {},
    { enrich: enrichOf(world, { records_path: "data", pagination }), max_rejects: "100%" },
  );
  expect(receipt.counts).toMatchObject({ written: 1, rejected: 1 });
  expect(await reasonsIn(world)).toContain(reason);
});

test("an endless list is rejected at the limit of a record's size", async () => {
  const world = await parentWorld(
    ({ path, query: { page } }) => (path === "/1" ? [{ page, text: "x".repeat(3e6) }] : []),
    2,
  );
  await world.run({}, { enrich: enrichOf(world, { pagination: { type: "page" } }), max_rejects: "100%" });
  expect(await reasonsIn(world)).toContain("32 MiB");
  expect(world.requests).toHaveLength(2 + 12);
});

test("empty_when gives an empty list", async () => {
  const world = await parentWorld(({ all }) => (all.length > 0 ? { data: all } : reply(404)));
  await world.run({}, { enrich: enrichOf(world, { records_path: "data", empty_when: "$status = 404" }) });
  expect(await stored(world)).toEqual(withLists(rows(4)));
});

test("every page has the source's rate limit and credentials, and a link to another origin has none", async () => {
  const other = await apiServer(() => ({ data: rows(1, 3) }));
  let isLimited = true;
  const world = await parentWorld(({ query }) => {
    if (!query.at) return { data: rows(1), link: "?at=1" };
    if (!isLimited) return { data: rows(1, 2), link: `${other.url}/x?key=hush-hush` };
    isLimited = false;
    return reply(429, "", { "retry-after": "30" });
  }, 1);
  const source = {
    auth: { type: "bearer", token: "hush-hush" },
    headers: { "X-Org": "7" },
    rate_limit: { requests: 1 },
  };
  const pagination = { type: "next-url", next_path: "link" };
  await world.run(source, { enrich: enrichOf(world, { records_path: "data", pagination }) });
  expect(await stored(world)).toEqual([{ id: 1, list: rows(3) }]);
  expect(world.requests.slice(1).map(({ at }, i) => at - world.requests[i].at)).toEqual([1000, 1000, 30_000]);
  for (const { headers } of world.requests) expect(headers.authorization).toBe("Bearer hush-hush");
  expect(JSON.stringify(other.requests)).not.toMatch(/hush|x-org/);
});

test("a tenant's link to a host that is not allowed is not called", async () => {
  const other = await apiServer(() => ({ data: rows(1, 2) }));
  const world = await parentWorld(({ path }) => ({ data: rows(1), link: path === "/1" ? other.url : null }), 2);
  const enrich = enrichOf(world, { records_path: "data", pagination: { type: "next-url", next_path: "link" } });
  const settings = {
    ...world.settings,
    trust: readServiceSettings({ ...world.env, HARVESTER_ALLOW_HOSTS: new URL(world.url).host }).trust,
  };
  const receipt = await world.run({}, { enrich, max_rejects: "100%" }, { settings });
  expect(receipt.counts).toMatchObject({ written: 1, rejected: 1 });
  expect(world.requests).toHaveLength(3);
  expect(other.requests).toEqual([]);
  expect(await reasonsIn(world)).toContain("loopback");
});

test("an outage on later pages holds the batch, and a rejected record's retry reads all its pages", async () => {
  let failure = reply(503);
  const world = await parentWorld(({ query, from }) => (query.cursor && failure) || from(query.cursor));
  const rest = { enrich: enrichOf(world, { records_path: "data", pagination: byCursor, retry: { attempts: 1 } }) };
  const onlyLong = { ...rest, filter: "id = 4" };
  expect(await world.run({}, onlyLong)).toMatchObject({ state: "failed", counts: { rejected: 0 } });
  failure = reply(400);
  expect((await world.run({}, rest)).counts).toMatchObject({ written: 3, rejected: 1 });
  failure = undefined;
  await retryRejects(world.config({}, rest), { settings: world.settings, clock: world.clock });
  expect(await stored(world)).toEqual(withLists(rows(4)));
});

test("a list converts uploads again, and the first page alone keeps its stored digest", () => {
  const of = (more) =>
    outputFingerprint({
      id: "a",
      source: { type: "file", format: "csv" },
      enrich: enrichOf({ url: "http://a.test" }, more),
    });
  expect(of({ pagination: { type: "none" } })).toBe(of({}));
  expect(new Set([{}, { pagination: { type: "page" } }, { records_path: "a" }].map(of)).size).toBe(3);
});

test.each([
  [{ records_path: "a", value_path: "a" }, "no effect on a list"],
  [{ empty_when: "a" }, "only to a list"],
  [{ pagination: { type: "page", limit_param: "n" } }, "limit"],
])("%j is refused", (more, message) => {
  const config = {
    id: "a",
    source: { type: "api", url: "http://a.test" },
    enrich: enrichOf({ url: "http://a.test" }, more),
  };
  expect(validateConfig(config).problems[0].message).toContain(message);
});
