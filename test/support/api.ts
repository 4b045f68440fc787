import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { runPipeline } from "../../src/index.js";
import { fakeClock, newWorld, scratchFile } from "./world.js";

const REPLY = Symbol("reply");

/** What a handler returns for anything but a 200 with JSON. */
export const reply = (status, body = "", headers = {}) => ({ [REPLY]: true, status, body, headers });

export const rows = (count, first = 1) => Array.from({ length: count }, (_, i) => ({ id: first + i }));

/** A third party's API on loopback. `answer` gets each request, and returns a value, a `reply`, or nothing if it answers itself. */
export async function apiServer(answer, { clock, tls } = {}) {
  const requests = [];
  const listener = async (incoming, outgoing) => {
    const url = new URL(incoming.url, "http://host");
    const request = {
      method: incoming.method,
      target: incoming.url,
      path: url.pathname,
      query: Object.fromEntries(url.searchParams),
      headers: incoming.headers,
      body: await text(incoming),
      at: clock?.time ?? Date.now(),
    };
    const value = await answer(request, requests.push(request), outgoing);
    if (value === undefined) return;
    const { status, body, headers } = value[REPLY] ? value : reply(200, value);
    outgoing.writeHead(status, {
      "content-type": "application/json",
      ...(clock && { date: clock.now().toUTCString() }),
      ...headers,
    });
    outgoing.end(typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  };
  const server = tls ? createTlsServer(tls, listener) : createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`, requests, server };
}

/** A store, an API, and a pipeline between them, on a fake clock. */
export async function apiWorld(answer, { kind, env, tls, start } = {}) {
  const clock = fakeClock(start);
  const api = await apiServer(answer, { clock, tls });
  const world = await newWorld(kind, env);
  const config = (source = {}, rest = {}) => ({
    id: world.id,
    source: { type: "api", url: `${api.url}/items`, ...source },
    ...rest,
  });
  return {
    ...world,
    ...api,
    clock,
    config,
    configFile: (source, rest) => scratchFile("config.json", config(source, rest)),
    run: (source, rest, options) =>
      runPipeline(JSON.parse(JSON.stringify(config(source, rest))), { settings: world.settings, clock, ...options }),
    ids: async () => (await world.lines()).map((line) => JSON.parse(line).id),
    /** Every byte in the store. */
    everything: async () => JSON.stringify(await world.contents("")),
  };
}

export const idsOf = (records) => records.map(({ id }) => id);
