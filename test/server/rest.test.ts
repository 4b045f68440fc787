import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { expect, test } from "vitest";
import { runPipeline } from "../../src/index.js";
import { harvester, until } from "../support/cli.js";
import { FILE_SOURCE, listen, serviceWorld, startServer, TOKEN } from "../support/service.js";
import { codes, csvOf, newWorld, onBothStores, scratchFolder, withServers } from "../support/world.js";

const sha256 = (content) => createHash("sha256").update(content).digest("hex");
const MIB = 1024 * 1024;

test("with no setting it listens on loopback, under a token that lasts and is in no log", async () => {
  const cwd = scratchFolder();
  const tokens = [];
  for (let start = 0; start < 2; start++) {
    const server = await startServer({ HARVESTER_API_TOKEN: "" }, { cwd });
    const token = (await harvester(["token"], {}, { cwd })).stdout.trim();
    tokens.push(token);
    expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    const statuses = [];
    for (const sent of ["", TOKEN, token])
      statuses.push((await server.call("GET /v1/pipelines", undefined, { token: sent })).status);
    for (const path of ["/healthz", "/readyz", "/v1/docs", "/v1/docs/static/swagger-ui-bundle.js", "/metrics"])
      statuses.push((await fetch(server.url + path)).status);
    expect(statuses).toEqual([401, 401, 200, 200, 200, 200, 200, 401]);
    const { status, stdout, stderr } = await server.stop();
    expect([status, (stdout + stderr).includes(token)]).toEqual([0, false]);
  }
  expect([tokens[0], tokens[0].length]).toEqual([tokens[1], 43]);
});

