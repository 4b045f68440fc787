import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { runOperation, runPipeline, validateConfig } from "../../../src/index.js";
import { draftHttpConfig } from "../../../src/inspect/draft-url.js";
import { sampleOf, unwatched } from "../../../src/inspect/sample.js";
import { reportingWaits } from "../../../src/lib/clock.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { readServiceSettings } from "../../../src/schema/settings/service-settings.js";
import { reachesOf } from "../../../src/schema/tenancy/trust.js";
import { apiServer, apiWorld, reply, rows } from "../../support/api.js";
import { exportServer, JOB, SIGNATURE } from "../../support/exports.js";
import { crashAtEveryWrite } from "../../support/faults.js";
import { workbookOf } from "../../support/workbook.js";
import { codes, fakeClock, newWorld } from "../../support/world.js";
import { zipOf } from "../../support/zip.js";

const HOUR = 3_600_000;
const TOKEN = "tok-0123456789abcdef";
const AUTH = { auth: { type: "bearer", token: "${secret:TOKEN}" }, headers: { "x-team": "north" } };
const WINDOW = { query: { from: "${window.start}", to: "${window.end}" }, window_start: "2026-05-29T00:00:00Z" };
const STYLES = ["job", "accepted"];

const accepted = (location = "/status", headers = {}) => reply(202, "", { location, ...headers });
const file = (body, type = "application/octet-stream") => reply(200, body, { "content-type": type });
const parquetOf = (ids) => Buffer.from(parquetWriteBuffer({ columnData: [{ name: "id", data: ids }] }));
const inTurn = (...answers) => apiWorld((_, n) => answers[Math.min(n, answers.length) - 1]);

async function exportWorld(resultOf = () => rows(3), options = {}) {
  const clock = fakeClock();
  const server = await exportServer(resultOf, { clock, ...options });
  const world = await newWorld("folder", { HARVESTER_SECRET_TOKEN: TOKEN });
  const config = (source, rest) =>
    JSON.parse(JSON.stringify({ id: world.id, source: { ...server.source, ...source }, ...rest }));
  const run = (source, rest, more) => runPipeline(config(source, rest), { settings: world.settings, clock, ...more });
  /** A run that is cancelled while it waits for the export with this number. */
  async function cancelled(source, rest, number = 1) {
    const cancel = new AbortController();
    const sleep = (ms, signal) => (server.jobs.length >= number && cancel.abort(), clock.sleep(ms, signal));
    const receipt = await run(source, rest, { signal: cancel.signal, clock: { now: clock.now, sleep } });
    expect(receipt.state).toBe("cancelled");
  }
  const ids = async () => (await world.lines()).map((line) => JSON.parse(line).id);
  const kept = () => world.store.list(`state/${world.id}/exports/`);
  return { ...world, ...server, clock, config, run, cancelled, ids, kept };
}

