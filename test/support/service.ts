import { readdirSync, readFileSync } from "node:fs";
import { Client } from "@stomp/stompjs";
import { Ajv } from "ajv";
import ajvFormats from "ajv-formats";
import { connect } from "amqplib";
import { expect, onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { start, until } from "./cli.js";
import { newWorld, serverSettings } from "./world.js";

export const TOKEN = "test-token";
export const FILE_SOURCE = { type: "file", format: "csv" };

// Every server has the same description, so its schemas are compiled once.
const ajv = ajvFormats(new Ajv({ strict: false }));
let openapi;

/** The ids of a process's live children. */
export function childrenOf(parent) {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .filter((pid) => parentOf(pid) === parent);
}

/** Undefined once the process has ended. */
export function parentOf(pid) {
  try {
    const [, state, parent] = /.*\) (\S) (\d+)/s.exec(readFileSync(`/proc/${pid}/stat`, "latin1"));
    return state === "Z" ? undefined : Number(parent);
  } catch {
    return undefined;
  }
}

/** A `serve` or `worker` process, once it has started. */
export async function startProcess(command, env, options) {
  const run = start([command].flat(), { HARVESTER_PORT: "0", HARVESTER_API_TOKEN: TOKEN, ...env }, options);
  let log = "";
  run.child.stderr.on("data", (chunk) => (log += chunk));
  const ended = run.done.then(({ stderr }) => Promise.reject(new Error(`${command} ended: ${stderr}`)));
  const [line] = await Promise.race([
    until(() => run.child.exitCode !== null || /.*service\.started.*/.exec(log)).then((found) =>
      found === true ? ended : found,
    ),
    ended,
  ]);
  ended.catch(() => undefined);
  const stop = (signal = "SIGTERM") => (run.child.kill(signal), run.done);
  const runners = () => childrenOf(run.child.pid);
  let paused = [];
  function pause() {
    run.child.kill("SIGSTOP");
    paused = runners();
    for (const pid of paused) process.kill(pid, "SIGSTOP");
  }
  function resume() {
    for (const pid of paused.splice(0)) process.kill(pid, "SIGCONT");
    run.child.kill("SIGCONT");
  }
  // A paused runner could not notice the death of its parent.
  onTestFinished(resume);
  return { ...run, stop, runners, pause, resume, url: JSON.parse(line).url, log: () => log };
}

/** A server, and a client that checks each reply against the server's own OpenAPI document. */
export async function startServer(env, options) {
  const server = await startProcess("serve", env, options);
  openapi ??= await (await fetch(`${server.url}/v1/openapi.json`)).json();

  async function call(request, body, { token = TOKEN, headers } = {}) {
    const [method, path] = request.split(" ");
    const isRaw = typeof body === "string" || body instanceof Uint8Array || body?.[Symbol.asyncIterator];
    const reply = await fetch(server.url + path, {
      ...{ method, duplex: "half", body: isRaw ? body : JSON.stringify(body) },
      headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
    });
    const text = await reply.text();
    const type = reply.headers.get("content-type")?.split(";")[0];
    const json = /[/+]json/.test(type) ? JSON.parse(text) : undefined;
    const operation = Object.entries(openapi.paths).find(
      ([pattern, item]) =>
        item[method.toLowerCase()] &&
        new RegExp(`^${pattern.replace("{name}", ".+").replace(/\{\w+\}/g, "[^/]+")}$`).test(path.split("?")[0]),
    )?.[1][method.toLowerCase()];
    if (operation) {
      const described = operation.responses[reply.ok ? reply.status : "default"];
      expect(described, `${request} gave ${reply.status}`).toBeDefined();
      if (json && !ajv.validate(described.content[type].schema, json))
        throw new Error(`${request}: ${JSON.stringify(ajv.errors)} in ${text}`);
    }
    return { status: reply.status, headers: reply.headers, text, json };
  }
  async function ok(...args) {
    const { status, json, text } = await call(...args);
    if (status >= 300) throw new Error(`${args[0]} gave ${status}: ${text}`);
    return json ?? text;
  }
  const finished = (runId, options) =>
    until(async () => {
      const run = await ok(`GET /v1/runs/${runId}`, undefined, options);
      return run.finished_at && run;
    }, `the end of run ${runId}`);
  async function allPages(path, limit) {
    const items = [];
    for (let page = { next: "" }; page.next !== undefined; items.push(...page.items))
      page = await ok(
        `GET ${path}${path.includes("?") ? "&" : "?"}limit=${limit}${page.next && `&after=${encodeURIComponent(page.next)}`}`,
      );
    return items;
  }
  const submit = async (id, body) => (await ok(`POST /v1/pipelines/${id}/runs`, body)).run_id;
  return {
    ...server,
    openapi,
    call,
    ok,
    finished,
    allPages,
    submit,
    run: async (id, body) => finished(await submit(id, body)),
  };
}

