import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createSecureServer } from "node:http2";
import { join } from "node:path";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { SparkConnection } from "../../src/clients/spark-connect.js";
import { verify } from "../../src/inspect/verify.js";
import { openCluster } from "../../src/spark/cluster.js";
import { harvester, until } from "../support/cli.js";
import { httpProxy } from "../support/faults.js";
import { temporaryKeys } from "../support/s3.js";
import { sharedSpark } from "../support/spark.js";
import { certificate } from "../support/tls.js";
import { csvOf, newWorld, scratchFile, scratchFolder, serverSettings, withServers } from "../support/world.js";

const ROWS = 30_000;
const PIPELINE = { source: { type: "very-large-file", engine: "spark" }, output: { part_size: "200KB" } };

function clusterOf({ settings, store }, storeSettings = settings.store) {
  const cluster = openCluster({ spark: settings.spark, storeSettings, store, prefix: "staging/test/" });
  onTestFinished(() => cluster.close());
  return cluster;
}

/** A path of Node that no other test's tasks have. It would break a command that took it for SQL or shell. */
function ownNode() {
  const path = join(scratchFolder(), 'it\'s \\ "$(exit 1)" ${spark.app.id}; `node`');
  symlinkSync(process.execPath, path);
  return path;
}

/** The running tasks that were started with that Node, each with the process id of its executor. */
function tasksOf(node) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      if (!readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith(`${node}\0harvester.zip`)) return [];
      return [{ pid, executor: Number(/PPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) }];
    } catch {
      return [];
    }
  });
}

/** Runs of one build share a session. This swaps each such id for one that no other test uses. */
function useOwnSessions() {
  const { configure } = SparkConnection.prototype;
  const ownIds = new Map();
  vi.spyOn(SparkConnection.prototype, "configure").mockImplementation(function (options) {
    if (![...ownIds.values()].includes(this.sessionId)) {
      if (!ownIds.has(this.sessionId)) ownIds.set(this.sessionId, randomUUID());
      this.sessionId = ownIds.get(this.sessionId);
    }
    return configure.call(this, options);
  });
  return ownIds;
}

