import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { redactBody } from "../../src/clients/http/redact-body.js";
import { ReplyBody } from "../../src/clients/http/reply-body.js";
import { Secrets } from "../../src/clients/secrets.js";
import { sampleOf } from "../../src/inspect/sample.js";
import { CHUNK_BYTES } from "../../src/lib/chunks.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiServer, apiWorld, reply, rows } from "../support/api.js";
import { serviceWorld } from "../support/service.js";
import { codes, withServers } from "../support/world.js";

const SECRET = "Zq7hush/Kw9+x&Mv3hush=";
const BEARER = { auth: { type: "bearer", token: "${secret:K}" } };
const env = { HARVESTER_SECRET_K: SECRET };
const base64 = (text, encoding = "base64") => Buffer.from(text).toString(encoding);

function secretsWith(value, trust) {
  const secrets = new Secrets({ secret: () => value, trust });
  secrets.require({ headers: { "x-key": "${secret:K}" } });
  return secrets;
}

/** A body of more than `memoryBytes` is redacted in pieces. */
async function redacted(secrets, bytes, memoryBytes = Infinity) {
  const redaction = secrets.redactionOfData();
  if (!redaction) return bytes;
  const body = await ReplyBody.from([bytes], memoryBytes);
  const result = await redactBody(body, redaction);
  return buffer(result.chunks()).finally(() => Promise.all([body.close(), result.close()]));
}

