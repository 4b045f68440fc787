import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { parse as parseJsonc } from "jsonc-parser";
import { describe, expect, test } from "vitest";
import { fileNameOf } from "../../../src/handlers/url/downloads.js";
import { validateConfig } from "../../../src/schema/config/validate.js";
import { apiServer, reply } from "../../support/api.js";
import { harvester } from "../../support/cli.js";
import { LARGE_ROWS, largeCsv, urlWorld } from "../../support/remote.js";
import { codes, csvOf, newWorld, scratchFile } from "../../support/world.js";

const MONDAY = "Mon, 15 Jun 2020 00:00:00 GMT";
const SUNDAY = "Sun, 14 Jun 2020 00:00:00 GMT";
const IN_PARTS = { output: { part_size: "2MB" } };
const LARGE = largeCsv();
const upTo = (count) => Array.from({ length: count }, (_, i) => i + 1);
const isLongRange = ({ status, start, end }) => status === 206 && end - start > 2e6;

/** Ends each reply by closing the connection, as HTTP/1.0 does. */
function withNoLength(outgoing) {
  outgoing.removeHeader("transfer-encoding");
  outgoing.shouldKeepAlive = false;
}

describe("a file is stored once, and replaced when it changes", () => {
  test.each([
    ["an ETag", {}, []],
    ["a weak ETag", {}, ['W/"1"', 'W/"2"']],
    ["only a date, which may go back", {}, [MONDAY, SUNDAY]],
    ["nothing", { isPlain: true }, []],
  ])("on a server that gives %s", async (_, server, [first, second]) => {
    const world = await urlWorld(server);
    world.put(csvOf(3), first);
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 3 } });
    const stored = await world.harvest();
    expect(await world.run()).toMatchObject({ counts: { read: 0 }, notices: [{ code: "NOTHING_NEW" }] });
    expect(await world.harvest()).toEqual(stored);
    world.put(csvOf(3, "s"), second);
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect(await world.lines()).toEqual(upTo(3).map((id) => `{"id":${id},"name":"s${id}"}`));
  });

  test("the server is asked whether the stored ETag still holds, unless an edit needs the file again", async () => {
    const world = await urlWorld();
    world.put(csvOf(2), '"v1"');
    await world.run();
    await world.run();
    await world.run({}, { fields: ["id"] });
    expect(world.requests.map(({ headers }) => headers["if-none-match"])).toEqual([undefined, '"v1"', undefined]);
    expect(await world.lines()).toEqual(['{"id":1}', '{"id":2}']);
  });

  test.each([csvOf(3), LARGE])("new headers on the same bytes store nothing (%#)", async (content) => {
    const world = await urlWorld();
    world.put(content, '"v1"');
    await world.run();
    const outputs = await world.outputs();
    world.put(content, '"v2"');
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 0 } });
    expect(await world.outputs()).toEqual(outputs);
  });

  test("a date of this very second does not count, since the file may change again within it", async () => {
    const world = await urlWorld();
    world.site.before = (_, { headers }) => void (headers.date = MONDAY);
    for (const tag of ["r", "s"]) {
      world.put(csvOf(1, tag), MONDAY);
      await world.run();
    }
    expect(await world.lines()).toEqual(['{"id":1,"name":"s1"}']);
  });
});