/** A gateway in front of Spark Connect, with TLS, that wants the token "open-sesame". */
async function gatewayTo(sparkUrl) {
  const { cert, key, certFile } = certificate();
  const upstream = connect(sparkUrl.replace("sc:", "http:"));
  const gateway = createSecureServer({ cert, key }, (request, reply) => {
    if (request.headers.authorization !== "Bearer open-sesame") return void reply.writeHead(401).end();
    const forwarded = upstream.request({ ...request.headers, ":scheme": "http" });
    forwarded.on("response", ({ ":status": status, ...headers }) => reply.writeHead(status, headers));
    forwarded.on("trailers", (trailers) => reply.addTrailers(trailers));
    request.pipe(forwarded.on("error", () => reply.destroy())).pipe(reply);
  });
  onTestFinished(() => {
    upstream.destroy();
    gateway.close();
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  return { url: `sc://127.0.0.1:${gateway.address().port}/;use_ssl=true`, certFile };
}

/** Ends a session, as the server does with one that has been idle. */
async function releaseSession({ address }, id) {
  const request = protobuf.Writer.create().uint32(10).string(id);
  request.uint32(18).fork().uint32(10).string("harvester").ldelim();
  const client = new grpc.Client(address, grpc.credentials.createInsecure());
  const method = "/spark.connect.SparkConnectService/ReleaseSession";
  await promisify(client.makeUnaryRequest).call(client, method, Buffer.from, Buffer.from, request.finish());
  client.close();
}

withServers(["minio", "spark"], "between a run and its executors", () => {
  let spark;
  beforeAll(async () => {
    spark = await sharedSpark();
  });

  async function sparkApi(path) {
    const root = `${spark.TEST_SPARK_UI_URL}/api/v1/applications`;
    const [{ id }] = await (await fetch(root)).json();
    return (await fetch(`${root}/${id}/${path}`)).text();
  }

  /** A pipeline whose executors' writes hang after the first, for as long as `gate.isShut`. */
  async function worldWithGate() {
    const gate = { isShut: true, writes: 0, held: 0 };
    const proxy = await httpProxy(serverSettings.HARVESTER_MINIO_URL, ({ method }) => {
      if (method !== "PUT" || ++gate.writes === 1 || !gate.isShut) return undefined;
      gate.held++;
      return "hang";
    });
    const node = ownNode();
    const world = await newWorld("minio", {
      ...spark,
      HARVESTER_SPARK_MINIO_URL: proxy.url,
      HARVESTER_SPARK_NODE: node,
    });
    await world.uploadLarge("a.csv", csvOf(ROWS));
    return { world, gate, node };
  }

  async function expectEveryRecordOnce(world, receipt) {
    expect(receipt).toMatchObject({ state: "completed", errors: [], notices: [], counts: { written: ROWS } });
    expect(await world.lines()).toEqual(Array.from({ length: ROWS }, (_, i) => `{"id":${i + 1},"name":"r${i + 1}"}`));
    expect((await verify(world.store, world.id)).problems).toEqual([]);
  }

  test("doctor runs a task, and a later run uploads nothing", async () => {
    const world = await newWorld("minio-prefix", spark);
    const { stdout } = await harvester(["doctor"], world.env);
    expect(stdout).toContain(`ran a task on Node ${process.version}, which reached the store`);

    const upload = vi.spyOn(SparkConnection.prototype, "addArtifact");
    const cluster = clusterOf(world);
    const reports = await Promise.all(Array.from({ length: 10 }, () => cluster.run(undefined)));
    expect(reports).toEqual(Array(10).fill(process.version));
    expect(upload).not.toHaveBeenCalled();
    expect(await cluster.slots()).toBe(2);
    expect(await world.store.list("staging/")).toEqual([]);
  });

  test("two runs ship a new build at once, and go on in another session when theirs has ended", async () => {
    const ownIds = useOwnSessions();
    const world = await newWorld("minio", { ...spark, HARVESTER_SPARK_NODE: process.execPath });
    const clusters = [clusterOf(world), clusterOf(world)];
    const runOnBoth = () => Promise.all(clusters.map((cluster) => cluster.run(undefined)));
    expect(await runOnBoth()).toEqual([process.version, process.version]);
    await releaseSession(world.settings.spark, [...ownIds.values()][0]);
    expect(await runOnBoth()).toEqual([process.version, process.version]);
    expect(ownIds.size).toBe(2);
  });

  test.each([
    ["is missing", () => "/no/such/node"],
    ["is too old", () => executable("echo v20.18.3")],
  ])("a Node that %s is named", async (_, nodeOf) => {
    const node = nodeOf();
    const world = await newWorld("minio", { ...spark, HARVESTER_SPARK_NODE: node });
    await expect(clusterOf(world).run(undefined)).rejects.toMatchObject({
      code: "SPARK_FAILED",
      message: expect.stringContaining(`no Node 20.19, 22.12 or later that starts (tried ${node})`),
      hint: expect.stringContaining("HARVESTER_SPARK_NODE"),
    });
  });

  test("a server that is not Spark is named, with what went wrong and no more", async () => {
    const server = createServer().listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const address = `127.0.0.1:${server.address().port}`;
    const world = await newWorld("minio", { HARVESTER_SPARK_URL: `sc://${address}` });
    const error = await clusterOf(world)
      .run(undefined)
      .catch((error) => error);
    expect(error.message).toContain(`Spark at ${address} failed: No connection established`);
    expect(error.message).not.toContain("Resolution note");
  });

  test("executors keep the shipped Node for later sessions", async () => {
    const ownIds = useOwnSessions();
    const world = await newWorld("minio", spark);
    const first = clusterOf(world);
    await Promise.all(Array.from({ length: 10 }, () => first.run(undefined)));
    ownIds.clear();
    const upload = vi.spyOn(SparkConnection.prototype, "addArtifact");
    expect(await clusterOf(world).run(undefined)).toBe(process.version);
    expect(upload.mock.calls.map(([name]) => name)).toEqual(["archives/harvester.zip"]);
  });

  test("where the shipped Node does not start, the executor's own is used", async () => {
    useOwnSessions();
    const { arch } = process;
    Object.defineProperty(process, "arch", { value: "other" });
    onTestFinished(() => void Object.defineProperty(process, "arch", { value: arch }));
    const { addArtifact } = SparkConnection.prototype;
    const upload = vi
      .spyOn(SparkConnection.prototype, "addArtifact")
      .mockImplementation(function (name, content, signal) {
        return addArtifact.call(this, name, name.startsWith("files/") ? content.subarray(0, 64) : content, signal);
      });
    const world = await newWorld("minio", spark);
    expect(await clusterOf(world).run(undefined)).toMatch(/^v\d+/);
    expect(upload.mock.calls.map(([name]) => name)).toContain("files/harvester-node");
  });

  test("a task whose Node crashes is tried again, and then fails with Node's words", async () => {
    const node = executable(
      `[ "$1" = --version ] && echo v24.0.0 && exit\necho >> "$0.tries"\nprintf 'FATAL\\nout of memory' >&2\nsleep 0.2\nexit 134`,
    );
    const world = await newWorld("minio", { ...spark, HARVESTER_SPARK_NODE: node });
    await expect(clusterOf(world).run(undefined)).rejects.toThrow(/at each attempt: .*134.*FATAL out of memory/);
    expect(statSync(`${node}.tries`).size).toBeGreaterThan(1);
  });

  test("Connect is reached with TLS and a token", async () => {
    const { url, certFile } = await gatewayTo(spark.HARVESTER_SPARK_URL);
    const world = await newWorld("minio");
    const doctor = async (token) => {
      const env = { ...world.env, HARVESTER_SPARK_URL: `${url};token=${token}`, NODE_EXTRA_CA_CERTS: certFile };
      return (await harvester(["doctor"], env)).stdout;
    };
    expect(await doctor("open-sesame")).toMatch(/ok +spark/);
    expect(await doctor("wrong")).toMatch(/failed +spark.*401/);
  });

  test("with a role, executors get keys of their own", async () => {
    const keys = await temporaryKeys();
    const role = {
      AccessKeyId: keys.HARVESTER_MINIO_ACCESS_KEY,
      SecretAccessKey: keys.HARVESTER_MINIO_SECRET_KEY,
      Token: keys.HARVESTER_MINIO_SESSION_TOKEN,
      Expiration: new Date(Date.now() + 900_000).toISOString(),
    };
    const endpoint = createServer((_, reply) => reply.end(JSON.stringify(role))).listen(0, "127.0.0.1");
    onTestFinished(() => void endpoint.close());
    await once(endpoint, "listening");
    const env = `AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:${endpoint.address().port}/ AWS_EC2_METADATA_DISABLED=true`;
    const node = executable(`${env} exec '${process.execPath}' "$@"`);
    const world = await newWorld("minio", { ...spark, HARVESTER_SPARK_NODE: node });
    const { store } = world.settings;
    const cluster = clusterOf(world, { ...store, server: { ...store.server, keys: "aws" } });
    expect(await cluster.run(undefined)).toBe(process.version);
  });

  test("neither keys nor orders reach Spark's UI, event log or logs, even from a task that fails", async () => {
    const keys = await temporaryKeys();
    const query = vi.spyOn(SparkConnection.prototype, "query");
    const world = await newWorld("minio", { ...spark, ...keys });
    expect(await clusterOf(world).run(undefined)).toBe(process.version);
    const refusing = await httpProxy(serverSettings.HARVESTER_MINIO_URL, () => "403");
    const failing = await newWorld("minio", { ...spark, ...keys, HARVESTER_SPARK_MINIO_URL: refusing.url });
    const error = await clusterOf(failing)
      .run({ password: "the-config's-own-secret" })
      .catch((error) => error);
    expect(error).toMatchObject({ code: "SPARK_FAILED", message: expect.stringContaining(failing.id) });

    const filesOf = (pattern) =>
      readdirSync(spark.TEST_SPARK_FOLDER, { recursive: true })
        .filter((name) => pattern.test(name))
        .map((name) => join(spark.TEST_SPARK_FOLDER, name))
        .filter((path) => statSync(path).isFile())
        .map((path) => readFileSync(path, "utf8"));
    const pages = ["jobs", "stages?details=true", "sql?length=100000", "environment", "allexecutors"];
    const sources = {
      api: () => Promise.all(pages.map(sparkApi)),
      eventLog: () => filesOf(/events_/),
      driverLog: () => filesOf(/server\.log$/),
      executorLogs: () => filesOf(/std(err|out)$/),
    };
    const connectPage = await (await fetch(`${spark.TEST_SPARK_UI_URL}/connect/`)).text();
    const inputs = query.mock.calls.flatMap(([, input]) => input ?? []);
    expect(connectPage).toContain(inputs.at(-1).table);
    const texts = [error.message, connectPage];
    for (const [name, read] of Object.entries(sources)) {
      // Each has the failure, so it is complete up to there.
      const hasFailure = async () => (await read()).join().includes(failing.id);
      await until(hasFailure, `the failure in ${name}`);
      texts.push(...(await read()));
    }
    const encoded = inputs.map(({ value }) => value.slice(40, 70));
    const secrets = [
      keys.HARVESTER_MINIO_SECRET_KEY,
      keys.HARVESTER_MINIO_SESSION_TOKEN,
      "own-secret",
      ...encoded,
      ...encoded.map((part) => Buffer.from(part).toString("hex")),
    ];
    expect(secrets.filter((secret) => texts.some((text) => text.includes(secret)))).toEqual([]);
  });

  test("an executor that is killed in the middle of a task takes the task's process with it, and every record lands once", async () => {
    const { world, gate, node } = await worldWithGate();
    const running = world.run(PIPELINE);
    await until(() => gate.held > 0, "a task to stage its second object");
    const [victim] = tasksOf(node);
    process.kill(victim.executor, "SIGKILL");
    gate.isShut = false;
    await until(() => tasksOf(node).every(({ pid }) => pid !== victim.pid), "the orphan to end");
    await expectEveryRecordOnce(world, await running);
    expect(await world.store.list("staging/")).toEqual([]);
  });

  test("tasks that run twice at once give every record once", async () => {
    const { query } = SparkConnection.prototype;
    const twice = vi.spyOn(SparkConnection.prototype, "query").mockImplementation(async function (text, input, signal) {
      if (!input) return query.call(this, text, input, signal);
      // Spark makes a view of a query's input and then drops it, so two queries cannot share its name.
      const table = `${input.table}_again`;
      const again = query.call(this, text.replace(input.table, table), { ...input, table }, signal);
      return (await Promise.all([query.call(this, text, input, signal), again]))[1];
    });
    const world = await newWorld("minio", spark);
    await world.uploadLarge("a.csv", csvOf(ROWS));
    await expectEveryRecordOnce(world, await world.run(PIPELINE));
    expect(twice.mock.calls.some(([text]) => text.includes("TRANSFORM"))).toBe(true);
    expect(await world.store.list("staging/")).toEqual([]);
  });

  test("a cancel ends the tasks' processes, and the next run completes", async () => {
    const { world, gate, node } = await worldWithGate();
    const stopper = new AbortController();
    const running = world.run(PIPELINE, { signal: stopper.signal });
    await until(() => gate.held > 0, "a task to stage its second object");
    expect(tasksOf(node)).not.toEqual([]);
    stopper.abort();
    expect(await running).toMatchObject({ state: "cancelled" });
    await until(() => tasksOf(node).length === 0, "the processes to end");
    expect(await world.lines()).toEqual([]);
    gate.isShut = false;
    await expectEveryRecordOnce(world, await world.run(PIPELINE));
  });
});

function executable(script) {
  const path = scratchFile("node", `#!/bin/sh\n${script}\n`);
  chmodSync(path, 0o755);
  return path;
}