onBothStores("a pipeline", (kind) => {
  test("goes from its config to its files, rejects, retry, history and metrics", async () => {
    const { ok, call, run, finished, allPages, at, id, url, settings } = await serviceWorld(kind);
    const heard = await listen(url, [`/topic/runs/${id}`]);
    const contract = { properties: { id: { maximum: 2 } } };
    expect((await call(`PUT ${at}`, { source: FILE_SOURCE, contract })).status).toBe(201);
    const name = "2026/Café #1 + 50%.csv";
    const path = name.split("/").map(encodeURIComponent).join("/");
    expect(await ok(`PUT ${at}/uploads/${path}`, csvOf(5))).toEqual({
      name,
      bytes: csvOf(5).length,
      sha256: sha256(csvOf(5)),
    });
    for (const other of ["b.csv", "c.csv"]) await ok(`PUT ${at}/uploads/${other}`, csvOf(4, other));
    expect((await allPages(`${at}/uploads`, 2)).map((upload) => upload.name)).toEqual([name, "b.csv", "c.csv"]);

    const first = await run(id, { correlation_id: "order-1" });
    expect(first).toMatchObject({
      state: "partial",
      correlation_id: "order-1",
      counts: { read: 13, written: 6, rejected: 7 },
    });
    await until(() => heard.events.at(-1)?.type === "run.finished");
    expect(heard.events.map(({ type, data }) => `${type} ${data.correlation_id}`)).toEqual(
      ["run.started", "file.ready", "file.ready", "file.ready", "run.finished"].map((type) => `${type} order-1`),
    );
    expect((await allPages(`${at}/files`, 2)).map((file) => file.name)).toEqual([
      `${name}.json`,
      "b.csv.json",
      "c.csv.json",
    ]);
    const file = await call(`GET ${at}/files/${path}.json`);
    expect([sha256(file.text), file.headers.get("content-disposition")]).toEqual([
      first.files[0].sha256,
      "attachment; filename*=UTF-8''Caf%C3%A9%20%231%20%2B%2050%25.csv.json",
    ]);
    expect((await allPages(`${at}/rejects`, 2)).map(({ raw }) => raw)).toEqual([
      "3,r3",
      "4,r4",
      "5,r5",
      "3,b.csv3",
      "4,b.csv4",
      "3,c.csv3",
      "4,c.csv4",
    ]);

    expect((await call(`PUT ${at}`, { id, source: FILE_SOURCE })).status).toBe(200);
    const retry = await finished((await ok(`POST ${at}/retry`)).run_id);
    expect([retry.counts.written, await allPages(`${at}/rejects`, 2)]).toEqual([7, []]);
    expect(await ok("GET /metrics")).toMatch(
      new RegExp(
        `records_total\\{pipeline="${id}",outcome="written"\\} 13\\n[^]*outcome="rejected"\\} 7\\n[^]*harvester_rejects\\S+ 0\\n[^]*last_success_timestamp_seconds\\S+ 1\\d{9}`,
      ),
    );

    // The command line's runs are in the history too.
    const byHand = await runPipeline({ id, source: FILE_SOURCE }, { settings });
    expect((await allPages(`${at}/runs`, 2)).map(({ run_id }) => run_id)).toEqual([
      byHand.run_id,
      retry.run_id,
      first.run_id,
    ]);
    expect((await ok(`GET /v1/runs/${byHand.run_id}`)).state).toBe("completed");
    expect((await call(`POST /v1/runs/${first.run_id}/cancel`)).status).toBe(409);

    await ok(`DELETE ${at}`);
    expect([(await call(`POST ${at}/runs`)).status, await ok(`GET ${at}`)]).toMatchObject([404, { records: 13 }]);
  });

  test("takes pushed records once for each key, with their digits", async () => {
    const { ok, call, finished, at, lines, store, id } = await serviceWorld(kind);
    await ok(`PUT ${at}`, { source: { type: "external-api" } });
    const push = (body, key) => call(`POST ${at}/records`, body, { headers: key && { "idempotency-key": key } });
    const body = '[{"id":9007199254740993,"kwh":1.10}]';
    const repeats = await Promise.all([1, 2, 3, 4].map(() => push(body, "k1")));
    expect(new Set(repeats.map(({ status, json }) => `${status} ${json.run_id}`)).size).toBe(1);
    expect((await finished(repeats[0].json.run_id)).counts.written).toBe(1);
    expect((await push(body, "k1")).json).toEqual(repeats[0].json);

    await ok(`DELETE ${at}/uploads/pushed-${repeats[0].json.run_id}`);
    const refused = [await push('{"id":2}', "k1"), await push('[{"id":', "k2"), await push("")];
    expect(refused.map(({ status, json }) => `${status} ${json.code}`)).toEqual([
      "422 IDEMPOTENCY_KEY_REUSED",
      "422 RECORDS_INVALID",
      "422 RECORDS_INVALID",
    ]);
    const more = [await push('{"id":2}\n{"id":3}\n', "k2"), await push('{"id":4}'), await push('{"id":4}')];
    const receipts = await Promise.all(more.map(({ json }) => finished(json.run_id)));
    expect(receipts.map(({ counts }) => counts.written)).toEqual([2, 1, 1]);
    expect([await lines(), (await store.list(`upload/${id}/`)).length]).toEqual([
      [body.slice(1, -1), '{"id":2}', '{"id":3}', '{"id":4}', '{"id":4}'],
      3,
    ]);
  });

  test("stores no upload that leaves its prefix, clashes, is too large or breaks off", async () => {
    const { ok, call, at, url, id, store } = await serviceWorld(kind, { HARVESTER_MAX_UPLOAD: "40MB" });
    await ok(`PUT ${at}`, { source: FILE_SOURCE });
    await ok(`PUT ${at}/uploads/a/b.csv`, "x\n1\n");
    // `fetch` would resolve the dots itself.
    const send = (method, path) =>
      request(url, { method, path, headers: { authorization: `Bearer ${TOKEN}` } }).on("error", () => undefined);
    for (const name of [
      "../other/x",
      "..%2F..%2Fstate%2Fx",
      "%2e%2e/x",
      "a//b",
      "/x",
      "..%5Cx",
      "x%00",
      "x/",
      "",
      "%ff",
      "x".repeat(300),
    ]) {
      for (const [method, folder] of [
        ["PUT", "uploads"],
        ["DELETE", "uploads"],
        ["GET", "files"],
      ]) {
        const [reply] = await once(send(method, `${at}/${folder}/${name}`).end(), "response");
        expect([method, name, reply.resume().statusCode, reply.headers["content-type"]]).toEqual([
          method,
          name,
          400,
          "application/problem+json",
        ]);
      }
    }
    async function* unannounced() {
      for (let i = 0; i < 41; i++) yield Buffer.alloc(1e6);
    }
    const statuses = [
      await call(`PUT ${at}/uploads/a`, "x"),
      await call(`PUT ${at}/uploads/a/b.csv/c`, "x"),
      await call(`PUT ${at}/uploads/large`, Buffer.alloc(41e6)),
      await call(`PUT ${at}/uploads/large`, unannounced()),
      await call(`PUT ${at}/uploads/form`, "--x", { headers: { "content-type": "multipart/form-data; boundary=x" } }),
    ];
    expect(statuses.map(({ status }) => status)).toEqual([409, 409, 413, 413, 400]);
    for (const size of [10, 20 * MIB]) {
      const cut = send("PUT", `${at}/uploads/a/b.csv`);
      await new Promise((resolve) => cut.write(Buffer.alloc(size), resolve));
      cut.destroy();
    }
    await ok(`PUT ${at}/uploads/last`, Buffer.alloc(33 * MIB, 1));
    expect((await store.list("upload/")).map(({ key, size }) => [key, size])).toEqual([
      [`upload/${id}/a/b.csv`, 4],
      [`upload/${id}/last`, 33 * MIB],
    ]);
    await ok(`DELETE ${at}/uploads/last`);
    expect((await call(`DELETE ${at}/uploads/last`)).status).toBe(404);
  });

  const mebibytes = kind === "minio" ? 2048 : 512;
  test(`takes an upload of ${mebibytes} MiB in under 300 MB of memory`, async () => {
    const { ok, at, child, store, id } = await serviceWorld(kind);
    await ok(`PUT ${at}`, { source: FILE_SOURCE });
    const hash = createHash("sha256");
    async function* content() {
      for (let i = 0; i < mebibytes; i++) {
        const chunk = Buffer.alloc(MIB, `${i},`);
        hash.update(chunk);
        yield chunk;
      }
    }
    const reply = await ok(`PUT ${at}/uploads/large.csv`, content());
    const peakMb = (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) * 1024) / 1e6;
    const [stored, key] = [createHash("sha256"), `upload/${id}/large.csv`];
    for await (const chunk of store.read(await store.stat(key))) stored.update(chunk);
    await store.remove(key);
    const expected = hash.digest("hex");
    expect([reply.bytes, reply.sha256, stored.digest("hex")]).toEqual([mebibytes * MIB, expected, expected]);
    expect(peakMb).toBeLessThan(300);
  });
});