describe("a 202", () => {
  test("is followed after each Retry-After, and the wait shows as no fault", async () => {
    const world = await inTurn(
      accepted("/a", { "retry-after": "20" }),
      accepted("/b", { "retry-after": "7" }),
      rows(2),
    );
    const [waits, places] = [[], []];
    const clock = reportingWaits(world.clock, (isWaiting) => places.push(isWaiting));
    const receipt = await world.run({ body: { all: true } }, {}, { clock, onProgress: (p) => waits.push(p.waiting) });
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 2 }, notices: [] });
    const start = world.requests[0].at;
    const asked = world.requests.map(({ method, path, at }) => `${method} ${path} ${at - start}`);
    expect(asked).toEqual(["POST /items 0", "GET /a 20000", "GET /b 27000"]);
    expect(waits).toContainEqual(expect.objectContaining({ reason: expect.stringContaining("is not ready") }));
    expect(places).toEqual([true, false, true, false]);
  });

  test.each([
    [{ status: "running" }, rows(2)],
    [{ job: { state: "IN_PROGRESS" }, progress: 40 }, reply(303, "", { location: "/result" })],
    [{ done: false }, { done: true, download_url: "/result" }],
    [{ status: "Queued", data: [] }, reply(201, "", { location: "/result" })],
    [{ data: { attributes: { status: "pending" } } }, { status: "succeeded", resourceLocation: "/result" }],
    [file("<job><status>running</status></job>", "text/xml"), reply(200, { status: "done" }, { location: "/result" })],
  ])("waits through the status page %j", async (running, done) => {
    const world = await inTurn(accepted(), running, running, done, rows(2));
    expect(await world.run()).toMatchObject({ state: "completed" });
    expect(await world.ids()).toEqual([1, 2]);
  });

  test.each([
    [{ status: "failed", error: "too many rows" }, "EXPORT_FAILED", "too many rows"],
    [{ status: "completed", file_id: 7 }, "EXPORT_UNCLEAR", "completed"],
    [{ status: "done", files: [{ url: "/1" }] }, "EXPORT_UNCLEAR", "done"],
    [{ id: 7, state: "UploadComplete" }, "EXPORT_UNCLEAR", "UploadComplete"],
    [reply(404, { message: "unknown job" }), "EXPORT_FAILED", "unknown job"],
    [{ status: "running" }, "EXPORT_NOT_READY", "3600 s"],
    [accepted("/status", { "retry-after": "7200" }), "EXPORT_NOT_READY", "max_wait"],
  ])("stores nothing of %j", async (answer, code, words) => {
    const world = await inTurn(accepted(), answer);
    const errors = [{ code, message: expect.stringContaining(words) }];
    expect(await world.run({ empty_when: "$status = 404" })).toMatchObject({ state: "failed", errors });
  });

  test("does not take a bare status for the result that a 303 has promised", async () => {
    const world = await inTurn(
      accepted(),
      reply(303, "", { location: "/next" }),
      { id: 7, status: "running" },
      rows(2),
    );
    await world.run();
    expect(await world.ids()).toEqual([1, 2]);
  });

  test("takes a finished status that holds the records", async () => {
    const world = await inTurn(accepted(), { status: "running" }, { status: "done", orders: rows(2) });
    await world.run({ records_path: "orders" });
    expect(await world.ids()).toEqual([1, 2]);
  });

  test("is followed by enrich, where a 303 leads to a detail with any status", async () => {
    const world = await apiWorld(({ path }) => {
      if (path === "/items") return rows(2);
      const [, step, id] = path.split("/");
      if (step === "details") return accepted(`/status/${id}`);
      return step === "status" ? reply(303, "", { location: `/result/${id}` }) : { of: id, status: "pending" };
    });
    await world.run({}, { enrich: { url: `${world.url}/details/\${record.id}`, into: "detail" } });
    expect((await world.lines()).map((line) => JSON.parse(line).detail.of)).toEqual(["1", "2"]);
  });

  test("is followed by a url source, which goes on with its export and then starts a new one", async () => {
    let version = 0;
    const world = await exportWorld(() => file(zipOf({ "a.csv": `id\n${++version}\n` })), { style: "accepted" });
    const source = { type: "url", format: "csv" };
    await world.cancelled(source);
    expect(await world.run(source)).toMatchObject({ state: "completed" });
    expect(await world.ids()).toEqual([1]);
    await world.run(source);
    expect(await world.ids()).toEqual([2]);
    expect(await world.kept()).toEqual([]);
  });

  test("makes init draft from the result, or name a job where there is no Location", async () => {
    const followed = await apiWorld(({ path }) => (path === "/items" ? accepted() : { data: rows(3) }));
    const notices = [];
    const context = {
      ...unwatched({ ...followed, signal: new AbortController().signal }, (n) => notices.push(n)),
      clock: followed.clock,
    };
    const { config } = await draftHttpConfig({ url: `${followed.url}/items` }, context);
    expect(config.source).toMatchObject({ type: "api", url: `${followed.url}/items`, records_path: "data" });
    expect(codes(notices)).toContain("EXPORT_FOLLOWED");
    const bare = await inTurn(reply(202, { job: { jobId: "a7", state: "new" } }));
    await expect(draftHttpConfig({ url: bare.url }, context)).rejects.toMatchObject({
      code: "API_REPLY_PENDING",
      hint: expect.stringContaining('${job.job.jobId}","done_when":"job.state = '),
    });
  });
});