const SPELLINGS = {
  plain: (text) => text,
  URL: encodeURIComponent,
  "URL in lower case": (text) => encodeURIComponent(text).replace(/%../g, (escape) => escape.toLowerCase()),
  "URL twice": (text) => encodeURIComponent(encodeURIComponent(text)),
  form: (text) => new URLSearchParams({ a: text }).toString().slice(2),
  "JSON with slashes escaped": (text) => JSON.stringify(text).slice(1, -1).replaceAll("/", "\\/"),
  "JSON with marks escaped": (text) =>
    text.replace(/\W/g, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`),
  "JSON twice": (text) => JSON.stringify(JSON.stringify(text)).slice(3, -3),
  XML: (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("'", "&#39;"),
  CSV: (text) => text.replaceAll('"', '""'),
};

test.each(Object.entries(SPELLINGS))(
  "a secret that is spelled as %s is hidden in a reply and a message",
  async (_, spell) => {
    const middle = fc.string({ unit: fc.constantFrom(..."aZ9/+=&<'\" \\%ü€-_"), minLength: 4, maxLength: 30 });
    const property = fc.asyncProperty(middle, async (text) => {
      const secret = `Zq7-${text}Mv3`;
      const said = `got (${spell(secret)})`;
      expect(String(await redacted(secretsWith(secret), Buffer.from(said)))).toBe("got ([hidden])");
      expect(secretsWith(secret).redact(said)).toBe("got ([hidden])");
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  },
);

test("a secret is hidden inside base64 at any offset and in UTF-16, and other bytes stay", async () => {
  const secrets = secretsWith(SECRET);
  for (const before of ["", "a:", "ab:", "abc:"]) {
    for (const encoding of ["base64", "base64url"])
      expect(String(await redacted(secrets, Buffer.from(base64(before + SECRET, encoding))))).toMatch(
        /^.{0,6}\[hidden\].{0,4}$/,
      );
  }
  const wide = (text) => Buffer.from(`\ufeffid,${text},é`, "utf16le");
  expect(await redacted(secrets, wide(SECRET))).toEqual(wide("[hidden]"));
  expect(await redacted(secrets, wide(SECRET).swap16())).toEqual(wide("[hidden]").swap16());
  const western = (text) => Buffer.from(`é,${text},\xff`, "latin1");
  expect(await redacted(secrets, western(SECRET))).toEqual(western("[hidden]"));
});

test.each([
  ["a secret", SECRET, `${encodeURIComponent(SECRET)},${SECRET}`, "latin1"],
  ["a secret in UTF-16", SECRET, `${encodeURIComponent(SECRET)},${SECRET}`, "utf16le"],
  ["a weak secret", "hush", "hushed,hush,ahush", "latin1"],
  ["a secret number", "4711", '{"a":4711,"b":147110}', "latin1"],
])(
  "%s is hidden in a large reply as in a small one, wherever the pieces are cut",
  async (_, secret, said, encoding) => {
    const secrets = secretsWith(secret, {});
    const characters = CHUNK_BYTES / Buffer.byteLength(" ", encoding);
    for (let shift = 0; shift < 6; shift++) {
      // The first piece is clean in one case, and is then copied as it is.
      const start = (shift === 0 ? 2 : 1) * characters - 4000 + shift;
      const bytes = Buffer.from(" ".repeat(start) + `${said} `.repeat(500), encoding);
      const whole = await redacted(secrets, bytes);
      expect(whole.includes("[hidden]", 0, encoding)).toBe(true);
      expect((await redacted(secrets, bytes, 0)).equals(whole)).toBe(true);
    }
  },
);

test.each([
  ["hush", '{"a":"hush","b":"hushed"}', '{"a":"[hidden]","b":"hushed"}'],
  ["4711", '{"a":4711,"b":147110}', '{"a":"[hidden]","b":147110}'],
])(
  "the weak secret %s is hidden from a tenant as a whole word, and changes no other user's data",
  async (secret, body, hidden) => {
    expect(String(await redacted(secretsWith(secret, {}), Buffer.from(body)))).toBe(hidden);
    expect(String(await redacted(secretsWith(secret), Buffer.from(body)))).toBe(body);
  },
);

test.each([
  ["a broken line", (said) => `{"id":1}\n{"id":2}\n{"auth": "${said}", oops\n{"id":3}\n`, {}],
  ["a line that breaks off in it", (said) => `{"id":1}\n{"id":2}\n{"auth": "${said.slice(0, -5)}\n{"id":3}\n`, {}],
  ["a broken document", (said) => `[{"id":1}, oops oops oops ${said}]`, {}],
  ["a line of text", (said) => `Refused, as is usual: ${said}`, {}],
  ["a CSV row that it splits", (said) => `id/a\n1/a\n2/${said}\n3/c\n`, { format: "csv", csv: { delimiter: "/" } }],
  ["a gzip file", (said) => gzipSync(JSON.stringify([{ said }])), {}],
  ["a record", (said) => [{ id: 1, self: `/1?auth=${encodeURIComponent(said)}` }], {}],
  ["a key", (said) => ({ [said]: 1 }), { records_path: "data" }],
  ["a value that breaks a pin", (said) => [{ said: 1 }, { said }], { columns: { said: { type: "number" } } }],
  ["a record that a step cuts up", (said) => [{ said }], {}, { transform: '{"parts": $split(said, "/")}' }],
  ["an XML reason", (said) => reply(400, `<e><message>${SPELLINGS.XML(said)}</message></e>`), {}],
])("a secret that the host repeats in %s is not stored, told or previewed", async (_, answer, source, rest) => {
  const world = await apiWorld(({ headers }) => answer(headers.authorization), { env });
  const config = world.config({ ...BEARER, ...source }, rest);
  const { settings, store } = world;
  const told = [
    await world.run(config.source, rest),
    await world.everything(),
    await retryRejects(config, { settings }),
    await sampleOf(config, { settings, store, signal: new AbortController().signal, limit: 20 }),
    await world.everything(),
  ];
  expect(JSON.stringify(told)).toContain("[hidden]");
  expect(JSON.stringify(told)).not.toMatch(/Zq7hush|Kw9\+|Mv3hush/);
});

test("Basic credentials and a fetched token are hidden in details, with a notice", async () => {
  const world = await apiWorld(
    ({ path, headers }) => {
      if (path === "/token") return { access_token: "fetched-token-1" };
      return path === "/items" ? [{ id: 1, seen: headers.authorization }] : { seen: headers.authorization };
    },
    { env },
  );
  const oauth2 = { type: "oauth2", token_url: `${world.url}/token`, client_id: "a", client_secret: "b" };
  const enrich = { url: `${world.url}/detail`, into: "detail", auth: oauth2 };
  const receipt = await world.run({ auth: { type: "basic", username: "u", password: "${secret:K}" } }, { enrich });
  expect(await world.lines()).toEqual(['{"id":1,"seen":"Basic [hidden]","detail":{"seen":"Bearer [hidden]"}}']);
  expect(codes(receipt.notices)).toEqual(["SECRET_IN_DATA", "SECRET_IN_DATA"]);
});

test("a link that holds the secret is followed with it, and an account's name stays in the records", async () => {
  const world = await apiWorld(
    ({ query }) => {
      if (query.key !== SECRET) return reply(401);
      const next = query.page ? null : `/items?page=2&account=acme-north-01&key=${encodeURIComponent(SECRET)}`;
      return { data: [{ id: +(query.page ?? 1), account: query.account }], next };
    },
    { env: { ...env, HARVESTER_SECRET_ACCOUNT: "acme-north-01" } },
  );
  const query = { key: "${secret:K}", account: "${secret:ACCOUNT}" };
  const receipt = await world.run({ query, records_path: "data", pagination: { type: "next-url", next_path: "next" } });
  expect(receipt).toMatchObject({ state: "completed", notices: [] });
  expect(await world.lines()).toEqual(rows(2).map(({ id }) => `{"id":${id},"account":"acme-north-01"}`));
});

withServers([], "a tenant", () => {
  test("finds the operator's secret in no reject, record, preview or receipt", async () => {
    const api = await apiServer(({ headers: { via } }) => `{"id":1}\n{"id":2,"via":"${via}"}\noops ${via}\n{"id":3}\n`);
    const world = await serviceWorld("folder", {
      ...env,
      HARVESTER_ALLOW_HOSTS: "127.0.0.1",
      HARVESTER_SECRET_K_HOSTS: new URL(api.url).host,
    });
    const { ok, at, id } = world;
    await ok(`PUT ${at}`, { source: { type: "api", url: api.url, headers: { via: "${secret:K}" } } });
    const receipt = await world.run(id);
    const rejects = await ok(`GET ${at}/rejects`);
    expect(rejects.items).toMatchObject([{ raw: "oops [hidden]" }]);
    expect(await world.lines()).toContain('{"id":2,"via":"[hidden]"}');
    expect(JSON.stringify([receipt, rejects, await ok(`POST ${at}/preview`), world.output()])).not.toContain("hush");
  });
});
