import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { runPipeline } from "../../src/index.js";
import { masked } from "../../src/schema/config/masking.js";
import { readServiceSettings } from "../../src/schema/settings/service-settings.js";
import { hostRulesIn, mayConnect } from "../../src/schema/tenancy/addresses.js";
import { tenantFaults } from "../../src/schema/tenancy/trust.js";
import { apiServer, reply, rows } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { tcpProxy } from "../support/faults.js";
import { topicWorld } from "../support/kafka.js";
import { serviceWorld, startServer } from "../support/service.js";
import { codes, csvOf, newWorld, serverSettings, withServers } from "../support/world.js";

const SFTP = {
  type: "sftp",
  username: "u",
  password: "p",
  host_key: `SHA256:${"A".repeat(43)}`,
  directory: "/",
  format: "csv",
};
const PEM = "-----BEGIN PRIVATE KEY-----\nx";

describe("the address rules", () => {
  const allows = (address, list = "", host = "api.example.com", port = 443) =>
    mayConnect({ host, port }, address, hostRulesIn(list));

  test("let public addresses through and no others", () => {
    const closed =
      `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.255.0.9 168.63.129.16 169.254.169.254 172.16.0.1 172.31.255.255
      192.0.0.8 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::7f00:1 64:ff9b::a00:1
      2002:7f00:1:: 2001::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1`.split(/\s+/);
    const open = "1.1.1.1 11.0.0.1 100.128.0.1 172.32.0.1 223.255.255.1 ::ffff:1.1.1.1 2606:4700::1".split(" ");
    expect([closed.filter((address) => allows(address)), open.filter((address) => !allows(address))]).toEqual([[], []]);
  });

  test.each([
    ["10.2.3.4", "10.2.0.0/16", true],
    ["::ffff:10.2.3.4", "10.2.0.0/16", true],
    ["10.3.0.1", "10.2.0.0/16", false],
    ["10.2.3.4", "10.2.3.4:443", true],
    ["10.2.3.4", "10.2.3.4:80", false],
    ["fd00::1", "[fd00::1]:443, 10.0.0.0/8", true],
    ["fd00::1", "fd00::/8", true],
    ["10.0.0.1", "API.example.com.", true],
    ["10.0.0.1", "*.example.com", true],
    ["10.0.0.1", "example.com", false],
    ["10.0.0.1", "*.api.example.com", false],
    ["10.0.0.1", "*.ample.com", false],
  ])("%s under %s: %s", (address, list, expected) => expect(allows(address, list)).toBe(expected));

  test("refuse a list that cannot be read, and take no address for a name", () => {
    expect(["*", "http://a", "10.0.0.0/33", "a:b"].map(hostRulesIn)).toEqual(Array(4).fill(undefined));
    expect(allows("10.0.0.1", "*.0.0.1", "10.0.0.1")).toBe(false);
  });
});

