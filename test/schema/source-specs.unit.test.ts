import { isDeepStrictEqual } from "node:util";
import { describe, expect, test } from "vitest";
import { holdsCredentials, isEndless } from "../../src/schema/config/config.js";
import { masked } from "../../src/schema/config/masking.js";
import { SOURCE_SPECS, specOf } from "../../src/schema/sources/registry.js";
import { reachesOf } from "../../src/schema/tenancy/trust.js";

const file = { type: "file", format: "csv" };
const api = { type: "api", url: "https://example.com/readings" };
const incrementalApi = { ...api, incremental: { cursor_path: "updated_at", param: "since" } };
const kafka = { type: "kafka", topic: "readings" };
const externalKafka = { ...kafka, type: "external-kafka", brokers: ["a.example.com:9092", "b.example.com:9093"] };
const database = { type: "database", url: "postgres://reader:old@example.com:5433/app", table: "t", cursor: "id" };
const sftp = { type: "sftp", host: "example.com", username: "reader", password: "old", directory: "/out" };
const s3 = { type: "s3", bucket: "exports", prefix: "out/", access_key: "old", secret_key: "old" };
const url = { type: "url", url: "https://example.com/a.csv" };

describe("scope", () => {
  const scopeOf = (config) => specOf(config.source).scope(config.source, config);

  function keysChangedBy(source, sourceEdit, pipelineEdit = {}) {
    const before = scopeOf({ source });
    const after = scopeOf({ source: { ...source, ...sourceEdit }, ...pipelineEdit });
    return Object.keys({ ...before, ...after }).filter((key) => !isDeepStrictEqual(before[key], after[key]));
  }

  test.each([
    [incrementalApi, { url: "https://example.com/meters" }, "source.url"],
    [incrementalApi, { query: { site: "north" } }, "source.query"],
    [incrementalApi, { body: { site: "north" } }, "source.body"],
    [incrementalApi, { incremental: { cursor_path: "id", param: "since" } }, "source.incremental.cursor_path"],
    [{ ...api, query: { from: "${window.start}" } }, { window_start: "2020-01-01" }, "source.window_start"],
    [incrementalApi, { url: `${api.url}?author=ann` }, "source.url"],
    [incrementalApi, { query: { account: "3f2a9c1e-77b0-4d11-9a55-0c1d2e3f4a5b" } }, "source.query"],
    [incrementalApi, { query: { project_key: "ABC" } }, "source.query"],
    [{ ...incrementalApi, body: "token=a&site=north" }, { body: "token=a&site=south" }, "source.body"],
    [kafka, { topic: "meters" }, "source.topic"],
    [externalKafka, { start: "latest" }, "source.start"],
    [database, { url: "postgres://reader:old@example.com:5433/other" }, "source.url"],
    [database, { table: "other" }, "source.table"],
    [database, { cursor: "rev" }, "source.cursor"],
    [database, { where: { site: "north" } }, "source.where"],
    [sftp, { host: "other.example.com" }, "source.host"],
    [sftp, { directory: "/other" }, "source.directory"],
    [s3, { url: "https://minio.example.com" }, "source.url"],
    [s3, { bucket: "other" }, "source.bucket"],
    [s3, { prefix: "in/" }, "source.prefix"],
    [url, { url: "https://example.com/b.csv" }, "source.url"],
    [url, { query: { year: 2026 } }, "source.query"],
  ])("of %j changes with %j", (source, edit, key) => {
    expect(keysChangedBy(source, edit)).toEqual([key]);
  });

  test.each([incrementalApi, kafka, database])(
    "of a $type source holds the filter, and no step that only reshapes",
    (source) => {
      expect(keysChangedBy(source, {}, { filter: "ok", fields: ["id"], transform: "$" })).toEqual(["filter"]);
    },
  );

  test.each([
    [incrementalApi, { auth: { type: "bearer", token: "new" }, mode: "polling", interval: "5m" }],
    [incrementalApi, { url: "https://ann:new@example.com/readings?apiKey=new&$top=5" }],
    [incrementalApi, { url: `${api.url}?X-Amz-Date=2&X-Amz-Signature=new` }],
    [incrementalApi, { query: { key: "new", securityToken: "${secret:NEW}" }, body: { auth: { user: "new" } } }],
    [incrementalApi, { query: { n: 5 }, pagination: { type: "page", limit: 5, limit_param: "n" } }],
    [{ ...incrementalApi, body: "<q><Password>a</Password></q>" }, { body: "<q><Password>b</Password></q>" }],
    [sftp, { directory: "/out/", pattern: "*.csv", recursive: true }],
    [kafka, { ...externalKafka, start: "earliest", until: "caught-up" }],
    [database, { url: "postgres://other:new@example.com:5433/app?sslmode=require", batch_size: 10 }],
    [sftp, { password: "new", port: 22, after: "delete" }],
    [s3, { url: "https://s3.amazonaws.com/", prefix: "out/2026-", secret_key: "new", region: "eu-west-1" }],
    [url, { url: `${url.url}?X-Amz-Date=2&X-Amz-Signature=new`, auth: { type: "bearer", token: "new" } }],
  ])("of %j stays with %j", (source, edit) => {
    expect(keysChangedBy(source, edit)).toEqual([]);
  });

  test.each([file, api])("of a $type source with no position is empty", (source) => {
    expect(scopeOf({ source, filter: "ok" })).toEqual({});
  });

  test("of an API holds the key by which stored records are known", () => {
    expect(scopeOf({ source: incrementalApi, key: ["id"] })).toMatchObject({ key: ["id"], "source.url": api.url });
  });

  test("leaves placeholders unexpanded", () => {
    expect(scopeOf({ source: { ...database, url: "${secret:DB}" } })).toMatchObject({ "source.url": "${secret:DB}" });
  });
});

