import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { statusOf } from "../../src/inspect/status.js";
import { verify } from "../../src/inspect/verify.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiServer, apiWorld, idsOf, reply, rows } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { codes, newWorld, onBothStores } from "../support/world.js";

const detail = ({ url }, more) => ({ url: `${url}/detail/\${record.id}`, into: "detail", ...more });

test("calls are bounded, order is kept, digits stay, and the source's token is shared", async () => {
  let [open, most] = [0, 0];
  const world = await apiWorld(async ({ path }, n) => {
    if (path === "/token") return { access_token: "t" };
    if (path === "/items") return rows(300);
    most = Math.max(most, ++open);
    await sleep(n % 7);
    open--;
    return `{"data": {"of": ${path.slice(8)}, "big": 9007199254740993, "other": 1}}`;
  });
  const auth = { type: "oauth2", token_url: `${world.url}/token`, client_id: "a", client_secret: "b" };
  await world.run(
    { auth, headers: { "X-Tenant": "7" } },
    { enrich: detail(world, { concurrency: 3, value_path: "data" }), fields: ["detail.of", "detail.big"] },
  );
  expect(await world.lines()).toEqual(rows(300).map(({ id }) => `{"detail":{"of":${id},"big":9007199254740993}}`));
  expect([most, world.requests.length]).toEqual([3, 302]);
  expect(world.requests.at(-1).headers).toMatchObject({ authorization: "Bearer t", "x-tenant": "7" });
});

test("a record's values stay values, and one that cannot is rejected", async () => {
  const ids = ["a/b?c#d", "${secret:S}", "ü \ud83d", "..", "", null, { a: 1 }];
  const world = await apiWorld(
    ({ path }) => (path === "/items" ? [...ids.map((id) => ({ id })), { id: 1, detail: 1 }, 5] : {}),
    { env: { HARVESTER_SECRET_S: "hush" } },
  );
  const receipt = await world.run({}, { enrich: detail(world, { concurrency: 1, body: '{"id":"${record.id}"}' }) });
  expect(world.requests.slice(1).map(({ target, body }) => [target, JSON.parse(body).id])).toEqual([
    ["/detail/a%2Fb%3Fc%23d", ids[0]],
    ["/detail/%24%7Bsecret%3AS%7D", ids[1]],
    ["/detail/%C3%BC%20%EF%BF%BD", ids[2]],
  ]);
  expect(receipt.counts).toEqual({ read: 9, written: 3, rejected: 6, skipped: 0 });
});

test("an address from the record gets credentials only on the source's origin, and XML replies become JSON", async () => {
  const other = await apiServer(() => reply(200, '<d n="007"><t>1</t><t>2</t></d>', { "content-type": "text/xml" }));
  const world = await apiWorld(({ path }) =>
    path === "/items" ? [{ url: "/here" }, { url: `${other.url}/there` }] : reply(204),
  );
  await world.run(
    { auth: { type: "bearer", token: "hush" } },
    { enrich: { url: "${record.url}", into: "more" }, fields: ["more"] },
  );
  expect(await world.lines()).toEqual(['{"more":null}', '{"more":{"d":{"@n":"007","t":["1","2"]}}}']);
  expect([world.requests[1], other.requests[0]].map(({ headers }) => headers.authorization)).toEqual([
    "Bearer hush",
    undefined,
  ]);
});

onBothStores("a record whose call fails for good", (kind) => {
  test("is rejected, and a retry adds it once", async () => {
    let broken = new Set(["2", "3", "12"]);
    let first = 1;
    const world = await apiWorld(
      ({ path }) =>
        path === "/items" ? rows(4, first) : broken.has(path.slice(8)) ? reply(path.endsWith("2") ? 500 : 404) : {},
      { kind },
    );
    const rest = { enrich: detail(world) };
    expect(await world.run({}, rest)).toMatchObject({ state: "partial", counts: { written: 2, rejected: 2 } });
    first = 11;
    await world.run({}, rest);
    expect((await harvester(["rejects", world.id], world.env)).stdout).toMatch(
      /page 1, record 2: enrich: GET .* 500 .*\(5 tries\)\n +\{"id":2\}/,
    );
    const retry = () => retryRejects(world.config({}, rest), { settings: world.settings, clock: world.clock });
    broken = new Set(["3"]);
    expect((await retry()).counts).toEqual({ read: 3, written: 2, rejected: 1, skipped: 0 });
    expect(await statusOf(world.store, world.id)).toMatchObject({ records: 7, rejects: 1 });
    broken = new Set();
    await retry();
    expect(codes((await retry()).notices)).toEqual(["NOTHING_NEW"]);
    expect(await world.ids()).toEqual([1, 4, 11, 13, 14, 2, 12, 3]);
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  });
});

test("a service that is down fails the run early, and one new record that fails does not hold up a cursor", async () => {
  const down = await apiWorld(({ path }) => (path === "/items" ? rows(1000) : reply(503)));
  expect((await down.run({ retry: { attempts: 1 } }, { enrich: detail(down) })).errors[0].message).toContain(
    "25 records in a row",
  );
  expect(down.requests.length).toBeLessThan(40);

  const world = await apiWorld(({ path }) => (path === "/items" ? rows(1) : reply(404)));
  const run = () => world.run({ incremental: { cursor_path: "id" } }, { enrich: detail(world) });
  expect([(await run()).counts.rejected, (await run()).counts.skipped]).toEqual([1, 1]);
});

test("rows of an upload are enriched by a column that is not kept", async () => {
  const [world, api] = [await newWorld(), await apiServer(({ path }) => ({ at: path }))];
  await world.upload("a.csv", "id,name\n007,a\n");
  await world.run({ enrich: detail(api), fields: ["name"] });
  expect(await world.lines()).toEqual(['{"name":"a","detail":{"at":"/detail/007"}}']);
});

test("a preview calls only for the records that it shows", async () => {
  const world = await apiWorld(({ path }) => (path === "/items" ? rows(100) : {}));
  const { stdout } = await harvester(
    ["preview", world.configFile({}, { enrich: detail(world) }), "--limit", "2"],
    world.env,
  );
  expect([
    idsOf(
      stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ),
    world.requests.length,
  ]).toEqual([[1, 2], 3]);
});

test("many calls at once leave the log as JSON lines", async () => {
  const world = await apiWorld(({ path }) => (path === "/items" ? rows(64) : {}));
  const config = world.configFile({}, { enrich: detail(world, { concurrency: 64 }) });
  const { status, stderr } = await harvester(["run", config], world.env);
  expect([status, stderr.split("\n").filter((line) => /^[^{]/.test(line))]).toEqual([0, []]);
});

test("a null detail is kept, unless the reply tells of a failure", async () => {
  const world = await apiWorld(({ path }) =>
    path === "/items" ? rows(2) : { data: null, success: path.endsWith("1") },
  );
  await world.run({}, { enrich: detail(world, { value_path: "data" }) });
  expect(await world.lines()).toEqual(['{"id":1,"detail":null}']);
  expect(await world.rejects()).toMatchObject([{ reason: expect.stringContaining('"success": false') }]);
});
