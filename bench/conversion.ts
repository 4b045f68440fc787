// Whole runs beside other tools: npm run bench -- [--mb 1000] [--no-pandas] [workload | scale | minio ...]
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  createReadStream,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { pythonWith } from "../scripts/services/install.js";
import { Services } from "../scripts/services/services.js";
import { readSettings } from "../src/schema/settings/settings.js";
import { openStore } from "../src/storage/stores/open-store.js";
import { assertAgree, sampleOf } from "./agreement.js";
import { HARVESTER, measure, printHeader, printMachine, printRow, type Usage } from "./measure.js";
import { generate, WORKLOADS } from "./workloads.js";

type Name = keyof typeof WORKLOADS | "parquet";

const PEER_PACKAGES = ["duckdb==2.0.1", "polars==2.2.0", "pandas==3.1.2", "pyarrow==27.0.0"];
const SOURCES: Partial<Record<Name, object>> = {
  parquet: { format: "parquet" },
  jsonl: { format: "json" },
  xml: { format: "xml", records_path: "readings.reading" },
};
const REPEATS = 3;

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { mb: { type: "string", default: "1000" }, "no-pandas": { type: "boolean" } },
});
const chosen = (name: string): boolean => positionals.length === 0 || positionals.includes(name);
const size = Number(flags.mb) * 1e6;
const threads = String(readSettings(process.env).threads);
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const [store, config, peerOutput] = ["store", "config.json", "peer.jsonl"].map((name) => join(root, name)) as [
  string,
  string,
  string,
];
const python = pythonWith(PEER_PACKAGES);

function peer(tool: string, name: string, input: string, output: string): Promise<Usage> {
  return measure([python, "bench/peers.py", tool, name, input, output, threads]);
}

async function makeInput(name: Name, bytes: number): Promise<{ path: string; rows: number }> {
  const path = join(root, `input.${name}`);
  const rows = generate(
    WORKLOADS[name === "parquet" ? "narrow" : name],
    name === "parquet" ? `${path}.csv` : path,
    bytes,
  );
  if (name === "parquet") await peer("make-parquet", name, `${path}.csv`, path);
  rmSync(`${path}.csv`, { force: true });
  writeFileSync(
    config,
    JSON.stringify({ id: "bench", source: { type: "very-large-file", format: "csv", ...SOURCES[name] } }),
  );
  execFileSync("sync");
  return { path, rows };
}

function harvest(input: string): Promise<Usage> {
  rmSync(store, { recursive: true, force: true });
  mkdirSync(join(store, "upload/bench"), { recursive: true });
  symlinkSync(input, join(store, "upload/bench/input"));
  return measure([...HARVESTER, "run", config], { HARVESTER_STORE: store, HARVESTER_THREADS: threads });
}

const harvested = (): string[] =>
  readdirSync(join(store, "harvest/bench")).map((name) => join(store, "harvest/bench", name));
const shown = ({ wall, cpu, peakMb }: Usage): string[] => [
  `${wall.toFixed(1)} s`,
  `${cpu.toFixed(1)} s`,
  `${peakMb.toFixed(0)} MB`,
];

/** The quickest, since all noise on a shared machine slows a run down. */
async function best(repeats: number, run: () => Promise<Usage>): Promise<Usage> {
  const usages: Usage[] = [];
  while (usages.length < repeats) usages.push(await run());
  return usages.sort((a, b) => a.wall - b.wall)[0]!;
}

async function compare(name: Name): Promise<void> {
  const { path, rows } = await makeInput(name, name === "xml" ? size / 5 : size);
  const megabytes = statSync(path).size / 1e6;
  const ours = await best(REPEATS, () => harvest(path));
  const records = await sampleOf(harvested());
  assert.equal(records.count, rows);
  printRow([
    `${name}, ${megabytes.toFixed(0)} MB`,
    "Harvester",
    ...shown(ours),
    `${(megabytes / ours.cpu).toFixed(0)} MB per CPU second`,
  ]);
  for (const tool of name === "xml" ? [] : ["DuckDB", "Polars", ...(flags["no-pandas"] ? [] : ["pandas"])]) {
    const theirs = await best(tool === "pandas" ? 1 : REPEATS, () => {
      rmSync(peerOutput, { force: true });
      return peer(tool, name, path, peerOutput);
    });
    assertAgree(records, await sampleOf([peerOutput]), tool);
    rmSync(peerOutput);
    const ratios = (["wall", "cpu", "peakMb"] as const).map(
      (figure) => `${(theirs[figure] / ours[figure]).toFixed(2)}×`,
    );
    printRow(["", tool, ...shown(theirs), ratios.join(", ")]);
  }
  rmSync(path);
}

async function scale(): Promise<void> {
  printHeader(["narrow", "Wall", "CPU", "Peak memory"]);
  for (const bytes of [size / 2, size * 5]) {
    const { path } = await makeInput("narrow", bytes);
    printRow([`${bytes / 1e6} MB`, ...shown(await best(2, () => harvest(path)))]);
  }
}

async function throughMinio(): Promise<void> {
  const services = new Services(join(root, "servers"));
  await services.up("minio");
  const env = { ...services.settings(), HARVESTER_THREADS: threads };
  const minio = await openStore(readSettings(env).store);
  try {
    const { path } = await makeInput("narrow", size);
    await harvest(path);
    const inbox = minio.bucket("harvester-bench")!;
    await Promise.all([minio.prepare(), inbox.prepare()]);
    await inbox.put("input", createReadStream(path));
    printHeader(["narrow, through MinIO on the same cores", "Wall", "CPU", "Peak memory"]);
    printRow(["Harvester", ...shown(await measure([...HARVESTER, "run", config], env))]);
    const copy = [
      process.execPath,
      "--import",
      "tsx",
      "bench/plain-copy.ts",
      "harvester-bench",
      "input",
      ...harvested(),
    ];
    printRow(["A plain download of the input and upload of the output", ...shown(await measure(copy, env))]);
  } finally {
    minio.close();
    await services.down("minio");
  }
}

try {
  printMachine();
  printHeader(["Workload", "Tool", "Wall", "CPU", "Peak memory", "Against Harvester: wall, CPU, memory"]);
  for (const name of ["narrow", "wide", "quoted", "european", "parquet", "jsonl", "xml"] as const)
    if (chosen(name)) await compare(name);
  console.log();
  if (chosen("scale")) await scale();
  console.log();
  // Under emulation the figure would mean nothing.
  if (chosen("minio") && process.arch === "x64") await throughMinio();
} finally {
  rmSync(root, { recursive: true, force: true });
}
