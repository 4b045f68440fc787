import { expect, test } from "vitest";
import { apiWorld, reply, rows } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { codes } from "../support/world.js";

const formOf = ({ body }) => Object.fromEntries(new URLSearchParams(body));
const env = { HARVESTER_SECRET_S: "hush &1" };

test.each([
  [
    { type: "basic", username: "ü", password: "${secret:S}" },
    { headers: { authorization: `Basic ${Buffer.from("ü:hush &1").toString("base64")}` } },
  ],
  [{ type: "bearer", token: "${secret:S}" }, { headers: { authorization: "Bearer hush &1" } }],
  [{ type: "api-key", name: "X-Key", value: "${secret:S}" }, { headers: { "x-key": "hush &1" } }],
  [{ type: "api-key", in: "query", name: "k", value: "hush &1" }, { query: { k: "hush &1" } }],
])("%j is sent, and shows nowhere when the server repeats it", async (auth, sent) => {
  const world = await apiWorld(
    (request) =>
      reply(401, { message: `${request.target} ${request.headers.authorization} ${request.headers["x-key"]}` }),
    { env },
  );
  const { stdout, stderr, status } = await harvester(["run", world.configFile({ auth }), "--json"], world.env);
  expect([status, world.requests]).toMatchObject([1, [sent]]);
  expect(stdout).toContain("[hidden]");
  expect(stdout + stderr + (await world.everything())).not.toMatch(/hush|w7w6aHVzaC/);
});

test("a header of any name is hidden when the server repeats it", async () => {
  const world = await apiWorld(({ headers }) => reply(403, { message: `refused ${headers["x-tok"]}` }));
  const receipt = await world.run({ headers: { "X-Tok": "hush-hush" } });
  expect(receipt.errors[0].message).toContain("refused [hidden]");
  expect(await world.everything()).not.toContain("hush");
});

test("a password in the URL is basic auth, also on a later page", async () => {
  const world = await apiWorld((_, n) => ({ data: rows(1, n), next: n === 1 ? `${world.url}/two` : null }));
  const receipt = await world.run({
    url: world.url.replace("//", "//me:hush%40@"),
    records_path: "data",
    pagination: { type: "next-url", next_path: "next" },
  });
  expect(world.requests.map(({ headers }) => headers.authorization)).toEqual(
    Array(2).fill(`Basic ${btoa("me:hush@")}`),
  );
  expect(JSON.stringify(receipt) + (await world.everything())).not.toContain("hush");
});

test("a secret that is not set fails the run before any call", async () => {
  const world = await apiWorld(() => rows(1));
  const { errors } = await world.run({}, { enrich: { url: `${world.url}/\${secret:PATH}`, into: "x" } });
  expect([errors, world.requests]).toMatchObject([
    [{ code: "SECRET_MISSING", message: expect.stringContaining("HARVESTER_SECRET_PATH") }],
    [],
  ]);
});

/** Five pages, behind tokens that live two seconds. */
async function tokenWorld({
  issue = (token) => ({ access_token: token, expires_in: 2 }),
  page = () => undefined,
} = {}) {
  const tokens = new Map();
  const world = await apiWorld((request) => {
    if (request.path === "/token") {
      tokens.set(`hush-t${tokens.size}`, world.clock.time + 2000);
      return issue(`hush-t${tokens.size - 1}`, request);
    }
    const token = request.headers["x-session"] ?? request.headers.authorization?.slice(7);
    if (!(tokens.get(token) > world.clock.time)) return reply(401);
    return page(request, world) ?? (request.query.page > 5 ? [] : rows(1, +request.query.page));
  });
  const oauth2 = { type: "oauth2", token_url: `${world.url}/token`, client_id: "app", client_secret: "hush-c" };
  return { ...world, oauth2, paths: () => world.requests.map(({ path, query }) => query.page ?? path).join() };
}