describe("a job's result", () => {
  const sheet = workbookOf({ Rows: [["id"], [1], [2], [3]] });
  test.each([
    ["CSV", file("id\n1\n2\n3\n"), { format: "csv" }],
    ["JSON Lines in gzip", file(gzipSync('{"id":1}\n{"id":2}\n{"id":3}\n')), {}],
    [
      "XML",
      file("<r><a><id>1</id></a><a><id>2</id></a><a><id>3</id></a></r>", "text/xml"),
      { records_path: "r.a", columns: { id: { type: "integer" } } },
    ],
    ["Parquet", file(parquetOf([1, 2, 3])), {}],
    ["Parquet in gzip", file(gzipSync(parquetOf([1, 2, 3]))), { format: "parquet" }],
    ["a workbook", file(sheet), { format: "excel", excel: { sheet: "Rows" } }],
    ["a zipped workbook", file(zipOf({ "a.xlsx": sheet })), {}],
    [
      "parts in a ZIP",
      file(zipOf({ "p10.csv": "id\n3\n", "p2.csv.gz": gzipSync("id\n1\n2\n"), "p3.csv": "", _SUCCESS: "x" })),
      {},
    ],
    [
      "a ZIP in a ZIP",
      file(zipOf({ "a.zip": zipOf({ "a.parquet": parquetOf([1, 2]) }), "b.parquet": parquetOf([3]) })),
      {},
    ],
    [
      "a ZIP with a manifest",
      file(zipOf({ "about.txt": "Hello", "a.json": JSON.stringify({ data: rows(3) }) })),
      { pattern: "*.json", records_path: "data" },
    ],
  ])("may be %s", async (_, result, source) => {
    const world = await exportWorld(() => result);
    expect(await world.run(source)).toMatchObject({ state: "completed", counts: { read: 3, written: 3 } });
    expect(await world.ids()).toEqual([1, 2, 3]);
  });

  test.each([
    [file(zipOf({ "a.json": "[]", "b.csv": "id\n1\n" })), {}, "FORMAT_MISMATCH", "b.csv"],
    [file(zipOf({ "a.csv": "id\n1\n" })), { pattern: "*.tsv" }, "FILE_EMPTY", "a.csv"],
    [
      file(
        zipOf([
          ["a.csv", "id\n1\n"],
          ["b.csv", "id\n2\n", { crc: 1 }],
        ]),
      ),
      {},
      "FILE_DAMAGED",
      "",
    ],
    [{ error: "link expired" }, { format: "parquet" }, "API_ERROR", "link expired"],
    [rows(2), { format: "parquet" }, "FORMAT_MISMATCH", "not parquet"],
    [reply(404), { empty_when: "$status = 404" }, "EXPORT_FAILED", "404"],
    [rows(500), { max_reply_size: "1KB" }, "HTTP_REPLY_TOO_LARGE", "1000"],
  ])("that is unfit (%#) stores nothing, and is not read again", async (result, source, code, words) => {
    const world = await exportWorld(() => result);
    const errors = [{ code, message: expect.stringContaining(words) }];
    expect(await world.run(source)).toMatchObject({ state: "failed", counts: { written: 0 }, errors });
    expect(await world.kept()).toEqual([]);
  });

  test("names a reject's member, and the reject can be retried", async () => {
    const world = await exportWorld(() => file(zipOf({ "a.csv": "id;kwh\n1;5\n", "b.csv": "kwh;id\n6;2\n70;3\n" })));
    await world.run({}, { contract: { properties: { kwh: { maximum: 9 } } } });
    expect(await world.rejects()).toMatchObject([{ position: { member: "b.csv", line: 3 } }]);
    await retryRejects(world.config(), { settings: world.settings });
    expect(await world.ids()).toEqual([1, 2, 3]);
  });

  test("goes on by range where its download breaks", async () => {
    const body = Buffer.from(
      `id\n${rows(40_000)
        .map(({ id }) => id)
        .join("\n")}\n`,
    );
    const headers = { "content-type": "text/csv", etag: '"a"', "accept-ranges": "bytes" };
    const world = await apiWorld(({ path, headers: { range } }, _, outgoing) => {
      if (path === "/items") return accepted();
      const from = Number(/\d+/.exec(range ?? "0")[0]);
      const piece = { ...headers, "content-range": `bytes ${from}-${body.length - 1}/${body.length}` };
      if (range) return reply(206, body.subarray(from), piece);
      outgoing.writeHead(200, { ...headers, "content-length": body.length });
      outgoing.write(body.subarray(0, 150_000), () => outgoing.socket.end());
    });
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 40_000 } });
    expect(world.requests.map(({ path, headers }) => `${path} ${"range" in headers}`)).toEqual([
      "/items false",
      "/status false",
      "/status true",
    ]);
  });

  test("has pages, which are all of one export", async () => {
    let made = 0;
    const paged =
      (first) =>
      ({ query }) =>
        query.page > 3 ? [] : rows(2, first + 2 * (query.page - 1));
    const world = await exportWorld(() => paged(100 * made++ + 1));
    const source = { pagination: { type: "page", max_requests: 2 }, incremental: { cursor_path: "id" } };
    expect(codes((await world.run(source)).errors)).toEqual(["API_REQUEST_CAP"]);
    await world.run(source);
    await world.run(source);
    expect((await world.ids()).slice(0, 6)).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test("has pages, which start over if their export has expired", async () => {
    const world = await exportWorld(
      () =>
        ({ query }) =>
          query.page > 3 ? [] : rows(2, 2 * query.page - 1),
    );
    const source = (max_requests) => ({
      pagination: { type: "page", max_requests },
      incremental: { cursor_path: "id" },
    });
    await world.run(source(2));
    world.jobs[0].isExpired = true;
    expect(await world.run(source(9))).toMatchObject({ state: "completed" });
    expect(await world.ids()).toEqual([1, 2, 3, 4, 5, 6]);
    expect(world.jobs).toHaveLength(2);
  });
});

