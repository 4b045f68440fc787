import { connect } from "node:net";
import { expect, test } from "vitest";
import { Pacer } from "../../src/clients/http/pacing.js";
import { statusOf } from "../../src/inspect/status.js";
import { apiServer, apiWorld, reply, rows } from "../support/api.js";
import { harvester, start, until } from "../support/cli.js";
import { certificate } from "../support/tls.js";
import { codes, fakeClock } from "../support/world.js";

const gaps = ({ requests }) => requests.slice(1).map(({ at }, i) => at - requests[i].at);

test("408, 429, 5xx and cut connections are tried again, with growing pauses that vary", async () => {
  const world = await apiWorld((_, n, outgoing) => {
    if (n === 4) return void outgoing.destroy();
    if (n === 5) return void outgoing.writeHead(200, { "content-length": 99 }).write("[", () => outgoing.destroy());
    return n < 4 ? reply([408, 429, 503][n - 1]) : rows(2);
  });
  const receipt = await world.run({ retry: { attempts: 6, delay: "1s" } });
  expect([receipt.state, codes(receipt.notices), await world.ids()]).toEqual([
    "completed",
    ["REQUESTS_RETRIED"],
    [1, 2],
  ]);
  const shares = gaps(world).map((gap, i) => gap / (1000 * 2 ** i));
  expect(shares.filter((share) => share >= 0.5 && share <= 1)).toHaveLength(5);
  expect(new Set(shares).size).toBeGreaterThan(1);
});

test("the tries end, and a reply that drips is cut off at the deadline", async () => {
  const world = await apiWorld((_, __, outgoing) => {
    const timer = setInterval(() => outgoing.write(" "), 10);
    outgoing.on("close", () => clearInterval(timer));
  });
  const { errors } = await world.run({ timeout: "200ms", retry: { attempts: 2 } });
  expect(errors).toMatchObject([{ code: "HTTP_TIMEOUT", message: expect.stringContaining("(2 tries)") }]);
});

test.each([
  ["Retry-After in seconds", 429, { "retry-after": "120" }],
  ["Retry-After as a date", 503, { "retry-after": "Mon, 01 Jun 2026 00:02:00 GMT" }],
  [
    "a date from a server whose clock is behind",
    429,
    { date: "Sun, 31 May 2026 23:00:00 GMT", "retry-after": "Sun, 31 May 2026 23:02:01 GMT" },
  ],
  [
    "a 403 with a reset time",
    403,
    { "x-ratelimit-remaining": "0", "x-ratelimit-reset": Date.parse("2026-06-01T00:02:00Z") / 1000 },
  ],
  ["a 403 with seconds to its reset", 403, { "ratelimit-remaining": "0", "ratelimit-reset": "120" }],
])("%s is waited for, and the wait is shown", async (_, status, headers) => {
  const world = await apiWorld((_, n) => (n === 1 ? reply(status, "", headers) : rows(1)));
  const waits = [];
  const receipt = await world.run({}, {}, { onProgress: ({ waiting }) => waiting && waits.push(waiting) });
  expect([receipt.state, Math.floor(gaps(world)[0] / 1000)]).toEqual(["completed", 120]);
  expect(waits[0]).toMatchObject({
    until: expect.stringContaining("T00:02:00"),
    reason: expect.stringContaining(String(status)),
  });
});

test("a 403 with quota left is a refusal, and a wait past max_wait ends the run with its time", async () => {
  const world = await apiWorld((_, n) =>
    n === 1
      ? reply(403, "", { "x-ratelimit-remaining": "9", "x-ratelimit-reset": "5" })
      : reply(429, "", { "retry-after": "86400" }),
  );
  expect(codes((await world.run()).errors)).toEqual(["HTTP_UNAUTHORIZED"]);
  expect((await world.run()).errors[0].message).toContain("before 2026-06-02T00:00:00");
  expect(world.requests).toHaveLength(2);
});

test("status says what a run waits for, and a signal ends the wait", async () => {
  const world = await apiWorld(() => reply(429, "", { "retry-after": "600" }));
  const { child, done } = start(["run", world.configFile()], world.env);
  await until(async () => world.requests.length > 0 && (await statusOf(world.store, world.id)).waiting);
  expect((await harvester(["status"], world.env)).stdout).toMatch(/waits until .* 429/);
  child.kill("SIGTERM");
  expect(await done).toMatchObject({ status: 130, stderr: expect.stringContaining('"waiting"') });
});

test("rate_limit spaces pages and detail calls alike", async () => {
  const world = await apiWorld(({ path, query }) =>
    path !== "/items" ? {} : query.page > 2 ? [] : rows(3, 3 * query.page),
  );
  const enrich = { url: `${world.url}/detail/\${record.id}`, into: "detail", concurrency: 1 };
  await world.run({ rate_limit: { requests: 30, per: "1m" }, pagination: { type: "page" } }, { enrich });
  expect(gaps(world)).toHaveLength(8);
  expect(Math.min(...gaps(world))).toBe(2000);
});