describe("a download that breaks", () => {
  test.each([
    ["small", Buffer.from(csvOf(9000)), 9000, 5000, '"v1"'],
    ["large", LARGE, LARGE_ROWS, 2e6, MONDAY],
  ])("goes on by range with If-Range, for a %s file", async (_, content, rows, cutAt, validator) => {
    const world = await urlWorld();
    world.put(content, validator);
    world.site.before = (_, planned) => void (planned.end - planned.start > cutAt && (planned.cutAt = cutAt));
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: rows } });
    expect(await world.ids()).toEqual(upTo(rows));
    expect(world.requests.length).toBeGreaterThan(7);
    expect(new Set(world.requests.slice(1).map(({ headers }) => headers["if-range"]))).toEqual(new Set([validator]));
  });

  test.each([
    ["has no ranges", { isPlain: true }, undefined],
    ["offers ranges and ignores them", {}, { status: 200, start: 0, headers: { etag: '"v1"' } }],
  ])("starts again on a server that %s", async (_, server, ignoring) => {
    const world = await urlWorld(server);
    world.put(csvOf(9000), '"v1"');
    world.site.before = ({ headers }, planned) => {
      if (world.requests.length === 1) planned.cutAt = 5000;
      if (headers.range) Object.assign(planned, ignoring);
    };
    expect(await world.run()).toMatchObject({ state: "completed" });
    expect(await world.ids()).toEqual(upTo(9000));
  });

  test("is tried again after a silence", async () => {
    const world = await urlWorld();
    world.put(csvOf(9000));
    world.site.before = (_, planned) =>
      void (planned.status === 200 && Object.assign(planned, { cutAt: 99, hangs: true }));
    expect(await world.run({ timeout: "500ms" })).toMatchObject({ state: "completed", counts: { written: 9000 } });
  });

  test("is never stored, if it breaks each time", async () => {
    const world = await urlWorld({ isPlain: true });
    world.put(csvOf(9000));
    world.site.before = (_, planned) => void (planned.cutAt = 5000);
    const { state, errors } = await world.run();
    expect({ state, errors }).toMatchObject({
      state: "failed",
      errors: [{ message: expect.stringMatching(/5 tries/) }],
    });
    expect(await world.outputs()).toEqual([]);
  });

  test("is told from the file's end by a second download, where only a closed connection ends a reply", async () => {
    const world = await urlWorld({ isPlain: true });
    world.put(csvOf(9000));
    world.site.before = (_, planned, outgoing) => {
      withNoLength(outgoing);
      if (world.requests.length === 1) planned.end = csvOf(100).length;
    };
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 9000 } });
    expect(world.requests.length).toBe(3);
    await world.run();
    expect(world.requests.length).toBe(4);
  });

  test("keeps its parts through an outage, and the next run asks only for the rest", async () => {
    const world = await urlWorld();
    const options = { tuning: { blockBytes: 200_000 } };
    world.put(LARGE);
    world.site.before = (_, planned) => {
      if (planned.start > 2e6 && planned.end - planned.start > 1) return reply(503);
      if (isLongRange(planned)) planned.cutAt = 14e6;
    };
    expect(codes((await world.run({}, IN_PARTS, options)).errors)).toEqual(["READ_INTERRUPTED"]);
    expect(await world.outputs()).toEqual([]);
    const starts = [];
    world.site.before = (_, planned) => void (isLongRange(planned) && starts.push(planned.start));
    expect(await world.run({}, IN_PARTS, options)).toMatchObject({ state: "completed" });
    expect(Math.max(...starts)).toBeGreaterThan(6e6);
    expect(await world.ids()).toEqual(upTo(LARGE_ROWS));
  });
});

describe("a file that changes while it is read is never stored mixed", () => {
  test.each(["obeys If-Range", "ignores If-Range", "overwrites it under an open reply"])(
    "on a server that %s",
    async (kind) => {
      const world = await urlWorld();
      world.put(LARGE, '"v1"');
      world.site.before = (_, planned) => {
        if (!isLongRange(planned) && planned.headers.etag === '"v1"') return;
        world.put(largeCsv("b"), '"v2"');
        if (planned.headers.etag === '"v1"' && !kind.startsWith("overwrites")) planned.cutAt = 3e6;
      };
      if (kind.startsWith("ignores")) world.site.ignores = "if-range";
      expect(codes((await world.run()).errors)).toEqual(["FILE_CHANGED"]);
      expect(await world.outputs()).toEqual([]);
      world.site.before = undefined;
      expect(await world.run()).toMatchObject({ state: "completed", counts: { written: LARGE_ROWS } });
    },
  );

  test("a small one is fetched anew, and stored under its new version", async () => {
    const world = await urlWorld();
    world.put(csvOf(9000));
    world.site.before = (_, planned) => {
      if (world.requests.length > 1) return;
      planned.cutAt = 5000;
      world.put(csvOf(9000, "s"), '"v2"');
    };
    await world.run();
    expect((await world.lines()).filter((line) => line.includes('"s'))).toHaveLength(9000);
    await world.run();
    expect(world.requests.at(-1).headers["if-none-match"]).toBe('"v2"');
  });
});

