// Drains a topic beside kafkajs and kcat: npm run bench:kafka
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { kafkaProgram, kcat } from "../scripts/services/kafka.js";
import { Services } from "../scripts/services/services.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { HARVESTER, measure, printHeader, printMachine, printRow, quickest, type Usage } from "./measure.js";

// A little more than the default buffer holds.
const MESSAGES = 2_200_000;
const MESSAGE_BYTES = 500;
const TOPIC = "bench";
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const output = join(root, "output");
const configFile = join(root, "config.json");
const services = new Services(join(root, "servers"));

function message(id: number): string {
  const meter = String(id % 5000).padStart(5, "0");
  const samples = Array.from({ length: 12 }, (_, i) => ({ t: 5 * i, kwh: ((id * 31 + i * 17) % 9973) / 100 }));
  const start = JSON.stringify({
    id,
    meter,
    site: "North Depot",
    at: new Date(1.78e12 + 1000 * id),
    estimated: id % 11 === 0,
    samples,
  });
  return `${meter}|${`${start.slice(0, -1)},"note":"`.padEnd(MESSAGE_BYTES - 2, "no remarks ")}"}\n`;
}

async function fill(broker: string): Promise<void> {
  const create = ["--bootstrap-server", broker, "--create", "--topic", TOPIC, "--partitions", "6"];
  await measure([...kafkaProgram("org.apache.kafka.tools.TopicCommand"), ...create]);
  const producer = spawn(kcat(), ["-P", "-b", broker, "-t", TOPIC, "-K|"], { stdio: ["pipe", "inherit", "inherit"] });
  function* chunks(): Generator<string> {
    for (let first = 0; first < MESSAGES; first += 1000)
      yield Array.from({ length: 1000 }, (_, i) => message(first + i)).join("");
  }
  await Promise.all([pipeline(chunks(), producer.stdin), once(producer, "close")]);
}

async function harvester(env: NodeJS.ProcessEnv): Promise<Usage> {
  writeFileSync(
    configFile,
    JSON.stringify({ id: "bench", source: { type: "kafka", topic: TOPIC, until: "caught-up" } }),
  );
  const usage = await measure([...HARVESTER, "run", configFile, "--json"], env);
  const { counts, files } = JSON.parse(usage.stdout) as Receipt;
  assert.deepEqual([counts.written, files.length], [MESSAGES, 2]);
  return usage;
}

try {
  printMachine();
  await services.up("kafka");
  const broker = services.settings().HARVESTER_KAFKA_BROKERS!;
  await fill(broker);
  const bare = await quickest(output, () =>
    measure([process.execPath, "bench/bare-consumer.js", broker, TOPIC, String(MESSAGES)]),
  );
  const row = (name: string, { wall, cpu, peakMb }: Usage): void => {
    const rate = (1000 * Math.round(MESSAGES / wall / 1000)).toLocaleString("en-US");
    printRow([
      name,
      `${wall.toFixed(1)} s`,
      rate,
      `${cpu.toFixed(1)} s`,
      `${peakMb.toFixed(0)} MB`,
      `${((100 * bare.wall) / wall).toFixed(0)}%`,
    ]);
  };
  printHeader(["2.2 million messages", "Wall", "Messages a second", "CPU", "Peak memory", "Speed against kafkajs"]);
  row("kafkajs, discarding them", bare);
  const toFile = ["sh", "-c", 'exec "$0" -C -q -e -b "$1" -t "$2" > "$3"', kcat(), broker, TOPIC, output];
  row("kcat, to a file", await quickest(output, () => measure(toFile)));
  assert.equal(statSync(output).size, MESSAGES * (MESSAGE_BYTES + 1));
  row(
    "Harvester, to a folder",
    await quickest(output, () => harvester({ HARVESTER_KAFKA_BROKERS: broker, HARVESTER_STORE: output })),
  );
  // Under emulation the figure would be the emulator's.
  if (process.arch === "x64") {
    await services.up("minio");
    row("Harvester, to MinIO on the same cores, one run", await harvester(services.settings()));
  }
} finally {
  await Promise.all([services.down("kafka"), services.down("minio")]);
  rmSync(root, { recursive: true, force: true });
}
