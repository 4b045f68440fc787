import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";

function reading(id: number): object {
  const meter = String(id % 5000).padStart(5, "0");
  const site = ["North Depot", "Harbour", "Mühlenweg"][id % 3];
  const updated_at = new Date(Date.UTC(2026, 0, 1) + 1000 * id).toISOString();
  return {
    id,
    meter,
    site,
    updated_at,
    kwh: (id % 9973) / 100,
    voltage: 220 + (id % 20),
    estimated: id % 11 === 0,
    note: null,
  };
}

export function readings(first: number, count: number): object[] {
  return Array.from({ length: count }, (_, i) => reading(first + i));
}

/** A JSON API on loopback. */
export async function startApi(
  answer: (query: URLSearchParams) => Buffer | string | Promise<Buffer | string>,
): Promise<{ server: Server; url: string }> {
  const server = createServer((request, reply) => {
    reply.setHeader("content-type", "application/json");
    const body = answer(new URL(request.url!, "http://bench").searchParams);
    void Promise.resolve(body).then((bytes) => reply.end(bytes));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
