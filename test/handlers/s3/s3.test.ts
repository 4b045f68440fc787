import { readFileSync } from "node:fs";
import { request } from "node:http";
import { expect, test } from "vitest";
import { validateConfig } from "../../../src/schema/config/validate.js";
import { apiServer, reply } from "../../support/api.js";
import { DOCUMENT_SERVERS, documentWorld } from "../../support/documents.js";
import { bucketWorld, LARGE_ROWS, largeCsv, urlWorld } from "../../support/remote.js";
import { temporaryKeys } from "../../support/s3.js";
import { codes, csvOf, newWorld, scratchFile, serverSettings, withServers } from "../../support/world.js";

const IN_PARTS = { output: { part_size: "2MB" } };
const SMALL_BLOCKS = { tuning: { blockBytes: 200_000 } };
const upTo = (count) => Array.from({ length: count }, (_, i) => i + 1);
const startOf = ({ range }) => Number(/\d+/.exec(range ?? "0")[0]);

/** Passes requests on to MinIO. `front.before` may answer for it, or say after how many bytes to hang up. */
async function frontOfMinio() {
  const front = {};
  const server = await apiServer(async (asked, _, outgoing) => {
    const { answer, cutAt = Infinity } = (await front.before?.(asked)) ?? {};
    if (answer) return answer;
    const { method, headers } = asked;
    const onReply = (got) => {
      outgoing.writeHead(got.statusCode, got.headers);
      let sent = 0;
      got.on("data", (chunk) => (sent += chunk.length) > cutAt && (got.destroy(), outgoing.socket?.end()));
      got.pipe(outgoing);
    };
    request(serverSettings.HARVESTER_MINIO_URL + asked.target, { method, headers }, onReply).end();
  });
  return Object.assign(front, server);
}