describe("what is not the file never replaces it", () => {
  const html = { "content-type": "text/html" };
  test.each([
    ["csv", reply(200, "<!DOCTYPE html><p>Sign in</p>", { "content-type": "text/csv" }), "FORMAT_MISMATCH"],
    ["other", reply(200, "<html><p>Sign in</p></html>", html), "FORMAT_MISMATCH"],
    ["xml", reply(200, "<h1>Down for repair</h1>", html), "FORMAT_MISMATCH"],
    ["csv", reply(200, "Could not connect to the database", html), "FORMAT_MISMATCH"],
    ["json", reply(200, { error: "quota exceeded" }), "API_ERROR"],
    ["other", reply(200, ""), "FILE_EMPTY"],
    ["other", reply(202, "started"), "API_REPLY_PENDING"],
    ["csv", reply(204), "HTTP_STATUS"],
    ["csv", reply(404, "gone", html), "HTTP_STATUS"],
    ["csv", reply(206, "id\n1\n", { "content-range": "bytes 0-4/99" }), "API_REPLY_CUT"],
    ["csv", reply(200, gzipSync(csvOf(900)).subarray(0, 500), { "content-encoding": "gzip" }), "HTTP_REPLY_DAMAGED"],
  ])("as %s (%#)", async (format, answer, code) => {
    const world = await urlWorld();
    world.put({ xml: "<a><id>1</id></a>", json: '[{"id":1}]' }[format] ?? csvOf(2));
    expect(await world.run({ format })).toMatchObject({ state: "completed" });
    const stored = await world.harvest();
    world.site.before = () => answer;
    expect(await world.run({ format })).toMatchObject({ state: "failed", errors: [{ code }] });
    expect(await world.harvest()).toEqual(stored);
  });

  test("but data sent as text/html is read, and so is a page that was asked for", async () => {
    const world = await urlWorld({ name: "export.php" });
    world.site.before = () => reply(200, csvOf(2), html);
    expect((await world.run()).counts.written).toBe(2);
    const pages = await urlWorld({ name: "about" });
    pages.put("<html>Us</html>");
    await pages.run({ format: "other", headers: { Accept: "text/html" } });
    expect(await pages.harvest()).toEqual({ about: "<html>Us</html>" });
  });
});

describe("formats", () => {
  test.each([false, true])("Parquet of 18 MB is read, with a plain server: %s", async (isPlain) => {
    const world = await urlWorld({ name: "a.parquet", isPlain });
    const columnData = [
      { name: "id", data: upTo(18_000) },
      { name: "text", data: upTo(18_000).map((id) => String(id).padEnd(1000)) },
    ];
    world.put(Buffer.from(parquetWriteBuffer({ columnData, codec: "UNCOMPRESSED", rowGroupSize: 6000 })));
    expect(await world.run({ format: "parquet" }, { fields: ["id"] })).toMatchObject({ state: "completed" });
    expect(await world.ids()).toEqual(upTo(18_000));
    expect(world.requests.some(({ headers }) => headers.range)).toBe(!isPlain);
  });

  test("a packed reply is unpacked within max_reply_size, and a gzip file is kept as it is under other", async () => {
    const world = await urlWorld();
    world.put(gzipSync(csvOf(900)));
    world.site.before = (_, { headers }) => void (headers["content-encoding"] = "gzip");
    expect(codes((await world.run({ max_reply_size: "5KB" })).errors)).toEqual(["HTTP_REPLY_TOO_LARGE"]);
    expect((await world.run()).counts.written).toBe(900);
    const copies = await urlWorld({ name: "a.gz" });
    copies.put(world.site.bytes);
    await copies.run({ format: "other" });
    expect(await copies.store.get(`harvest/${copies.id}/a.gz`)).toEqual(world.site.bytes);
  });
});