export async function serviceWorld(kind, env) {
  const world = await newWorld(kind, { HARVESTER_RATE_LIMIT: "1000000", ...env });
  const server = await startServer(world.env);
  return { ...world, ...server, log: world.log, output: server.log, at: `/v1/pipelines/${world.id}` };
}

/** A STOMP client with what it has been sent. It resolves once it is connected and subscribed, or refused. */
export async function listen(url, destinations, token = TOKEN) {
  const heard = { events: [], bodies: [], errors: [], isClosed: false };
  let receipts = 0;
  const client = new Client({
    webSocketFactory: () => new WebSocket(`${url.replace("http", "ws")}/v1/events`, ["v12.stomp", "v11.stomp"]),
    connectHeaders: token ? { Authorization: `Bearer ${token}` } : {},
    reconnectDelay: 0,
    onStompError: ({ headers }) => heard.errors.push(headers.code),
    onWebSocketClose: () => (heard.isClosed = true),
    onUnhandledReceipt: () => receipts++,
    onConnect() {
      const hear = ({ body }) => (heard.bodies.push(body), heard.events.push(JSON.parse(body)));
      for (const destination of destinations) client.subscribe(destination, hear, { receipt: destination });
    },
  });
  client.activate();
  onTestFinished(() => client.deactivate({ force: true }));
  await until(() => heard.isClosed || receipts === destinations.length);
  return heard;
}

/** A virtual host of its own, since the queues' names are fixed, with a backend that hears all feedback. */
export async function rabbitBackend(name, servers = serverSettings) {
  const { origin, pathname, username, password } = new URL(servers.TEST_RABBITMQ_API_URL);
  const headers = { authorization: `Basic ${btoa(`${username}:${password}`)}` };
  const manage = (method, path, body) =>
    fetch(`${origin}${pathname}/${path}`, { method, headers, body: JSON.stringify(body) });
  await manage("PUT", `vhosts/${name}`);
  const url = `${servers.HARVESTER_RABBITMQ_URL}/${name}`;
  const connection = (await connect(url)).on("error", () => undefined);
  onTestFinished(() => connection.close().catch(() => undefined));
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue("harvester.feedback", { durable: true });
  const messages = [];
  await channel.consume(
    "harvester.feedback",
    (message) => messages.push({ ...message, ...JSON.parse(message.content) }),
    { noAck: true },
  );
  const eventsOf = (correlationId) => messages.filter(({ data }) => data.correlation_id === correlationId);
  return {
    ...{ url, channel, messages, eventsOf, manage },
    async publish(job, properties) {
      channel.sendToQueue("harvester.jobs", Buffer.from(typeof job === "string" ? job : JSON.stringify(job)), {
        persistent: true,
        ...properties,
      });
      await channel.waitForConfirms();
    },
    finished: async (correlationId) =>
      (
        await until(
          () => eventsOf(correlationId).find(({ type }) => type === "run.finished"),
          `the end of ${correlationId}`,
        )
      ).data,
  };
}