withServers(["minio"], "a bucket", () => {
  test("gives each file under the prefix once, and a changed one replaces its output", async () => {
    const world = await bucketWorld();
    await world.put("007.csv", csvOf(1));
    await world.put("site=north/a b+c.csv", csvOf(2));
    await world.put("_SUCCESS", "done");
    await world.partner.put("outgoing-old/a.csv", [Buffer.from(csvOf(9))]);
    const before = await world.partner.list("");
    const receipt = await world.run();
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect(codes(receipt.notices)).toContain("MARKERS_PASSED_OVER");
    expect(await world.outputs()).toEqual(["007.csv.part-000001.jsonl", "site=north/a b+c.csv.part-000001.jsonl"]);
    expect((await world.lines()).at(-1)).toBe('{"id":2,"name":"r2","site":"north"}');
    expect((await world.run()).counts.read).toBe(0);
    expect(await world.partner.list("")).toEqual(before);

    await world.put("007.csv", csvOf(4));
    await world.partner.remove("outgoing/site=north/a b+c.csv");
    expect((await world.run()).counts.written).toBe(4);
    expect((await world.ids()).sort()).toEqual([1, 1, 2, 2, 3, 4]);
    expect(codes((await world.operate({ type: "rebuild" })).errors)).toEqual(["REBUILD_WOULD_LOSE"]);
    expect(codes((await world.run({ prefix: "outgoing-old/" })).errors)).toEqual(["CONFIG_CHANGED"]);
  });

  test("is not read with the platform's keys, and the config's own stay out of the store", async () => {
    const world = await bucketWorld(await newWorld("minio"));
    await world.put("a.csv", csvOf(1));
    const front = await frontOfMinio();
    const unsigned = await world.run({ url: front.url, access_key: undefined, secret_key: undefined });
    expect(unsigned.errors).toMatchObject([
      { code: "BUCKET_FAILED", hint: expect.stringContaining("source.access_key") },
    ]);
    expect(front.requests.filter(({ headers }) => headers.authorization)).toEqual([]);

    const { bucket } = world.config().source;
    const allow = (Action, Resource, Condition) => ({ Effect: "Allow", Action, Resource, Condition });
    const Statement = [
      allow(["s3:ListBucket"], [`arn:aws:s3:::${bucket}`], { StringLike: { "s3:prefix": ["outgoing/*"] } }),
      allow(["s3:GetObject"], [`arn:aws:s3:::${bucket}/outgoing/*`]),
    ];
    const keys = Object.values(await temporaryKeys(JSON.stringify({ Version: "2012-10-17", Statement })));
    const source = { url: front.url, access_key: keys[0], secret_key: keys[1], session_token: keys[2] };
    expect(await world.run({ ...source, prefix: "outgoing/none" })).toMatchObject({ state: "completed" });
    expect(await world.run(source)).toMatchObject({ state: "completed", counts: { written: 1 } });
    const everything = JSON.stringify(await world.contents(""));
    expect(keys.filter((key) => everything.includes(key))).toEqual([]);
  });

  test("that is missing, or holds the pipeline's own output, is an error and not an empty source", async () => {
    const world = await bucketWorld(await newWorld("minio"));
    const missing = await world.run({ bucket: `${world.id}-missing` });
    expect(missing.errors).toMatchObject([{ code: "BUCKET_FAILED", hint: "Check source.bucket and source.url." }]);
    expect(codes((await world.run({ bucket: world.id, prefix: "" })).errors)).toEqual(["BUCKET_IN_USE"]);
  });

  test.each([false, true])("never gives a mix of two versions, with If-Match ignored: %s", async (isIgnored) => {
    const world = await bucketWorld();
    await world.put("a.csv", largeCsv("a"));
    const front = await frontOfMinio();
    front.before = async ({ headers }) => {
      if (startOf(headers) === 0) return undefined;
      await world.put("a.csv", largeCsv("b"));
      const answer = reply(206, largeCsv("b").subarray(startOf(headers)), { etag: '"another"' });
      return isIgnored ? { answer } : undefined;
    };
    expect(codes((await world.run({ url: front.url })).errors)).toEqual(["UPLOAD_CHANGED"]);
    expect(await world.outputs()).toEqual([]);
    front.before = undefined;
    expect((await world.run({ url: front.url })).counts.written).toBe(LARGE_ROWS);
  });

  test("that breaks off inside a large file keeps the parts, and the next poll asks only for the rest", async () => {
    const world = await bucketWorld();
    await world.put("a.csv", largeCsv());
    const front = await frontOfMinio();
    const breakOff = ({ headers }) =>
      startOf(headers) > 2e6 ? { answer: reply(206, "") } : { cutAt: startOf(headers) > 0 ? 14e6 : Infinity };
    const steps = [() => (front.before = breakOff), () => ((front.before = undefined), (front.requests.length = 0))];
    const receipt = await world.poll(steps, { url: front.url }, IN_PARTS, SMALL_BLOCKS);
    expect(codes(receipt.errors)).toEqual(["READ_INTERRUPTED"]);
    expect(Math.max(...front.requests.map(({ headers }) => startOf(headers)))).toBeGreaterThan(6e6);
    expect(await world.ids()).toEqual(upTo(LARGE_ROWS));
    expect(await world.health()).toMatchObject({ state: "ok" });
  });

  test("is polled on after a poll or a file has failed, and health tells of both", async () => {
    const world = await bucketWorld();
    const front = await frontOfMinio();
    const denied = reply(403, "<Error><Code>AccessDenied</Code><Message>No</Message></Error>");
    const states = [];
    const step = (act) => async () => (states.push((await world.health()).state), act());
    const receipt = await world.poll(
      [
        () => world.put("a.csv", csvOf(1)),
        step(() => (front.before = () => ({ answer: denied }))),
        step(() => ((front.before = undefined), world.put("b.csv", '{"not":"csv"}'))),
        step(() => world.put("c.csv", csvOf(2))),
        step(() => world.partner.remove("outgoing/b.csv")),
        step(() => undefined),
      ],
      { url: front.url },
    );
    expect(states).toEqual(["ok", "failing", "degraded", "degraded", "ok"]);
    expect(codes(receipt.errors)).toEqual(["BUCKET_FAILED", "FORMAT_MISMATCH"]);
    expect(receipt.counts.written).toBe(3);
  });
});

test("a cancel does not wait for a server that is silent", async () => {
  const cancel = new AbortController();
  const { url } = await apiServer(() => cancel.abort());
  const world = await newWorld();
  const receipt = await world.run({ source: { type: "s3", url, bucket: "exports" } }, { signal: cancel.signal });
  expect(receipt).toMatchObject({ state: "cancelled" });
}, 20_000);

test.each([
  [{ url: "https://minio.example.com/exports" }, "source.url"],
  [{ url: "s3://exports" }, "source.url"],
  [{ prefix: "/outgoing/" }, "source.prefix"],
  [{ access_key: "a" }, "source.secret_key"],
])("%j is refused", (keys, key) => {
  const { problems } = validateConfig({ id: "a", source: { type: "s3", bucket: "exports", format: "csv", ...keys } });
  expect(JSON.stringify(problems)).toContain(key);
});

withServers([...DOCUMENT_SERVERS, "minio"], "documents", () => {
  test("from a bucket and from a URL become searchable under their own names", async () => {
    const world = await documentWorld();
    const letter = readFileSync("test/documents/samples/letter.docx");
    const [bucket, site] = [await bucketWorld(), await urlWorld({ name: "b.txt" })];
    await bucket.put("a.docx", letter);
    site.put("A word.");
    for (const { config } of [bucket, site]) {
      const file = scratchFile("config.json", config({ format: "other" }, { documents: {} }));
      expect(await world.cli("run", file)).toMatchObject({ status: 0 });
    }
    expect(await world.found("")).toEqual(["a.docx", "b.txt"]);
    expect(await world.store.get(`harvest/${bucket.id}/a.docx`)).toEqual(letter);
  });
});
