// A workbook of up to a million rows, beside openpyxl in read-only mode and python-calamine.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pythonWith } from "../scripts/services/install.js";
import { assertAgree, sampleOf } from "./agreement.js";
import { HARVESTER, measure, printHeader, printRow, type Usage } from "./measure.js";
import { OPTIONS } from "./options.js";
import { generate, WORKLOADS } from "./workloads.js";

const PACKAGES = ["openpyxl==3.1.5", "python-calamine==0.12.0", "xlsxwriter==3.3.8", "orjson==3.13.0"];
const MAX_ROWS = 1_000_000;

const rows = Math.min(MAX_ROWS, Math.max(...OPTIONS.sizes));
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const inputs = resolve(OPTIONS.inputs ?? join(root, "inputs"));
const workbook = join(inputs, `excel-${rows}-${OPTIONS.seed}.xlsx`);
const store = join(root, "store");
const peerOutput = join(root, "peer.jsonl");
const script = [pythonWith(PACKAGES), "bench/excel_peers.py"];

async function makeWorkbook(): Promise<void> {
  const csv = join(root, "rows.csv");
  const unfinished = join(inputs, `unfinished-${process.pid}`);
  mkdirSync(inputs, { recursive: true });
  generate(WORKLOADS.narrow, csv, rows, OPTIONS.seed);
  await measure([...script, "make", csv, unfinished]);
  renameSync(unfinished, workbook);
}

function harvest(): Promise<Usage> {
  const config = join(root, "config.json");
  writeFileSync(config, JSON.stringify({ id: "bench", source: { type: "very-large-file", format: "excel" } }));
  rmSync(store, { recursive: true, force: true });
  mkdirSync(join(store, "upload/bench"), { recursive: true });
  symlinkSync(workbook, join(store, "upload/bench/input.xlsx"));
  return measure([...HARVESTER, "run", config], { HARVESTER_STORE: store });
}

try {
  if (!existsSync(workbook)) await makeWorkbook();
  const peers = ["openpyxl", "calamine"].filter((peer) => OPTIONS.peers?.includes(peer) ?? true);
  const quickest = new Map<string, Usage>();
  const keep = (tool: string, usage: Usage): void => {
    if (usage.wall < (quickest.get(tool)?.wall ?? Infinity)) quickest.set(tool, usage);
  };
  for (let round = 0; round < OPTIONS.repeats; round++) {
    keep("Harvester", await harvest());
    const folder = join(store, "harvest/bench");
    const records = await sampleOf(readdirSync(folder).map((name) => join(folder, name)));
    for (const peer of peers) {
      keep(peer, await measure([...script, peer, workbook, peerOutput]));
      assertAgree(records, await sampleOf([peerOutput]), peer);
      rmSync(peerOutput);
    }
  }

  const figure = OPTIONS.cpu ? "cpu" : "wall";
  const title = `A workbook of ${rows.toLocaleString("en")} rows, ${(statSync(workbook).size / 1e6).toPrecision(3)} MB`;
  printHeader([title, "Wall", "CPU", "Peak memory", "Time, against Harvester's"]);
  for (const [tool, usage] of quickest) {
    const ratio = usage[figure] / quickest.get("Harvester")![figure];
    const { wall, cpu, peakMb } = usage;
    printRow([tool, `${wall.toFixed(2)} s`, `${cpu.toFixed(2)} s`, `${peakMb.toFixed(0)} MB`, `${ratio.toFixed(2)}×`]);
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