test("a token that lapses during a wait is renewed before the retry, and each page is stored once", async () => {
  let waited = false;
  const world = await tokenWorld({
    page: ({ query }) =>
      query.page === "3" && !waited ? ((waited = true), reply(429, "", { "retry-after": "3" })) : undefined,
  });
  await world.run({ auth: { ...world.oauth2, scope: "a b", params: { audience: "x" } }, pagination: { type: "page" } });
  expect([world.paths(), await world.ids()]).toEqual(["/token,1,2,3,/token,3,4,5,6", [1, 2, 3, 4, 5]]);
  expect(formOf(world.requests[0])).toEqual({
    grant_type: "client_credentials",
    client_id: "app",
    client_secret: "hush-c",
    scope: "a b",
    audience: "x",
  });
});

test("a login token is renewed after a 401, or before that if it says when it lapses", async () => {
  const page = (_, { clock }) => void (clock.time += 900);
  const login = (world, more) => ({
    type: "login",
    url: `${world.url}/token`,
    body: { password: "hush" },
    token_path: "data.token",
    ...more,
  });
  const silent = await tokenWorld({ issue: (token) => ({ data: { token } }), page });
  await silent.run({ auth: login(silent, { header: "X-Session" }), pagination: { type: "page" } });
  expect(silent.paths()).toBe("/token,1,2,3,4,/token,4,5,6");
  const telling = await tokenWorld({ issue: (token) => ({ data: { token, ttl: "2" } }), page });
  await telling.run({ auth: login(telling, { expires_in_path: "data.ttl" }), pagination: { type: "page" } });
  expect(telling.paths()).toBe("/token,1,2,/token,3,4,/token,5,6");
});

test("a token that is refused twice, a refused sign-in and a reply with no token each fail by name", async () => {
  const refused = await tokenWorld({ page: () => reply(401) });
  expect([codes((await refused.run({ auth: refused.oauth2 })).errors), refused.paths()]).toEqual([
    ["HTTP_UNAUTHORIZED"],
    "/token,/items,/token,/items",
  ]);
  for (const [answer, words] of [
    [reply(400, { error: "invalid_client" }), "invalid_client"],
    [{ token: "hush-x" }, 'has: "token"'],
  ]) {
    const world = await tokenWorld({ issue: () => answer });
    const { errors } = await world.run({ auth: { ...world.oauth2, client_auth: "basic" } });
    expect(errors).toMatchObject([{ code: "AUTH_FAILED", message: expect.stringContaining(words) }]);
    expect(world.requests[0]).toMatchObject({
      headers: { authorization: `Basic ${btoa("app:hush-c")}` },
      body: "grant_type=client_credentials",
    });
  }
});

test("a rotated refresh token survives a restart and a preview, and no token is readable anywhere", async () => {
  let valid = "hush-r0";
  const world = await tokenWorld({
    issue: (token, request) =>
      formOf(request).refresh_token === valid ? { access_token: token, refresh_token: (valid += "+") } : reply(400),
  });
  const file = world.configFile({ query: { page: 1 }, auth: { ...world.oauth2, refresh_token: "hush-r0" } });
  const results = [];
  for (const command of ["run", "preview", "run"]) results.push(await harvester([command, file], world.env));
  expect([results.map(({ status }) => status), valid]).toEqual([[0, 0, 0], "hush-r0+++"]);
  // With the hyphen, which the sealed token's base64 cannot spell by chance.
  expect(JSON.stringify(results) + (await world.everything())).not.toContain("hush-");
});

test("the path of an address that is a secret stays hidden", async () => {
  const world = await apiWorld((_, n) => (n === 1 ? rows(1) : reply(404)));
  const url = `${world.url}/feeds/hush/export?format=json`;
  const run = () => world.run({ url: "${secret:U}" }, {}, { settings: { ...world.settings, secret: () => url } });
  expect([(await run()).state, (await run()).state]).toEqual(["completed", "failed"]);
  expect(await world.everything()).not.toContain("hush");
});
