import { expect, test } from "vitest";
import { prepareForWriting } from "../../src/storage/records.js";
import { apiServer, rows } from "../support/api.js";
import { harvester, until } from "../support/cli.js";
import { httpProxy } from "../support/faults.js";
import { rabbitBackend, startProcess, startServer } from "../support/service.js";
import { newWorld, serverSettings, withServers } from "../support/world.js";

const ANY_PORT = { HARVESTER_HEALTH_PORT: "0" };

async function startWorker(env, command = "worker") {
  const worker = await startProcess(command, env);
  const { health_url } = JSON.parse(/.*service\.started.*/.exec(worker.log())[0]);
  async function ask(path) {
    const reply = await fetch(health_url + path);
    return { code: reply.status, ...(await reply.json()) };
  }
  return { ...worker, healthUrl: health_url, ask };
}

test("a worker answers health checks until it has drained, and only on a port that it was given", async () => {
  let release;
  const api = await apiServer(() => new Promise((resolve) => (release = () => resolve(rows(1)))));
  const { env, id } = await newWorld("folder", { HARVESTER_ALLOW_HOSTS: "127.0.0.1" });
  const worker = await startWorker({ ...env, ...ANY_PORT });
  expect(worker.healthUrl).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(await worker.ask("/healthz")).toEqual({ code: 200, status: "alive" });
  expect(await worker.ask("/readyz")).toEqual({ code: 200, status: "ready", store: "up" });
  expect(await worker.ask("/v1/pipelines")).toMatchObject({ code: 404 });

  const samePort = { ...env, HARVESTER_HEALTH_PORT: new URL(worker.healthUrl).port };
  expect(await harvester(["worker"], samePort)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("its own HARVESTER_HEALTH_PORT"),
  });
  // A server has a port of its own, so it can share the worker's settings.
  const server = await startServer({ ...samePort, HARVESTER_JOBS: "0" });
  await server.ok(`PUT /v1/pipelines/${id}`, { source: { type: "api", url: api.url } });
  await server.submit(id);
  await until(() => release, "the job to call its API");
  const stopped = worker.stop();
  await until(async () => (await worker.ask("/readyz")).code === 503, "the worker to drain");
  expect(await worker.ask("/readyz")).toMatchObject({ status: "draining" });
  expect(await worker.ask("/healthz")).toMatchObject({ code: 200 });
  release();
  expect(await stopped).toMatchObject({ status: 0 });

  expect((await startWorker(env)).healthUrl).toBeUndefined();
});

withServers(["minio"], "while the store is away", () => {
  test("a worker is alive but not ready", async () => {
    let fault;
    const proxy = await httpProxy(serverSettings.HARVESTER_MINIO_URL, () => fault);
    const { env } = await newWorld("minio");
    const worker = await startWorker({ ...env, ...ANY_PORT, HARVESTER_MINIO_URL: proxy.url });
    fault = "403";
    expect(await worker.ask("/readyz")).toMatchObject({ code: 503, status: "unready", store: "down" });
    expect(await worker.ask("/healthz")).toMatchObject({ code: 200 });
    fault = undefined;
    expect(await worker.ask("/readyz")).toMatchObject({ code: 200 });
  });
});

withServers(["rabbitmq"], "a worker for actions", () => {
  test("is ready once its store is in use, and reports RabbitMQ's state", async () => {
    const { env, id, store } = await newWorld("folder", ANY_PORT);
    const backend = await rabbitBackend(id);
    const command = ["worker", "--actions", "entities"];
    const worker = await startWorker({ ...env, HARVESTER_RABBITMQ_URL: backend.url }, command);
    expect(await worker.ask("/readyz")).toMatchObject({ code: 503, store: "down" });
    await prepareForWriting(store);
    expect(await worker.ask("/readyz")).toEqual({ code: 200, status: "ready", store: "up", rabbitmq: "up" });
    expect(await worker.stop()).toMatchObject({ status: 0 });
  });
});
