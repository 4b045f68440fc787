import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { parseArgs } from "node:util";
import { connect } from "amqplib";
import { Services } from "../scripts/services/services.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { median, printHeader, printMachine, printRow, startServer } from "./measure.js";
import { countStoreRequests } from "./store-requests.js";

const { values: options } = parseArgs({
  options: { commits: { type: "string", default: "100000" }, "jobs-only": { type: "boolean" } },
});
const JOBS = 300;
const CSV = `meter,kwh\n${Array.from({ length: 100 }, (_, i) => `m${i},${i}.5\n`).join("")}`;
const source = { type: "file", format: "csv" };
const headers = { authorization: "Bearer bench" };

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const services = new Services(root);
let server: ChildProcess | undefined;

async function serve(): Promise<string> {
  const started = await startServer(services.settings());
  server = started.server;
  return started.url;
}

async function stop(): Promise<void> {
  if (server?.kill()) await once(server, "close");
}

async function timeLargeUpload(): Promise<void> {
  const url = await serve();
  const start = performance.now();
  const chunk = Buffer.alloc(1e6, "m1,1.5\n");
  const upload = request(`${url}/v1/pipelines/burst-0/uploads/large.csv`, { method: "PUT", headers });
  const [[reply]] = (await Promise.all([
    once(upload, "response"),
    pipeline(Readable.from(Array<Buffer>(2000).fill(chunk)), upload),
  ])) as [[Readable & { statusCode: number }], void];
  if (reply.resume().statusCode !== 201) throw new Error(`the upload got ${reply.statusCode}`);
  const peakMb = (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server!.pid}/status`, "utf8"))![1]) * 1024) / 1e6;
  console.log(
    `A 2 GB upload into MinIO: ${((performance.now() - start) / 1000).toFixed(1)} s, ${peakMb.toFixed(0)} MB at the peak`,
  );
}

try {
  printMachine();
  await Promise.all([services.up("minio"), services.up("rabbitmq")]);
  const url = await serve();
  async function call(method: string, path: string, body: string): Promise<void> {
    const reply = await fetch(`${url}/v1/pipelines/${path}`, { method, headers, body });
    if (!reply.ok) throw new Error(await reply.text());
    await reply.arrayBuffer();
  }
  const connection = await connect(services.settings().HARVESTER_RABBITMQ_URL!, { noDelay: true });
  const channel = await connection.createChannel();
  const waiting = new Map<string | undefined, (receipt: Receipt) => void>();
  await channel.consume(
    "harvester.feedback",
    (message) => {
      const { type, data } = JSON.parse(String(message!.content)) as { type: string; data: Receipt };
      if (type === "run.finished") waiting.get(data.correlation_id)?.(data);
    },
    { noAck: true },
  );

  async function prepared(prefix: string): Promise<string[]> {
    const ids = Array.from({ length: JOBS }, (_, i) => `${prefix}-${i}`);
    for (const id of ids)
      await call("PUT", id, JSON.stringify({ source })).then(() => call("PUT", `${id}/uploads/a.csv`, CSV));
    return ids;
  }
  const publish = (id: string): unknown =>
    channel.sendToQueue("harvester.jobs", Buffer.from(JSON.stringify({ id, source, correlation_id: id })), {
      persistent: true,
    });
  const post = (id: string): unknown => call("POST", `${id}/runs`, JSON.stringify({ correlation_id: id }));
  async function timed(id: string, submit: (id: string) => unknown): Promise<number> {
    const start = performance.now();
    const [{ counts }] = await Promise.all([new Promise<Receipt>((resolve) => waiting.set(id, resolve)), submit(id)]);
    if (counts.written !== 100) throw new Error(`${id} wrote ${counts.written} records`);
    return performance.now() - start;
  }

  printHeader(["Submitted over", "Median", "p95", "Slowest"]);
  for (const [name, submit] of [
    ["RabbitMQ", publish],
    ["REST", post],
  ] as const) {
    const times: number[] = [];
    for (const id of await prepared(name)) times.push(await timed(id, submit));
    times.sort((a, b) => a - b);
    printRow([
      name,
      ...[median(times), times[Math.ceil(0.95 * JOBS) - 1]!, times.at(-1)!].map((ms) => `${ms.toFixed(0)} ms`),
    ]);
  }
  const slowest = Math.max(...(await Promise.all((await prepared("burst")).map((id) => timed(id, publish)))));
  console.log(`\n${JOBS} jobs published at once: ${((1000 * JOBS) / slowest).toFixed(1)} a second`);
  await stop();

  if (!options["jobs-only"]) {
    console.log();
    const finished = (id: string): Promise<Receipt> => new Promise((resolve) => waiting.set(id, resolve));
    await countStoreRequests(services.settings(), Number(options.commits), finished);
    await timeLargeUpload();
  }
  await connection.close();
} finally {
  await stop();
  await Promise.all([services.down("minio"), services.down("rabbitmq")]);
  rmSync(root, { recursive: true, force: true });
}
