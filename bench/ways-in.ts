// One pipeline with steps, through each way in. Each time runs from the request to the receipt.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { kafkaProgram, kcat } from "../scripts/services/kafka.js";
import { Services } from "../scripts/services/services.js";
import type * as Library from "../src/index.js";
import { openStore } from "../src/storage/stores/open-store.js";
import { HARVESTER, measure, printHeader, printRow, startServer } from "./measure.js";
import { OPTIONS } from "./options.js";
import { ORDER_STEPS, ORDERS } from "./orders.js";
import { generate } from "./workloads.js";

/** Prepares a new pipeline with this id, and returns the part that is timed. */
type Way = (id: string) => Promise<() => Promise<Library.Receipt>>;

const FILE = { type: "file", format: "json" } as const;
const OUTPUT = { format: "jsonl" } as const;

const library = (await import(resolve("dist/index.js"))) as typeof Library;
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const input = join(root, "orders.jsonl");
const services = new Services(join(root, "servers"));
let server: ChildProcess | undefined;
let url = "";
let topic = "";

async function upload(id: string, env: NodeJS.ProcessEnv): Promise<void> {
  const store = await openStore(library.readSettings(env).store);
  await store.prepare();
  await store.put(`upload/${id}/orders.jsonl`, createReadStream(input));
  store.close();
}

function command(config: object, env: NodeJS.ProcessEnv): () => Promise<Library.Receipt> {
  const path = join(root, "config.json");
  writeFileSync(path, JSON.stringify({ ...config, ...ORDER_STEPS, output: OUTPUT }));
  return async () => JSON.parse((await measure([...HARVESTER, "run", path, "--json"], env)).stdout) as Library.Receipt;
}

async function call<T>(method: string, path: string, body?: object): Promise<T> {
  const reply = await fetch(`${url}/v1/${path}`, {
    method,
    headers: { authorization: "Bearer bench" },
    body: JSON.stringify(body),
  });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()) as T;
}

const WAYS: Record<string, Way> = {
  async "Command line, in a folder"(id) {
    const env = { HARVESTER_STORE: join(root, "store") };
    await upload(id, env);
    return command({ id, source: FILE }, env);
  },
  async "Command line, in MinIO"(id) {
    await upload(id, services.settings());
    return command({ id, source: FILE }, services.settings());
  },
  async "Library, in MinIO"(id) {
    await upload(id, services.settings());
    const config = { id, source: FILE, ...ORDER_STEPS, output: OUTPUT };
    return () => library.runPipeline(config, { settings: library.readSettings(services.settings()) });
  },
  async "REST job, in MinIO"(id) {
    await call("PUT", `pipelines/${id}`, { source: FILE, ...ORDER_STEPS, output: OUTPUT });
    await upload(id, services.settings());
    return async () => {
      const { run_id } = await call<{ run_id: string }>("POST", `pipelines/${id}/runs`, {});
      // Each look costs the server and the store some work, so a long run is looked at less often.
      for (let pauseMs = 10; ; pauseMs *= 1.1) {
        const receipt = await call<Library.Receipt>("GET", `runs/${run_id}`);
        if (!/^(queued|running)$/.test(receipt.state)) return receipt;
        await setTimeout(Math.min(pauseMs, 100));
      }
    };
  },
  "A topic into MinIO, by the command line": (id) =>
    Promise.resolve(command({ id, source: { type: "kafka", topic, until: "caught-up" } }, services.settings())),
};

async function fillTopic(): Promise<void> {
  const broker = services.settings().HARVESTER_KAFKA_BROKERS!;
  const create = ["--bootstrap-server", broker, "--create", "--topic", topic, "--partitions", "6"];
  await measure([...kafkaProgram("org.apache.kafka.tools.TopicCommand"), ...create]);
  await once(spawn(kcat(), ["-P", "-b", broker, "-t", topic, "-l", input], { stdio: "inherit" }), "close");
}

try {
  await Promise.all([services.up("minio"), services.up("kafka")]);
  ({ server, url } = await startServer(services.settings()));
  const sizes = OPTIONS.sizes.map((size) => Math.min(size, 1e6));
  const times = new Map<string, string[]>(Object.keys(WAYS).map((name) => [name, []]));
  let pipelines = 0;
  for (const size of sizes) {
    generate(ORDERS, input, size, OPTIONS.seed);
    topic = `orders-${size}`;
    await fillTopic();
    let written: number | undefined;
    for (const [name, prepare] of Object.entries(WAYS)) {
      let quickest = Infinity;
      for (let round = 0; round < OPTIONS.repeats; round++) {
        const run = await prepare(`orders-${++pipelines}`);
        const started = performance.now();
        const { counts } = await run();
        quickest = Math.min(quickest, performance.now() - started);
        written ??= counts.written;
        assert.deepEqual([counts.read, counts.written, counts.rejected], [size, written, 0], name);
      }
      times.get(name)!.push(`${(quickest / 1000).toFixed(2)} s`);
    }
  }
  printHeader(["Orders, with `filter`, `transform` and `contract`", ...sizes.map((size) => size.toLocaleString("en"))]);
  for (const [name, cells] of times) printRow([name, ...cells]);
} finally {
  if (server?.kill()) await once(server, "close");
  await Promise.all([services.down("minio"), services.down("kafka")]);
  rmSync(root, { recursive: true, force: true });
}
