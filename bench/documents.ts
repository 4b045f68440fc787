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
import { HARVESTER, measure, printHeader, printMachine, printRow } from "./measure.js";
import { words } from "./words.js";

const SERVERS = ["tika", "mongo", "search"];
const PAGES = 10;
const chosen = (name: string): boolean => process.argv.length === 2 || process.argv.includes(name);
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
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

async function extraction(workload: string, env: Record<string, string>): Promise<void> {
  const store = join(root, "store");
  const { concurrency } = readSettings(env).documents;
  async function direct(paths: string[]): Promise<number> {
    const start = performance.now();
    const send = async (path: string): Promise<void> => {
      const reply = await fetch(`${env.HARVESTER_TIKA_URL}/rmeta/xml`, {
        method: "PUT",
        body: readFileSync(path),
      });
      assert.match(await reply.text(), /<body>/);
    };
    await pMap(paths, send, { concurrency });
    return (performance.now() - start) / 1000;
  }
  const alone: number[] = [];
  const whole: number[] = [];
  // Each round has new files, since Harvester does not read the same content twice. The first warms the servers.
  for (const round of [0, 1, 2]) {
    const id = `${workload.replace(" ", "-")}-${round}`;
    const paths = await makeFiles(workload, join(store, "upload", id));
    writeFileSync(
      join(root, "config.json"),
      JSON.stringify({ id, source: { type: "file", format: "other" }, documents: {} }),
    );
    alone.push(await direct(paths));
    const { wall, stdout } = await measure([...HARVESTER, "run", join(root, "config.json"), "--json"], {
      ...env,
      HARVESTER_STORE: store,
    });
    assert.equal((JSON.parse(stdout) as Receipt).documents?.searchable, paths.length);
    whole.push(wall);
  }
  const [tika, harvester] = [alone, whole].map((walls) => Math.min(...walls.slice(1))) as [number, number];
  const { files } = WORKLOADS[workload]!;
  printRow([
    `${workload}, ${files} files`,
    ...[tika, harvester].map((wall) => (files / wall).toFixed(1)),
    `${((100 * tika) / harvester).toFixed(0)}%`,
  ]);
}

try {
  printMachine();
  for (const name of SERVERS) await services.up(name);
  printHeader(["Documents a second", "Tika alone", "Harvester", "Share"]);
  for (const workload of Object.keys(WORKLOADS).filter(chosen)) await extraction(workload, services.settings());
} finally {
  await Promise.all(SERVERS.map((name) => services.down(name)));
  rmSync(root, { recursive: true, force: true });
}
