import { once } from "node:events";
import { createServer as createHttpServer, request } from "node:http";
import { expect, onTestFinished } from "vitest";
import { TcpProxy } from "../../scripts/faults/proxy.js";
import { S3Client } from "../../src/clients/s3.js";
import { FolderStore } from "../../src/storage/stores/folder-store.js";
import { S3Store } from "../../src/storage/stores/s3-store.js";

const WRITES = /^(put|create|remove|removeMany|stage|promote|startUpload|copyPart|completeUpload|abortUpload)$/;

/** The real store, with `gate` awaited before and after each write. On S3 that is each request of a publish. */
export function gatedStore({ store }, gate) {
  const gated = (target) =>
    new Proxy(target, {
      get(_, name) {
        const member = target[name];
        if (typeof member !== "function") return member;
        if (!WRITES.test(name)) return member.bind(target);
        return async (...args) => {
          const key = args[0].staged ?? args[0];
          await gate(`before ${name} ${key}`);
          const result = await member.apply(target, args);
          await gate(`after ${name} ${key}`);
          return result;
        };
      },
    });
  if ("folder" in store) return gated(new FolderStore(store.folder));
  const client = new S3Client(store.server, store.bucket, store.prefix);
  onTestFinished(() => client.close());
  return new S3Store(gated(client));
}

/** Plays a case again and again, until it ends with no crash. The store that it is given dies one write later each time. */
export async function crashAtEveryWrite(play, stride = 1) {
  let crashes = 0;
  for (; ; crashes++) {
    const crashAt = crashes * stride;
    let writes = 0;
    await play(({ settings }) =>
      gatedStore(settings, (step) => {
        // A crash after a write leaves the store as one before the next does. Timers write the lease and the summary.
        if (step.startsWith("before") && !/lease|\.summaries/.test(step)) writes++;
        if (writes > crashAt) throw new Error("the process is dead");
      }),
    );
    if (writes <= crashAt) break;
  }
  expect(crashes).toBeGreaterThan(3);
}

async function listen(server, url) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => {
    cut();
    server.close();
  });
  return { url: Object.assign(new URL(url), { port: server.address().port }).href, cut };
}

/** Forwards TCP to a test server, unless it is set `down`. */
export async function tcpProxy(url, advertisesItself = false) {
  const proxy = await TcpProxy.open(Number(new URL(url).port), advertisesItself);
  onTestFinished(() => proxy.close());
  return Object.assign(proxy, { url: Object.assign(new URL(url), { port: proxy.port }).href });
}

/** Forwards HTTP to a test server. `choose` may name a fault for a request. */
export function httpProxy(url, choose) {
  const server = createHttpServer((incoming, outgoing) => {
    const fault = choose(incoming);
    if (fault === "hang") return incoming.resume();
    if (fault === "drop") return incoming.resume().on("end", () => outgoing.destroy());
    if (/^\d+$/.test(fault)) return incoming.resume().on("end", () => outgoing.writeHead(Number(fault)).end());
    const { method, headers } = incoming;
    const forwarded = request(new URL(incoming.url, url), { method, headers, agent: false }, (reply) => {
      if (fault === "lose-reply") return reply.resume().on("end", () => outgoing.destroy());
      outgoing.writeHead(reply.statusCode, reply.headers);
      if (fault !== "cut-body") return reply.pipe(outgoing);
      reply
        .once("data", (data) => outgoing.write(data.subarray(0, 1000), () => outgoing.destroy()))
        .on("error", () => {});
    });
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  });
  return listen(server, url);
}