describe("credentials", () => {
  const TOKEN = "t0ken-8f3a9c1e77b04d11";
  const auth = { type: "bearer", token: "${secret:TOKEN}" };
  const withToken = async (options) => urlWorld(options, await newWorld("folder", { HARVESTER_SECRET_TOKEN: TOKEN }));

  test("go to the URL's origin alone, while ranges follow a redirect", async () => {
    const world = await withToken();
    world.put(LARGE);
    const front = await apiServer(({ headers }) =>
      headers.authorization === `Bearer ${TOKEN}` ? reply(302, "", { location: world.url }) : reply(401),
    );
    expect(await world.run({ url: `${front.url}/latest`, auth })).toMatchObject({ counts: { written: LARGE_ROWS } });
    expect(await world.outputs()).toEqual(["latest.part-000001.jsonl"]);
    expect(world.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
    expect(world.requests.at(-1).headers.range).toMatch(/^bytes=/);
  });

  test("stay out of the store, also where the server repeats them", async () => {
    const world = await withToken();
    world.put(`id,name\n1,${TOKEN}\n`, `"${TOKEN}"`);
    const source = { auth, query: { api_key: "literal-key-123" } };
    expect(codes((await world.run(source)).notices)).toEqual(["SECRET_IN_DATA"]);
    expect(await world.lines()).toEqual(['{"id":1,"name":"[hidden]"}']);
    world.put(`%PDF- ${TOKEN}`);
    expect(codes((await world.run({ ...source, format: "other" })).errors)).toEqual(["SECRET_IN_FILE"]);
    world.site.before = () => reply(403, { error: `bad ${TOKEN}, literal-key-123` });
    expect(codes((await world.run(source)).errors)).toEqual(["HTTP_UNAUTHORIZED"]);
    expect(JSON.stringify(await world.contents(""))).not.toMatch(/t0ken|literal-key/);
  });

  test.each([
    ["https://example.com/a/June%202026.csv?x=1/2#top", "June 2026.csv"],
    ["https://example.com/export/", "export"],
    ["https://example.com/a%2Fb", "a_b"],
    ["https://example.com", "file"],
    ["https://example.com/%2E%2E", "file"],
    ["https://example.com/${secret:KEY}", "file"],
    ["${secret:URL}", "file"],
    ["${secret:BASE}/a.csv", "a.csv"],
  ])("never name a file: %s is %s", (url, name) => {
    expect(fileNameOf({ url })).toBe(name);
  });
});

test("polling takes each version once, and is failing for as long as its polls fail", async () => {
  const world = await urlWorld();
  const states = [];
  const step = (act) => async () => (states.push((await world.health()).state), act());
  const receipt = await world.poll([
    () => world.put(csvOf(1)),
    step(() => (world.site.before = () => reply(404))),
    step(() => (world.site.before = undefined)),
    step(() => world.put('{"not":"csv"}')),
    step(() => undefined),
    step(() => world.put(csvOf(1))),
    step(() => world.put(csvOf(2))),
  ]);
  expect(states).toEqual(["ok", "failing", "ok", "degraded", "degraded", "ok"]);
  expect(codes(receipt.errors)).toEqual(["HTTP_STATUS", "FORMAT_MISMATCH"]);
  expect(receipt.counts.written).toBe(3);
});

test("a removed file returns only with other bytes, and another URL is an edit to confirm", async () => {
  const world = await urlWorld();
  world.put(csvOf(2), '"v1"');
  await world.run();
  expect(await world.operate({ type: "remove", names: ["a.csv"] })).toMatchObject({ state: "completed" });
  world.put(csvOf(2), '"v2"');
  await world.run();
  await world.operate({ type: "rebuild" });
  expect(await world.outputs()).toEqual([]);
  world.put(csvOf(3));
  await world.run();
  expect(await world.ids()).toEqual([1, 2, 3]);
  expect(codes((await world.run({ url: `${world.url}?year=2020` })).errors)).toEqual(["CONFIG_CHANGED"]);
});

test("a header that would cut the file is refused", () => {
  const source = { type: "url", url: "https://example.com/a", format: "csv", headers: { Range: "bytes=0-9" } };
  expect(JSON.stringify(validateConfig({ id: "a", source }).problems)).toContain("is set by Harvester itself");
});

test.each([
  ["readings.csv", "readings.csv", {}, { type: "url", format: "csv" }, 24],
  ["get?id=7", "settlements.parquet", { "content-type": "application/octet-stream" }, { format: "parquet" }, 3],
  ["orders", "orders.json", { "content-disposition": "attachment" }, { type: "url", format: "json" }, 3],
  ["readings.csv?limit=99", "readings.csv", {}, { type: "api" }, 24],
])("init drafts %s, with its credential named", async (name, sample, headers, source, written) => {
  const world = await urlWorld({ name });
  world.put(readFileSync(`config/examples/data/${sample}`));
  world.site.before = (request, planned) =>
    request.headers["x-door"] === "hunter-three" ? void Object.assign(planned.headers, headers) : reply(401);
  const { stdout, stderr } = await harvester(["init", world.url, "-H", "X-Door: hunter-three"], world.env);
  expect(stdout + stderr).not.toContain("hunter");
  expect(parseJsonc(stdout).source).toMatchObject(source);
  const env = { ...world.env, [/HARVESTER_SECRET_\w+/.exec(stderr)[0]]: "hunter-three" };
  const run = await harvester(["run", scratchFile("draft.json", stdout), "--json"], env);
  expect(JSON.parse(run.stdout)).toMatchObject({ state: "completed", counts: { written } });
});