test("a config is checked and previewed, and every error is a problem document", async () => {
  const { ok, call, at, id, contents } = await serviceWorld();
  const wrong = await call(`PUT ${at}`, '{\n"source": {"type": "file", "format": "cvs"},\n"feilds": []}');
  expect([
    wrong.status,
    wrong.headers.get("content-type"),
    wrong.json.errors.map(({ path, line }) => [path, line]),
  ]).toEqual([
    422,
    "application/problem+json",
    [
      ["source.format", 2],
      ["feilds", 3],
    ],
  ]);
  const config = { id, source: { type: "file", format: "json" } };
  const replies = [
    await call(`PUT ${at}`, { ...config, id: "other" }),
    await call(`PUT ${at}`, "[".repeat(200_000)),
    await call(`PUT ${at}`, Buffer.alloc(2 * MIB, " ")),
    await call("POST /v1/validate", ""),
    await call(`GET ${at}`),
    await call("GET /v1/runs/none"),
    await call("GET /v1/nothing"),
    await call("GET /v1/pipelines?limit=0"),
    await call("GET /v1/search?q=x"),
    await call("POST /v1/validate", config),
  ];
  expect(replies.map(({ status, json }) => `${status} ${json.code}`)).toEqual([
    ...["422 CONFIG_INVALID", "422 CONFIG_INVALID", "413 BODY_TOO_LARGE", "422 CONFIG_INVALID", "404 PIPELINE_UNKNOWN"],
    ...["404 RUN_UNKNOWN", "404 ROUTE_UNKNOWN", "400 USAGE", "501 SETTING_MISSING", "200 undefined"],
  ]);
  await ok(`PUT ${at}`, config);
  for (const body of ["{", { priority: 10 }, { priorty: 1 }, { correlation_id: "é".repeat(200) }])
    expect((await call(`POST ${at}/runs`, body)).status).toBe(400);
  expect([
    (await call(`POST ${at}/records`, "{}")).json.code,
    codes((await ok("POST /v1/preview", config)).errors),
  ]).toEqual(["WRONG_SOURCE", ["NO_FILES"]]);
  const sample = await call(`POST ${at}/preview?limit=2`, '{"id":9007199254740993}\n{"id":\n{"id":1.10}\n{"id":3}\n');
  expect([sample.text.split(',"rejects"')[0], sample.json.rejects[0].position]).toEqual([
    '{"records":[{"id":9007199254740993},{"id":1.10}]',
    { line: 2 },
  ]);
  expect([await contents("upload/"), await contents(`state/${id}/`)]).toEqual([{}, {}]);
});

