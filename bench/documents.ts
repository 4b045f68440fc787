// Extraction beside Tika alone: npm run bench:documents -- [mixed | "text PDFs"]
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { PDFDocument } from "pdf-lib";
import { Services } from "../scripts/services/services.js";
import { readSettings } from "../src/schema/settings/settings.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { cpuOfGroups, HARVESTER, measure, printHeader, printMachine, printRow, type Usage } from "./measure.js";
import { words } from "./words.js";

const SERVERS = ["tika", "mongo", "search"];
const PAGES = 10;
const ROUNDS = 3;
const chosen = (name: string): boolean => process.argv.length === 2 || process.argv.includes(name);
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const store = join(root, "store");
const services = new Services(join(root, "servers"));

async function textPdf(): Promise<Uint8Array> {
  const pdf = await PDFDocument.create();
  for (let page = 0; page < PAGES; page++)
    pdf
      .addPage()
      .drawText(Array.from({ length: 40 }, () => words(12)).join("\n"), { x: 40, y: 780, size: 10, lineHeight: 16 });
  return pdf.save();
}

/** Bytes after a file's end make it new content, and change nothing else. */
const sample = (name: string) => (): Buffer =>
  Buffer.concat([readFileSync(`test/documents/samples/${name}`), Buffer.from(`\n%${words(8)}\n`)]);
const html = (): string => `<html><body><p>${words(1000)}</p></body></html>`;
const mail = (): string =>
  `From: office@example.com\r\nTo: depot@example.com\r\nSubject: June\r\nMessage-ID: <1@example.com>\r\n\r\n${words(300)}\r\n`;

const WORKLOADS: Record<string, { files: number; kinds: (() => Promise<Uint8Array> | Buffer | string)[] }> = {
  mixed: {
    files: 400,
    kinds: [
      textPdf,
      html,
      mail,
      ...["letter.docx", "stock.xlsx", "slides.pptx", "scanned.pdf", "photo.png"].map(sample),
    ],
  },
  "text PDFs": { files: 600, kinds: [textPdf] },
};

async function makeFiles(workload: string, folder: string): Promise<string[]> {
  const { files, kinds } = WORKLOADS[workload]!;
  mkdirSync(folder, { recursive: true });
  const paths = Array.from({ length: files }, (_, i) => join(folder, String(i)));
  for (const [i, path] of paths.entries()) writeFileSync(path, await kinds[i % kinds.length]!());
  return paths;
}

/** Wall seconds, and the CPU seconds of the client and then of each server. */
interface Cost {
  wall: number;
  cpu: number[];
}

async function costOf(work: () => Promise<Pick<Usage, "wall" | "cpu">>): Promise<Cost> {
  const serversCpu = (): number[] => SERVERS.map((name) => cpuOfGroups(services.groupsOf(name)));
  const before = serversCpu();
  const { wall, cpu } = await work();
  return { wall, cpu: [cpu, ...serversCpu().map((seconds, i) => seconds - before[i]!)] };
}

async function sendToTika(paths: string[], env: Record<string, string>): Promise<Pick<Usage, "wall" | "cpu">> {
  const start = performance.now();
  const cpuBefore = process.cpuUsage();
  const send = async (path: string): Promise<void> => {
    const reply = await fetch(`${env.HARVESTER_TIKA_URL}/rmeta/xml`, { method: "PUT", body: readFileSync(path) });
    assert.match(await reply.text(), /<body>/);
  };
  await pMap(paths, send, { concurrency: readSettings(env).documents.concurrency });
  const { user, system } = process.cpuUsage(cpuBefore);
  return { wall: (performance.now() - start) / 1000, cpu: (user + system) / 1e6 };
}

async function harvest(id: string, files: number, env: Record<string, string>): Promise<Usage> {
  const config = join(root, "config.json");
  writeFileSync(config, JSON.stringify({ id, source: { type: "file", format: "other" }, documents: {} }));
  const usage = await measure([...HARVESTER, "run", config, "--json"], { ...env, HARVESTER_STORE: store });
  assert.equal((JSON.parse(usage.stdout) as Receipt).documents?.searchable, files);
  return usage;
}

async function extraction(workload: string, env: Record<string, string>): Promise<void> {
  const { files } = WORKLOADS[workload]!;
  const alone: Cost[] = [];
  const whole: Cost[] = [];
  // Each round has new files, since Harvester does not read the same content twice.
  for (let round = 0; round < ROUNDS; round++) {
    const id = `${workload.replace(" ", "-")}-${round}`;
    const paths = await makeFiles(workload, join(store, "upload", id));
    alone.push(await costOf(() => sendToTika(paths, env)));
    whole.push(await costOf(() => harvest(id, files, env)));
  }
  // The first round warms the servers.
  const quicker = (costs: Cost[]): Cost => costs.slice(-2).sort((a, b) => a.wall - b.wall)[0]!;
  for (const [name, { wall, cpu }] of Object.entries({ "Tika alone": quicker(alone), Harvester: quicker(whole) })) {
    const share = `${((100 * quicker(alone).wall) / wall).toFixed(0)}%`;
    const perFile = cpu.map((seconds) => ((1000 * seconds) / files).toFixed(1));
    printRow([`${workload}, ${files} files`, name, (files / wall).toFixed(1), share, ...perFile]);
  }
}

try {
  printMachine();
  for (const name of SERVERS) await services.up(name);
  const cpuColumns = ["Client", "Tika", "MongoDB", "OpenSearch"].map((name) => `${name}, CPU ms a file`);
  printHeader(["Files", "Through", "Files a second", "Share", ...cpuColumns]);
  for (const workload of Object.keys(WORKLOADS).filter(chosen)) await extraction(workload, services.settings());
} finally {
  await Promise.all(SERVERS.map((name) => services.down(name)));
  rmSync(root, { recursive: true, force: true });
}
