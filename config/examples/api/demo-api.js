// The API that the examples beside it call: node demo-api.js [PORT]
import { createServer } from "node:http";
import process from "node:process";
import { text } from "node:stream/consumers";
import { URL } from "node:url";
import { BASICS } from "./demo/basics.js";
import { EXPORTS } from "./demo/exports.js";
import { ISSUES } from "./demo/issues.js";
import { MARKET } from "./demo/market.js";
import { QUERIES } from "./demo/queries.js";
import { json, Reply } from "./demo/reply.js";

/**
 * A route gets the query, the request (its headers, `body`, `url` and the number `id` in its path) and the response.
 * It gives a Reply, a value to send as JSON, or nothing for a 401.
 */
const ROUTES = { ...BASICS, ...QUERIES, ...MARKET, ...EXPORTS, ...ISSUES };
const ID = /(?<=\/)\d+(?=\/|$)/;

async function answer(request, response) {
  const url = new URL(request.url, `http://${request.headers.host}`);
  const route = ROUTES[url.pathname.replace(ID, "{id}")];
  if (!route) return json(404, { message: `Try one of ${Object.keys(ROUTES).join(", ")}` });
  const id = Number(ID.exec(url.pathname)?.[0]);
  const body = await text(request);
  const value = route(Object.fromEntries(url.searchParams), { ...request.headers, body, url, id }, response);
  if (value instanceof Reply) return value;
  return value ? json(200, value) : json(401, { message: "Set HARVESTER_SECRET_DEMO as docs/api.md shows" });
}

const server = createServer(async (request, response) => {
  const reply = await answer(request, response).catch((error) => json(400, { message: error.message }));
  response.writeHead(reply.status, { "content-type": reply.type }).end(reply.body);
});
server.listen(Number(process.argv[2] ?? 8750), "127.0.0.1", () => {
  process.stdout.write(`The demo API is at http://127.0.0.1:${server.address().port}\n`);
});
