// One route for each style of pagination and auth. All give the same 45 readings.
import { Buffer } from "node:buffer";
import { URLSearchParams } from "node:url";
import { SECRET } from "./reply.js";

const PAGE = 20;
export const READINGS = Array.from({ length: 45 }, (_, i) => ({
  id: i + 1,
  meter: `0042${i % 3}`,
  kwh: (100 + ((i * 37) % 400)) / 100,
  updated_at: new Date(Date.UTC(2026, 5, 13, i)).toISOString(),
}));

const from = (start) => READINGS.slice(start, start + PAGE);
const after = (start) => (start + PAGE < READINGS.length ? start + PAGE : undefined);
const guarded = (isAllowed) => (isAllowed ? { data: READINGS } : undefined);

export const BASICS = {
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
