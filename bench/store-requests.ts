// Counts the requests that reach MinIO, through a proxy, for what a service does most often.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { TcpProxy } from "../scripts/faults/proxy.js";
import { runPipeline } from "../src/pipeline/run-pipeline.js";
import type { Config } from "../src/schema/config/config.js";
import { readSettings } from "../src/schema/settings/settings.js";
import { openStore } from "../src/storage/stores/open-store.js";
import type { ObjectStore } from "../src/storage/stores/store.js";
import { addRuns } from "./long-log.js";
import { printHeader, printRow, startServer } from "./measure.js";

const PIPELINES = 500;
const PUSHES = 200;
const EMPTY_POLLS = 1000;
const COMMITS_A_RUN = 100;
const headers = { authorization: "Bearer bench" };

/** `finished` resolves when the run with that correlation id has ended. It must make no request to the store. */
export async function countStoreRequests(
  env: NodeJS.ProcessEnv,
  commits: number,
  finished: (correlationId: string) => Promise<unknown>,
): Promise<void> {
  const direct = { ...env, HARVESTER_STORE: "s3://requests" };
  const minio = new URL(env.HARVESTER_MINIO_URL!);
  const proxy = await TcpProxy.open(Number(minio.port));
  let requests = 0;
  proxy.onTurn = ({ isReply }) => void (requests += isReply ? 0 : 1);
  const proxied = { ...direct, HARVESTER_MINIO_URL: `http://127.0.0.1:${proxy.port}` };
  const store = await openStore(readSettings(direct).store);
  let { server, url } = await startServer(proxied);

  async function call(method: string, path: string, body?: string): Promise<void> {
    const reply = await fetch(url + path, { method, headers, body });
    const text = await reply.text();
    if (!reply.ok) throw new Error(text);
  }
  async function stop(): Promise<void> {
    if (server.kill()) await once(server, "close");
  }
  /** Waits until the server has finished what it does after a reply. */
  async function quiet(): Promise<void> {
    for (let seen = -1; seen !== requests; await sleep(100)) seen = requests;
  }
  async function counted(action: () => Promise<unknown>): Promise<number> {
    await quiet();
    const before = requests;
    await action();
    return requests - before;
  }
  let pushed = 0;
  async function push(id: string): Promise<void> {
    const correlationId = `push-${++pushed}`;
    const path = `/v1/pipelines/${id}/records?correlation_id=${correlationId}`;
    await Promise.all([finished(correlationId), call("POST", path, `{"n":${pushed}}`)]);
  }
  async function printPushes(title: string): Promise<void> {
    const start = performance.now();
    const count = await counted(async () => {
      for (let i = 0; i < PUSHES; i++) await push("pushes");
      await quiet();
    });
    const ms = (performance.now() - start) / PUSHES;
    printRow([`A push ${title}, mean of ${PUSHES} (${ms.toFixed(0)} ms each)`, (count / PUSHES).toFixed(1)]);
  }
  async function printGet(title: string, path: string): Promise<void> {
    const first = await counted(() => call("GET", path));
    printRow([title, `${first}, then ${await counted(() => call("GET", path))}`]);
  }

  try {
    const config = JSON.stringify({ source: { type: "external-api" } });
    const create = (id: string): Promise<void> => call("PUT", `/v1/pipelines/${id}`, config).then(() => push(id));
    printHeader(["What", "Requests to the store"]);
    await create("pushes");
    await printPushes("to a new pipeline");
    await pMap(
      Array.from({ length: PIPELINES - 2 }, (_, i) => `p-${i}`),
      create,
      { concurrency: 8 },
    );
    await stop();
    const objects = await objectsAfterEmptyPolls(store, direct);
    for (const id of ["pushes", "polls"]) await addRuns(store, id, commits / COMMITS_A_RUN, COMMITS_A_RUN);

    ({ server, url } = await startServer(proxied));
    const age = `after ${commits.toLocaleString("en-US")} commits`;
    await printGet(`A scrape of /metrics, with ${PIPELINES} pipelines`, "/metrics");
    await printGet("A page of 100 pipelines", "/v1/pipelines");
    await printGet(`A page of 100 pushed files, ${age}`, "/v1/pipelines/pushes/files");
    await printGet(`A page of 100 polled files, ${age}`, "/v1/pipelines/polls/files");
    await printGet(`A page of 100 runs, ${age}`, "/v1/pipelines/pushes/runs");
    await printPushes(age);
    console.log(`\nObjects of a pipeline after ${EMPTY_POLLS} empty polls: ${objects}`);
  } finally {
    await stop();
    store.close();
    proxy.close();
  }
}

/** The pipeline "polls" gets one record in a first run. The objects are counted while its second run is polling. */
async function objectsAfterEmptyPolls(store: ObjectStore, env: NodeJS.ProcessEnv): Promise<number> {
  const stop = new AbortController();
  let polls = 0;
  let objects = 0;
  async function count(): Promise<void> {
    objects = (await store.list("")).filter(({ key }) => /\/polls[/.]/.test(key)).length;
    stop.abort();
  }
  const api = createServer((_, reply) => {
    polls++;
    if (polls === EMPTY_POLLS + 2) void count();
    else reply.writeHead(200, { "content-type": "application/json" }).end(polls === 1 ? '[{"n":1}]' : "[]");
  });
  await once(api.listen(0, "127.0.0.1"), "listening");
  const source = { type: "api", url: `http://127.0.0.1:${(api.address() as AddressInfo).port}` };
  const options = { settings: readSettings(env), signal: stop.signal };
  await runPipeline({ id: "polls", source } as Config, options);
  let now = Date.now();
  const clock = { now: () => new Date(now), sleep: (ms: number) => sleep(0).then(() => void (now += ms)) };
  await runPipeline({ id: "polls", source: { ...source, mode: "polling" } } as Config, { ...options, clock });
  api.closeAllConnections();
  api.close();
  return objects;
}