describe("credentials", () => {
  const CREDENTIAL_NAME = /(^|[._])(password|passphrase|secret|token)$|(private_|access_|secret_|tls\.|ssl\.)key$/;

  /** The dotted paths of all keys in a schema. */
  function pathsIn(schema, prefix = "") {
    if (schema.oneOf) return schema.oneOf.flatMap((branch) => pathsIn(branch, prefix));
    return Object.entries(schema.properties ?? {}).flatMap(([key, member]) => [
      prefix + key,
      ...pathsIn(member, `${prefix}${key}.`),
    ]);
  }

  test.each(SOURCE_SPECS)("of $schema.properties.type.const are all listed, by keys that exist", (spec) => {
    const paths = pathsIn(spec.schema);
    expect(spec.credentialPaths).toEqual(expect.arrayContaining(paths.filter((path) => CREDENTIAL_NAME.test(path))));
    expect(paths).toEqual(expect.arrayContaining(spec.credentialPaths));
  });

  test.each([
    { ...api, auth: { type: "bearer", token: "old" }, tls: { key: "old" } },
    { ...externalKafka, sasl: { mechanism: "plain", username: "reader", password: "old" }, ssl: { key: "old" } },
    { ...database, tls: { key: "old" } },
    { ...sftp, private_key: "old", passphrase: "old" },
    { ...s3, session_token: "old" },
    { ...url, url: `${url.url}?sig=old`, headers: { door: "old" }, auth: { type: "bearer", token: "old" } },
  ])("of a $type source are hidden, and keep its config from being stored", (source) => {
    expect(JSON.stringify(masked({ id: "a", source }))).not.toContain("old");
    expect(holdsCredentials({ id: "a", source })).toBe(true);
  });

  test.each([file, kafka])("a $type source has none", (source) => {
    expect(holdsCredentials({ id: "a", source })).toBe(false);
  });
});

test.each([
  [file, []],
  [kafka, []],
  [
    { ...api, auth: { type: "oauth2", token_url: "https://id.example.com/" } },
    ["example.com:443", "id.example.com:443"],
  ],
  [externalKafka, ["a.example.com:9092", "b.example.com:9093"]],
  [database, ["example.com:5433"]],
  [sftp, ["example.com:22"]],
  [s3, ["s3.amazonaws.com:443"]],
  [{ ...url, auth: { type: "login", url: "http://id.example.com/" } }, ["example.com:443", "id.example.com:80"]],
])("the destinations of %j are %j", (source, expected) => {
  const [{ destinations }] = reachesOf({ id: "a", source }, () => undefined);
  expect(destinations.map(([, { host, port }]) => `${host}:${port}`)).toEqual(expected);
});

test.each([
  [file, false],
  [api, false],
  [{ ...api, mode: "polling" }, true],
  [{ ...database, mode: "polling" }, true],
  [{ ...sftp, mode: "polling" }, true],
  [kafka, true],
  [{ ...externalKafka, until: "caught-up" }, false],
])("whether %j is endless is %j", (source, expected) => {
  expect(isEndless({ id: "a", source })).toBe(expected);
});