test("callers at the same time each get a turn of their own", async () => {
  const clock = fakeClock();
  const [pacer, first] = [new Pacer(clock, 100), clock.time];
  const turn = () => pacer.turn(new AbortController().signal, async () => {}).then(() => clock.time - first);
  expect(await Promise.all([turn(), turn(), turn()])).toEqual([0, 100, 200]);
});

test.each([
  ["a redirect", (target) => reply(302, "", { location: target })],
  ["a next-page link", (target) => ({ data: rows(1), next: target })],
])("no credential follows %s to another origin", async (_, lead) => {
  const other = await apiServer(() => ({ data: rows(1, 2) }));
  for (const auth of [
    { type: "bearer", token: "hush-1" },
    { type: "api-key", value: "hush-1" },
    { type: "api-key", in: "query", value: "hush-1" },
  ]) {
    const world = await apiWorld(({ target }) => lead(other.url + target), { env: { HARVESTER_SECRET_Q: "hush-2" } });
    const source = {
      auth,
      headers: { "X-Tenant": "hush-3", Cookie: "hush-4" },
      query: { sig: "${secret:Q}", kept: 1 },
    };
    await world.run({ ...source, records_path: "data", pagination: { type: "next-url", next_path: "next" } });
    expect(JSON.stringify(world.requests)).toContain("hush-1");
    expect((await world.ids()).at(-1)).toBe(2);
  }
  expect(other.requests.map(({ target }) => target)).toEqual(Array(3).fill("/items?kept=1"));
  expect(JSON.stringify(other.requests)).not.toContain("hush");
});

test("a redirect on the same origin keeps the credentials, and a body goes to no other", async () => {
  const other = await apiServer(() => rows(1));
  const world = await apiWorld(({ path, query }) =>
    path === "/items" ? reply(Number(query.status), "", { location: query.to }) : rows(1),
  );
  const run = (status, to) =>
    world.run({ query: { status, to }, body: { q: 1 }, auth: { type: "api-key", in: "query", value: "hush-1" } });
  await run(307, "/moved");
  expect(world.requests[1]).toMatchObject({ method: "POST", target: "/moved?api_key=hush-1", body: '{"q":1}' });
  for (const [status, to] of [
    [307, other.url],
    [301, "/moved"],
    [302, "file:///x"],
    [307, ""],
  ]) {
    expect(codes((await run(status, to)).errors)).toEqual(["HTTP_REDIRECT_REFUSED"]);
  }
  expect(other.requests).toEqual([]);
});

test("a private CA and a client certificate are used, and without them the error says so", async () => {
  const { cert, key, certFile, keyFile } = certificate();
  const world = await apiWorld(() => rows(1), { tls: { cert, key, ca: cert, requestCert: true } });
  expect((await world.run()).errors).toMatchObject([
    { code: "HTTP_TLS_FAILED", hint: expect.stringContaining("tls.ca") },
  ]);
  expect((await world.run({ tls: { ca: cert, cert: certFile, key: keyFile } })).state).toBe("completed");
  expect(codes((await world.run({ tls: { ca: "no-such.pem" } })).errors)).toEqual(["KEY_FILE_UNREADABLE"]);
});

test("the usual proxy variables are honoured, and TLS goes through a tunnel", async () => {
  const { cert, key } = certificate();
  const [plain, secure] = [await apiWorld(() => rows(1)), await apiWorld(() => rows(3), { tls: { cert, key } })];
  const proxy = await apiServer(() => rows(2));
  const tunnels = [];
  proxy.server.on("connect", ({ url, headers }, socket) => {
    tunnels.push([url, headers.authorization]);
    const upstream = connect(Number(new URL(secure.url).port), "127.0.0.1", () =>
      socket.write("HTTP/1.1 200 OK\r\n\r\n"),
    );
    socket
      .on("error", () => {})
      .pipe(upstream.on("error", () => {}))
      .pipe(socket);
  });
  const written = async (world, env, source) =>
    JSON.parse((await harvester(["run", world.configFile(source), "--json"], { ...world.env, ...env })).stdout).counts
      .written;
  expect(await written(plain, { HTTP_PROXY: proxy.url })).toBe(2);
  expect(await written(plain, { HTTP_PROXY: proxy.url, NO_PROXY: "127.0.0.1" })).toBe(1);
  expect(
    await written(secure, { HTTPS_PROXY: proxy.url }, { tls: { ca: cert }, auth: { type: "bearer", token: "hush" } }),
  ).toBe(3);
  expect(tunnels).toEqual([[new URL(secure.url).host, undefined]]);
});
