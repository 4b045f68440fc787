// The API that the examples beside it call: node demo-api.js [PORT]
import { Buffer } from "node:buffer";
import { createServer } from "node:http";
import process from "node:process";
import { text } from "node:stream/consumers";
import { URL, URLSearchParams } from "node:url";

const SECRET = "demo-secret";
const PAGE = 20;
const READINGS = Array.from({ length: 45 }, (_, i) => ({
  id: i + 1,
  meter: `0042${i % 3}`,
  kwh: (100 + ((i * 37) % 400)) / 100,
  updated_at: new Date(Date.UTC(2026, 5, 13, i)).toISOString(),
}));

const from = (start) => READINGS.slice(start, start + PAGE);
const after = (start) => (start + PAGE < READINGS.length ? start + PAGE : undefined);
const guarded = (isAllowed) => (isAllowed ? { data: READINGS } : undefined);

/** Each gives the reply, or nothing for a 401. */
const ROUTES = {
  "/readings": ({ since = "" }) => ({ data: READINGS.filter(({ updated_at }) => updated_at >= since) }),
  "/by-page": ({ page = 1 }) => ({ data: from((page - 1) * PAGE), page: Number(page), total: READINGS.length }),
  "/by-offset": ({ offset = 0 }) => ({ data: from(Number(offset)), offset: Number(offset), total: READINGS.length }),
  "/by-cursor": ({ cursor = "c0" }) => {
    const start = Number(cursor.slice(1));
    return { data: from(start), meta: { next_cursor: after(start) ? `c${after(start)}` : null } };
  },
  "/by-keyset": ({ starting_after: id = 0 }) => ({ data: from(Number(id)), has_more: Boolean(after(Number(id))) }),
  "/by-url": ({ at = 0 }) => ({
    data: from(Number(at)),
    links: { next: after(Number(at)) && `?at=${after(Number(at))}` },
  }),
  "/by-link": ({ at = 0 }, _, reply) => {
    if (after(Number(at))) reply.setHeader("link", `<?at=${after(Number(at))}>; rel="next"`);
    return from(Number(at));
  },
  "/search": (_, { body }) => ({ hits: from(JSON.parse(body).paging.from) }),
  "/meter": ({ code }) => ({ code, site: code.endsWith("0") ? "North Depot" : "Harbour" }),
  "/with-password": (_, { authorization }) =>
    guarded(authorization === `Basic ${Buffer.from(`demo:${SECRET}`).toString("base64")}`),
  "/with-token": (_, { authorization }) => guarded(authorization === `Bearer ${SECRET}`),
  "/with-key": ({ api_key }, headers) => guarded((api_key ?? headers["x-api-key"]) === SECRET),
  "/login": (_, { body }) => (JSON.parse(body).password === SECRET ? { session: { token: SECRET } } : undefined),
  "/oauth/token": (_, { body }) => {
    const form = new URLSearchParams(body);
    return (form.get("refresh_token") ?? form.get("client_secret")) === SECRET
      ? { access_token: SECRET, expires_in: 3600 }
      : undefined;
  },
};

const server = createServer(async (request, reply) => {
  const { pathname, searchParams } = new URL(request.url, "http://demo");
  const send = (status, value) =>
    reply.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
  if (!Object.hasOwn(ROUTES, pathname)) return send(404, { message: `Try one of ${Object.keys(ROUTES).join(", ")}` });
  try {
    const value = ROUTES[pathname](
      Object.fromEntries(searchParams),
      { ...request.headers, body: await text(request) },
      reply,
    );
    send(value ? 200 : 401, value ?? { message: "Set HARVESTER_SECRET_DEMO as docs/api.md shows" });
  } catch (error) {
    send(400, { message: error.message });
  }
});
server.listen(Number(process.argv[2] ?? 8750), "127.0.0.1", () => {
  process.stdout.write(`The demo API is at http://127.0.0.1:${server.address().port}\n`);
});