test("a config that is damaged in the store breaks no list, and can be deleted", async () => {
  const { ok, call, at, id, store } = await serviceWorld();
  await store.put(`state/.service/pipelines/${id}.json`, [Buffer.from('{"format":1,"sealed":"x"}')]);
  expect([(await ok("GET /v1/pipelines")).items[0].id, (await call(`GET ${at}`)).json.code]).toEqual([
    id,
    "STORE_DAMAGED",
  ]);
  await ok(`DELETE ${at}`);
  expect((await ok("GET /v1/pipelines")).items).toEqual([]);
});

test("requests above the rate get 429, and strangers do not use up a caller's share", async () => {
  const server = await startServer((await newWorld("folder", { HARVESTER_RATE_LIMIT: "2" })).env);
  const replies = [];
  for (const token of ["x", "y", "z", TOKEN, TOKEN, TOKEN])
    replies.push(await server.call("GET /v1/pipelines", undefined, { token }));
  expect(replies.map(({ status }) => status)).toEqual([401, 401, 429, 200, 200, 429]);
  expect(Number(replies[5].headers.get("retry-after"))).toBeGreaterThan(0);
  expect((await fetch(`${server.url}/readyz`)).status).toBe(200);
});

withServers(["minio"], "an upload in presigned parts", () => {
  test("goes straight to the pipeline's bucket, can be resumed, and cannot be completed with a gap", async () => {
    const { ok, call, run, at, id } = await serviceWorld("minio");
    await ok(`PUT ${at}`, { source: { type: "very-large-file", format: "csv" } });
    const content = Buffer.from(`id,text\n${`1,${"x".repeat(97)}\n`.repeat(700_000)}`);
    const plan = await ok(`POST ${at}/multipart-uploads`, { name: "2026/a b.csv", bytes: content.length });
    const send = ({ url, offset, bytes }, less = 0) =>
      fetch(url, { method: "PUT", body: content.subarray(offset, offset + bytes - less) });
    const upload = `${at}/multipart-uploads/${plan.upload_id}`;
    expect([(await send(plan.parts[0])).status, (await send(plan.parts[1], 1)).status]).toEqual([200, 200]);
    expect((await call(`POST ${upload}/complete`)).json.code).toBe("PARTS_MISSING");
    const { parts } = await ok(`POST ${upload}/resume`);
    expect(parts.map(({ number, url }) => [number, new URL(url).pathname])).toEqual([
      [2, `/harvester-${id}/2026/a%20b.csv`],
    ]);
    await send(parts[0]);
    await ok(`POST ${upload}/complete`);
    expect([(await run(id)).counts.written, (await call(`POST ${upload}/complete`)).status]).toEqual([700_000, 404]);

    const abandoned = await ok(`POST ${at}/multipart-uploads`, { name: "b.csv", bytes: 5 });
    await ok(`DELETE ${at}/multipart-uploads/${abandoned.upload_id}`);
    expect([
      (await send(abandoned.parts[0])).status,
      (await call(`POST ${at}/multipart-uploads`, { name: "../b", bytes: 5 })).status,
    ]).toEqual([404, 400]);
  });
});