test("a tenant's config names no path, bucket, topic, group or secret that is not its own", () => {
  const settings = readServiceSettings({
    HARVESTER_ALLOW_PUBLISH: "queue:review.{id}",
    HARVESTER_ALLOW_TOPICS: "public.*, tenant.{id}",
    ...{ HARVESTER_SECRET_KEY: "k", HARVESTER_SECRET_KEY_HOSTS: "a.example,*.b.example:443" },
    ...{
      HARVESTER_SECRET_URL: "https://a.example/hook",
      HARVESTER_SECRET_URL_HOSTS: "a.example",
      HARVESTER_SECRET_FREE: "f",
    },
  });
  const key = "${secret:KEY}";
  const api = (url, more) => ({ type: "api", url, ...more });
  const oauth = (token_url) => ({ auth: { type: "oauth2", token_url, client_id: "c", client_secret: key } });
  const kafka = (brokers, more) => ({ type: "external-kafka", topic: "t", brokers, sasl: { password: key }, ...more });
  const cases = [
    [api("https://a.example", { headers: { k: key }, tls: { ca: PEM, key } }), ""],
    [api("https://x.b.example/${secret:KEY}"), ""],
    [api("${secret:URL}"), ""],
    [api("http://x.b.example", { query: { k: key } }), "source.query.k"],
    [api("https://a.example.evil.example", { body: { a: [key] } }), "source.body.a.0"],
    [api("https://a.example@evil.example/${secret:KEY}"), "source.url"],
    [api("https://${secret:KEY}.evil.example"), "source.url"],
    [api("https://a.example${cursor}", { headers: { k: key } }), "source.headers.k"],
    [api("https://a.example", { headers: { k: "${secret:FREE}" } }), "source.headers.k"],
    [api("https://a.example", oauth("https://a.example/token")), ""],
    [api("https://a.example", oauth("https://evil.example/token")), "source.auth.client_secret"],
    [api("https://evil.example", oauth("https://a.example/token")), "source.auth.client_secret"],
    [api("https://a.example", { headers: { k: key, HOST: "evil.example" } }), "source.headers.HOST"],
    [api("https://a.example", { auth: { type: "api-key", name: "host", value: "x" } }), "source.auth.name"],
    [api("https://a.example"), "enrich.headers.k", { enrich: { url: "https://evil.example", headers: { k: key } } }],
    [api("https://evil.example"), "enrich.headers.k", { enrich: { url: "${record.url}", headers: { k: key } } }],
    [api("https://a.example", { headers: { k: key } }), "", { enrich: { url: "https://other.example" } }],
    [
      api("https://a.example", { tls: { ca: "ca.pem", key: "${secret:KEY}/../key.pem" } }),
      "source.tls.ca source.tls.key",
    ],
    [api("http://0x7f.1/"), "source.url"],
    [api("http://[::ffff:10.0.0.1]/"), "source.url"],
    [kafka(["a.example:9092"]), ""],
    [kafka("a.example:9092,evil.example:9092", { ssl: { cert: "cert.pem" } }), "source.ssl.cert source.sasl.password"],
    [{ ...SFTP, host: "evil.example", password: key, private_key: "id_rsa" }, "source.private_key source.password"],
    [{ type: "s3", url: "https://a.example", secret_key: key }, ""],
    [{ type: "s3", secret_key: key }, "source.secret_key"],
    [{ type: "url", url: "https://evil.example/a.csv", headers: { k: key } }, "source.headers.k"],
    [{ type: "very-large-file", bucket: "harvester-meters" }, ""],
    [{ type: "very-large-file", bucket: "harvester-other" }, "source.bucket"],
    [{ type: "kafka", topic: "public.a" }, ""],
    [{ type: "kafka", topic: "tenant.meters" }, ""],
    [{ type: "kafka", topic: "publicXa" }, "source.topic"],
    [{ type: "kafka", topic: "tenant.other", group_id: "billing" }, "source.group_id source.topic"],
    [
      { type: "file" },
      "documents.workflow.rules.0.actions.1.queue",
      {
        documents: {
          workflow: {
            rules: [{ actions: ["review.meters", "review.other"].map((queue) => ({ type: "send-to-queue", queue })) }],
          },
        },
      },
    ],
    [{ type: "file" }, "contract", { contract: { pattern: "(?=a)" } }],
  ];
  for (const [source, expected, rest] of cases) {
    const faults = [...tenantFaults({ id: "meters", source, ...rest }, settings, settings.trust)];
    expect([source, faults.map(({ at }) => at.join(".")).join(" ")]).toEqual([source, expected]);
  }
});