describe("a job", () => {
  test.each([
    [{ done_when: "ok" }, [accepted(), { ok: false }, reply(303, "", { location: "/r" })], "/status /status /r"],
    [{ done_when: "ok" }, [accepted(), reply(200, { ok: true }, { location: "/r" })], "/status /r"],
    [
      { status_url: "${job.next}", done_when: "ok", result_url: "/r/${job.id}" },
      [{ id: "a/b", next: "/1", ok: true }, { next: "/2" }, { ok: true }],
      "/1 /2 /r/a%2Fb",
    ],
    [
      { status_url: "/s/${job.job.id}", done_when: "$ = 'DONE'", result_url: "/r" },
      [file("<job><id>7</id></job>"), file("WAIT"), file("DONE")],
      "/s/7 /s/7 /r",
    ],
  ])("finds its way by %j", async (job, answers, paths) => {
    const world = await inTurn(...answers, rows(2));
    expect(await world.run({ job })).toMatchObject({ state: "completed", counts: { written: 2 } });
    expect(
      world.requests
        .slice(1)
        .map(({ path }) => path)
        .join(" "),
    ).toBe(paths);
  });

  test.each([
    [{ failed_when: "code = 9" }, { code: 9, message: "range too long" }, "EXPORT_FAILED", "range too long"],
    [{}, { status: "FAILED", error: { message: "disk full" } }, "EXPORT_FAILED", "disk full"],
    [{}, { status: "done", link: "/r" }, "EXPORT_UNCLEAR", 'no "download_url"; it has "status", "link"'],
    [{ result_url: undefined }, { status: "done", rows: 4 }, "EXPORT_UNCLEAR", "no result"],
    [{}, { status: "complete" }, "EXPORT_NOT_READY", 'status is "complete"'],
  ])("under %j says why %j gave nothing", async (job, status, code, words) => {
    const world = await inTurn({ id: 1 }, status);
    const { errors } = await world.run({ job: { ...JOB, ...job }, retry: { max_wait: "5s" } });
    expect(errors).toMatchObject([{ code, message: expect.stringContaining(words) }]);
  });

  test.each([
    [{ status_url: "https://${job.host}/a" }, "takes its host from a reply"],
    [{ result_url: "${job.url}?key=${secret:TOKEN}" }, "would send a secret"],
    [{ status_url: "jobs/${job.id}" }, "is not an HTTP address"],
    [{ status_url: "/jobs/${id}" }, "unknown placeholder"],
    [{ done_when: "status ==" }, "is not JSONata"],
  ])("with %j is refused", (job, words) => {
    const { problems } = validateConfig({
      id: "a",
      source: { type: "api", url: "https://example.com", job: { ...JOB, ...job } },
    });
    expect(problems).toMatchObject([{ message: expect.stringContaining(words) }]);
  });
});

describe.each(STYLES)("an export of the style %s", (style) => {
  test("is started again by no run that follows a crash, and is never read once it is stored", async () => {
    await crashAtEveryWrite(async (dying) => {
      let made = 0;
      const world = await exportWorld(() => [{ id: ++made }, { id: made }], { style, polls: 0 });
      const source = style === "job" ? { job: { ...JOB, done_when: "true" } } : {};
      await world.run(source, {}, { store: dying(world) }).catch(() => undefined);
      const wasKept = world.api.requests.length > 1;
      const wasStored = (await world.log()).some(({ advance }) => advance);
      const started = made;
      world.clock.time += HOUR;
      expect(await world.run(source)).toMatchObject({ state: "completed" });
      expect(made).toBe(wasKept && !wasStored ? 1 : started + 1);
      expect(await world.ids()).toEqual(wasStored ? [1, 1, 2, 2] : [made, made]);
    });
  });

  test.each([
    ["has expired", (world) => (world.jobs[0].isExpired = true), ["EXPORT_STARTED_ANEW"]],
    ["is a day old", (world) => (world.clock.time += 24 * HOUR), []],
  ])("that %s is started anew", async (_, age, notices) => {
    const world = await exportWorld(undefined, { style });
    await world.cancelled();
    age(world);
    const receipt = await world.run();
    expect(receipt).toMatchObject({ state: "completed", counts: { written: 3 } });
    expect(codes(receipt.notices)).toEqual(notices);
    expect(world.jobs).toHaveLength(2);
    expect(await world.kept()).toEqual([]);
  });

  test("outlasts a wait that runs out, but not an edit of its request", async () => {
    const world = await exportWorld(undefined, { style, polls: 4 });
    const hurried = { retry: { max_wait: "1s" } };
    expect(codes((await world.run(hurried)).errors)).toEqual(["EXPORT_NOT_READY"]);
    expect(codes((await world.run()).notices)).toEqual(["EXPORT_RESUMED"]);
    await world.run(hurried);
    await world.run({ query: { site: "north" } });
    expect(world.jobs.map(({ request }) => request.target)).toEqual(["/exports", "/exports", "/exports?site=north"]);
  });

  test("keeps its window when it is resumed later, so that windows still join", async () => {
    const world = await exportWorld(({ query }) => [{ id: query.from }, { id: query.to }], { style });
    const source = { ...WINDOW, window_step: "2d" };
    await world.cancelled(source, {}, 2);
    world.clock.time += HOUR;
    expect(await world.run(source)).toMatchObject({ state: "completed" });
    const windows = world.jobs.map(({ request: { query } }) => [query.from, query.to]);
    expect(windows.map(([from]) => from)).toEqual([WINDOW.window_start, windows[0][1], windows[1][1]]);
    expect(windows[1][1]).toBe("2026-06-01T00:00:00Z");
    expect(await world.ids()).toEqual(windows.flat());
  });

  test("is started once for each item and window, across a cancel", async () => {
    const csvOf = ({ query }) => file(`id,from\n${query.meter},${query.from}\n`, "text/csv");
    const world = await exportWorld(csvOf, { style });
    const values = ["a", "b", "c", "d", "e", "f"];
    const source = {
      ...WINDOW,
      query: { ...WINDOW.query, meter: "${item}" },
      window_step: "2d",
      for_each: { values, concurrency: 6 },
    };
    // The cancel comes once every export of the second window has been asked for its state.
    const cancel = new AbortController();
    const isWaiting = (job) => job.polls < 2;
    world.api.server.on("request", () => world.jobs.length === 12 && world.jobs.every(isWaiting) && cancel.abort());
    expect(await world.run(source, {}, { signal: cancel.signal })).toMatchObject({ state: "cancelled" });
    expect(await world.run(source)).toMatchObject({ state: "completed" });
    const asked = world.jobs.map(({ request: { query } }) => `${query.meter} ${query.from}`);
    const stored = (await world.lines()).map((line) => Object.values(JSON.parse(line)).join(" "));
    expect(asked.toSorted()).toEqual([...new Set(asked)].sort());
    expect(stored.toSorted()).toEqual(asked.toSorted());
    expect((await world.ids()).slice(0, 12)).toEqual([...values, ...values]);
    expect(await world.kept()).toEqual([]);
  });

  test("that fails for one item holds up no other, and is started anew", async () => {
    const intercept = ({ path }) => (path === "/jobs/1" ? { status: "failed", message: "disk full" } : undefined);
    const world = await exportWorld(
      ({ query }) => [
        { id: query.meter, n: 1 },
        { id: query.meter, n: 2 },
      ],
      { style, intercept },
    );
    const source = { query: { meter: "${item}" }, for_each: { values: ["a", "b"] }, incremental: { cursor_path: "n" } };
    const errors = [{ code: "EXPORT_FAILED", message: expect.stringContaining("disk full") }];
    expect(await world.run(source)).toMatchObject({ state: "partial", counts: { written: 2 }, errors });
    expect(await world.run(source)).toMatchObject({ state: "completed", counts: { written: 2 } });
    expect((await world.ids()).sort()).toEqual(["a", "a", "b", "b"]);
  });

  test("is made anew by each poll, for what is new or to replace all", async () => {
    const polling = { mode: "polling", interval: "1h", end_date: "2026-06-01T02:30:00Z" };
    for (const [source, rest] of [
      [{ incremental: { cursor_path: "id", param: "since" } }, {}],
      [{}, { output: { mode: "replace" } }],
    ]) {
      let made = 0;
      const world = await exportWorld(() => reply(200, rows(++made + 1), { etag: '"same"' }), { style });
      expect(await world.run({ ...polling, ...source }, rest)).toMatchObject({ state: "completed" });
      expect(await world.ids()).toEqual([1, 2, 3, 4]);
    }
  });

  test("of a run is not taken by a rebuild or a preview", async () => {
    let made = 0;
    const world = await exportWorld(() => rows(2, 10 * ++made), { style });
    const source = { retry: { delay: "1ms" } };
    await world.run(source);
    await world.cancelled(source, {}, 2);
    const { settings, store, clock } = world;
    const sample = await sampleOf(world.config(source), {
      settings,
      store,
      signal: new AbortController().signal,
      limit: 1,
    });
    expect(sample).toMatchObject({ records: [{ text: '{"id":30}' }], errors: [] });
    await runOperation(world.id, { type: "rebuild" }, { settings, clock, config: world.config(source) });
    expect(await world.ids()).toEqual([40, 41]);
    await runOperation(world.id, { type: "purge" }, { settings, clock, config: world.config(source) });
    expect(await world.kept()).toEqual([]);
  });

  test("gives another origin no credentials, and its link stays out of the store and the receipt", async () => {
    const refusal = ({ target }) => reply(503, { message: `cannot serve ${target}` });
    const world = await exportWorld(() => refusal, { style });
    const waits = [];
    const source = { ...AUTH, query: { api_key: "${secret:TOKEN}" } };
    const receipt = await world.run(source, {}, { onProgress: ({ waiting }) => waits.push(waiting) });
    expect(codes(receipt.errors)).toEqual(["HTTP_STATUS"]);
    expect(await world.kept()).toHaveLength(1);
    expect(JSON.stringify([receipt, waits, await world.contents("")])).not.toContain(SIGNATURE);
    expect(JSON.stringify(await world.contents(`state/${world.id}/exports/`))).not.toContain("/jobs/");
    expect(JSON.stringify(world.files.requests)).not.toMatch(new RegExp(`${TOKEN}|north`));
    const withCredentials = {
      query: { api_key: TOKEN },
      headers: { authorization: `Bearer ${TOKEN}`, "x-team": "north" },
    };
    for (const request of world.api.requests) expect(request).toMatchObject(withCredentials);
  });

  test("does not lead a tenant to a host that it may not reach", async () => {
    const world = await exportWorld(undefined, { style });
    const settings = readServiceSettings({ ...world.env, HARVESTER_ALLOW_HOSTS: new URL(world.api.url).host });
    const { errors } = await world.run({}, {}, { settings });
    expect(errors).toMatchObject([{ message: expect.stringContaining("is refused") }]);
    expect(world.files.requests).toEqual([]);
  });
});