/** A loopback port that only counts who comes. */
async function closedDoor() {
  const door = { knocks: 0 };
  const server = createServer((socket) => (door.knocks++, socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return Object.assign(door, { port: server.address().port });
}

const asTenant = (world, allowed, config) =>
  runPipeline(
    { id: world.id, ...config },
    { settings: readServiceSettings({ ...world.env, HARVESTER_ALLOW_HOSTS: allowed }) },
  );

test.each(["localhost", "127.0.0.1"])(
  "no connection reaches %s, by whichever way a config leads there",
  async (host) => {
    const door = await closedDoor();
    const closed = `http://${host}:${door.port}/`;
    const api = await apiServer(({ path }) =>
      path === "/moved"
        ? reply(302, "", { location: closed })
        : path === "/link"
          ? [{ url: closed }]
          : { items: rows(1), next: closed },
    );
    const open = api.url.replace("127.0.0.1", host);
    const call = (url, more) => ({ type: "api", url, retry: { attempts: 1 }, ...more });
    for (const config of [
      { source: call(closed) },
      { source: call(`${open}/moved`) },
      { source: call(open, { records_path: "items", pagination: { type: "next-url", next_path: "next" } }) },
      { source: call(open, { auth: { type: "oauth2", token_url: closed, client_id: "c", client_secret: "s" } }) },
      { source: call(open, { auth: { type: "login", url: closed, token_path: "t" } }) },
      { source: call(`${open}/link`), enrich: { url: "${record.url}", into: "detail" } },
      { source: { type: "file", format: "csv" }, enrich: { url: closed, into: "detail" } },
      { source: { type: "external-kafka", topic: "t", brokers: `${host}:${door.port}`, until: "caught-up" } },
      {
        source: { type: "external-kafka", topic: "t", brokers: `${host}:${door.port}`, until: "caught-up", ssl: true },
      },
      { source: { ...SFTP, host, port: door.port } },
      { source: { type: "s3", url: closed, bucket: "exports", format: "csv" } },
      { source: call(closed, { type: "url", format: "csv" }) },
      { source: call(`${open}/moved`, { type: "url", format: "csv" }) },
    ]) {
      const world = await newWorld();
      await world.upload("a.csv", csvOf(1));
      const { errors } = await asTenant(world, new URL(api.url).host, config);
      expect([config, JSON.stringify([errors, await world.rejects()]), door.knocks]).toEqual([
        config,
        expect.stringContaining("private, loopback or link-local"),
        0,
      ]);
    }
    expect(api.requests.length).toBe(4);
  },
);

test("a proxy is no way round the address rules, and is itself not held to them", async () => {
  const proxy = await apiServer(() => rows(1));
  const door = await closedDoor();
  const world = await serviceWorld("folder", {
    HTTP_PROXY: proxy.url.replace("127.0.0.1", "localhost"),
    HARVESTER_ALLOW_HOSTS: `127.0.0.1:${door.port}`,
  });
  const preview = (url) => world.ok("POST /v1/preview", { id: "p", source: { type: "api", url } });
  expect(codes((await preview(`http://localhost:${new URL(proxy.url).port}/`)).errors)).toEqual(["ADDRESS_REFUSED"]);
  expect([(await preview(`http://127.0.0.1:${door.port}/`)).records, proxy.requests.length, door.knocks]).toEqual([
    rows(1),
    1,
    0,
  ]);
});

withServers(["kafka", "sftp"], "with real servers", () => {
  test("an allowed broker or SFTP host is reached, and an address that a broker advertises is checked too", async () => {
    const world = await topicWorld();
    await world.produce(['{"n":1}']);
    const real = serverSettings.HARVESTER_KAFKA_BROKERS;
    const front = new URL((await tcpProxy(`kafka://${real}`)).url);
    const source = {
      type: "external-kafka",
      topic: world.topic,
      brokers: `localhost:${front.port}`,
      until: "caught-up",
    };
    expect((await asTenant(world, front.host, { source })).errors).toMatchObject([
      { code: "ADDRESS_REFUSED", message: expect.stringContaining(real) },
    ]);
    expect((await asTenant(world, `${front.host},${real}`, { source })).counts.written).toBe(1);
    const sftp = { ...SFTP, host: "localhost", port: Number(serverSettings.TEST_SFTP_PORT) };
    expect(codes((await asTenant(await newWorld(), "localhost", { source: sftp })).errors)).toEqual([
      "SFTP_HOST_KEY_DIFFERS",
    ]);
  });
});

test("whatever may be a credential is masked, and nothing else", () => {
  const shown = {
    type: "api",
    url: "https://[hidden]@a.example/v1?api_key=[hidden]&k=[hidden]&page=2&sig=${secret:SIG}",
    headers: { Accept: "text/csv", "X-Tenant": "[hidden]", Authorization: "Bearer ${secret:T}" },
    query: { status: "open", appid: "[hidden]", since: "2026-06-01T00:00:00Z" },
    body: { filter: { city: "Athens" }, credentials: { pin: "[hidden]" } },
    auth: { type: "login", url: "https://a.example/login", body: "[hidden]", token_path: "token" },
    tls: { ca: "ca", key: "[hidden]" },
  };
  const filled = (source) =>
    JSON.parse(JSON.stringify(source).replace("k=[hidden]", "k=a1b2c3d4e5f6a7b8").replaceAll("[hidden]", "plain"));
  for (const source of [
    shown,
    { ...SFTP, password: "[hidden]", passphrase: "[hidden]" },
    { type: "external-kafka", sasl: { username: "u", password: "[hidden]" } },
  ])
    expect(masked({ id: "p", source: filled(source), enrich: filled(shown) })).toEqual({
      id: "p",
      source,
      enrich: shown,
    });
});

test("literal credentials are stored encrypted, never shown, and kept through an edit only for the same host", async () => {
  const [password, secret] = ["literal-password", "operators-secret"];
  const api = await apiServer(({ path, headers }) =>
    path === "/echo" ? reply(400, { message: `${headers.authorization} ${headers["x-key"]}` }) : rows(1),
  );
  const other = await apiServer(() => []);
  const world = await serviceWorld("folder", {
    HARVESTER_ALLOW_HOSTS: "127.0.0.1",
    HARVESTER_SECRET_K: secret,
    HARVESTER_SECRET_K_HOSTS: new URL(api.url).host,
  });
  const { ok, call, at, id } = world;
  const source = {
    type: "api",
    url: api.url,
    auth: { type: "bearer", token: password },
    headers: { "x-key": "${secret:K}" },
  };
  const { config } = await ok(`PUT ${at}`, { source });
  expect(config.source.auth.token).toBe("[hidden]");
  const edited = (changes) => call(`PUT ${at}`, { source: { ...config.source, ...changes } });
  const refusals = [
    await edited({ url: other.url, headers: {} }),
    await edited({ query: { a: "[hidden]" } }),
    await edited({ url: other.url, auth: undefined }),
  ];
  expect(refusals.map(({ json }) => json.errors[0].path)).toEqual([
    "source.auth.token",
    "source.query.a",
    "source.headers.x-key",
  ]);
  expect((await edited({ url: `${api.url}/echo` })).status).toBe(200);
  const told = [
    await world.run(id),
    await ok(`POST ${at}/preview`),
    await ok("GET /v1/pipelines"),
    await world.contents(""),
    world.output(),
  ];
  expect(api.requests[0].headers).toMatchObject({ authorization: `Bearer ${password}`, "x-key": secret });
  expect([told[0].state, JSON.stringify(told)]).toEqual(["failed", expect.not.stringMatching(`${password}|${secret}`)]);

  // The key can be changed, and a binding that is withdrawn holds for stored configs too.
  await world.stop();
  const { HARVESTER_SECRET_K_HOSTS, ...env } = world.env;
  await (await startServer({ ...env, HARVESTER_ENCRYPTION_KEY: "first" })).stop();
  await (await startServer({ ...env, HARVESTER_ENCRYPTION_KEY: "second,first" })).stop();
  for (const HARVESTER_ENCRYPTION_KEY of ["", "first"])
    expect((await harvester(["worker"], { ...env, HARVESTER_ENCRYPTION_KEY })).stderr).toContain("KEY_DIFFERS");
  const server = await startServer({ ...env, HARVESTER_ENCRYPTION_KEY: "second" });
  expect([
    (await server.run(id)).errors[0].message,
    (await server.call(`POST ${at}/preview`)).status,
    api.requests.length,
  ]).toEqual([expect.stringContaining("not bound"), 422, 2]);
});

test("nothing in a tenant's config can hold up the process", async () => {
  const { ok, call, at } = await serviceWorld();
  const source = { type: "external-api" };
  const push = async (contract, records) => (
    await ok(`PUT ${at}`, { source, contract }),
    call(`POST ${at}/records`, records)
  );
  const patterns = { properties: { name: { allOf: [{ pattern: "^(a+)+$" }, { pattern: "^\\w" }] } } };
  expect((await push(patterns, { name: "aaa" })).status).toBe(202);
  expect((await push(patterns, { name: `${"a".repeat(100)}!` })).json.detail).toContain("must match");
  const $defs = Object.fromEntries(
    rows(45, 0).map(({ id }) => [id, { allOf: Array(2).fill({ $ref: `#/$defs/${id + 1}` }) }]),
  );
  expect((await push({ $ref: "#/$defs/0", $defs: { ...$defs, 45: { type: "object" } } }, {})).json.detail).toContain(
    "more than 5 s",
  );

  const validate = async (config) => (await call("POST /v1/validate", { id: "p", source, ...config })).status;
  const cron = (count) => ({
    schedule: { cron: `${Array(3).fill(Array(count).fill("0-23").join()).join(" ")} * * *` },
  });
  const body = (text) => ({ source: { type: "api", url: "https://a.example", body: text.repeat(100_000) } });
  expect([
    await validate(cron(30)),
    await validate(cron(1000)),
    await validate(body("${")),
    await validate(body('${"')),
  ]).toEqual([200, 422, 200, 200]);
});

test("a secret in a common header does not follow a redirect, and a hidden value that an API echoes is in no receipt", async () => {
  const other = await apiServer(() => []);
  const api = await apiServer(({ path, query, headers }) =>
    path === "/moved"
      ? reply(302, "", { location: other.url })
      : reply(403, { message: `${query.cid} ${headers["x-tenant"]}` }),
  );
  const world = await serviceWorld("folder", {
    HARVESTER_ALLOW_HOSTS: "127.0.0.1",
    HARVESTER_SECRET_K: "bound-secret",
    HARVESTER_SECRET_K_HOSTS: new URL(api.url).host,
  });
  const run = async (source) => (
    await world.ok(`PUT ${world.at}`, { source: { type: "api", ...source } }),
    world.run(world.id)
  );
  await run({ url: `${api.url}/moved`, headers: { "User-Agent": "${secret:K}", Accept: "application/json" } });
  expect([api.requests[0], other.requests[0]].map(({ headers }) => [headers["user-agent"], headers.accept])).toEqual([
    ["bound-secret", "application/json"],
    ["harvester", "application/json"],
  ]);
  const { errors } = await run({ url: `${api.url}/?cid=Abcdef1234567890XYZ`, headers: { "X-Tenant": "plain-words" } });
  expect(errors[0].message).toContain("[hidden] [hidden]");
});