test("a status on another origin cannot have credentials sent to an address of its choice", async () => {
  const world = await exportWorld(undefined, {
    intercept: ({ path }) => (path === "/exports" ? accepted(away.url) : rows(2)),
  });
  const away = await apiServer(() => ({ status: "done", download_url: `${world.api.url}/private` }));
  await world.run({ ...AUTH, job: undefined });
  await world.run({ ...AUTH, job: { ...JOB, status_url: undefined } });
  const asked = world.api.requests.map(({ path, headers }) => `${path} ${"authorization" in headers}`);
  expect(asked).toEqual(["/exports true", "/private false", "/exports true", "/private false"]);
});

test("a host in a tenant's job is checked when the config is saved", () => {
  const settings = readServiceSettings({ HARVESTER_STORE: "store", HARVESTER_ALLOW_HOSTS: "127.0.0.1:1" });
  const job = { ...JOB, status_url: "http://127.0.0.1:2/jobs/${job.id}" };
  const reaches = reachesOf({ id: "a", source: { type: "api", url: "http://127.0.0.1:1", job } }, settings.secret);
  expect(reaches[0].destinations).toMatchObject([
    [["url"], { port: 1 }],
    [["job", "status_url"], { port: 2 }],
  ]);
});

test("a secret inside a ZIP is hidden", async () => {
  const world = await exportWorld(() => file(zipOf([["a.csv", `id,by\n1,${TOKEN}\n`, { method: 0 }]])));
  expect(codes((await world.run(AUTH)).notices)).toEqual(["SECRET_IN_DATA"]);
  expect(await world.lines()).toEqual(['{"id":1,"by":"[hidden]"}']);
});
