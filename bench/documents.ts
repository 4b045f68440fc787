// Extraction beside Tika alone, and search on a large index: npm run bench:documents -- [extraction | search]
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { PDFDocument } from "pdf-lib";
import { Services } from "../scripts/services/services.js";
import type { DocumentRecord } from "../src/documents/catalog/record.js";
import { entryOf } from "../src/documents/search/index-entry.js";
import { search } from "../src/documents/search/search.js";
import { SearchIndex } from "../src/documents/search/search-index.js";
import { readSettings } from "../src/schema/settings/settings.js";
import type { Receipt } from "../src/schema/stored/receipt.js";
import { HARVESTER, measure, printHeader, printMachine, printRow } from "./measure.js";

const SERVERS = ["tika", "mongo", "search"];
const PAGES = 10;
const INDEXED = 100_000;
const QUERIES = 200;
const chosen = (name: string): boolean => process.argv.length === 2 || process.argv.includes(name);
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const services = new Services(join(root, "servers"));

let seed = 1;
const random = (): number => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
/** One of 50,000, with Zipf's frequencies. */
const word = (): string =>
  (46_656 + Math.floor(50_000 ** random()) * 31).toString(36).replace(/\d/g, (digit) => "aeioulnrst"[Number(digit)]!);
const words = (count: number): string => Array.from({ length: count }, word).join(" ");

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

async function searches(env: Record<string, string>): Promise<void> {
  const index = new SearchIndex(readSettings({ ...env, HARVESTER_ELASTICSEARCH_INDEX: "large" }).documents.search!);
  await index.ensure();
  const change = (number: number): { id: string; revision: number; json: string } => {
    const id = number.toString(16).padStart(24, "0");
    const name = `${number}.pdf`;
    const pages = [words(150), words(150), words(150)];
    const page_starts = [0, pages[0]!.length + 1, pages[0]!.length + pages[1]!.length + 2];
    const attrs = {
      name,
      mime_type: "application/pdf",
      extension: "pdf",
      modified_at: new Date(1.7e12 + 1e6 * number),
    };
    const record = { _id: id, pipeline: "large", file_name: name, attrs, document: { page_starts } } as DocumentRecord;
    return { id, revision: 1, json: JSON.stringify(entryOf(record, pages.join("\n"))) };
  };
  for (let first = 0; first < INDEXED; first += 1000)
    await index.write(Array.from({ length: 1000 }, (_, i) => change(first + i)));
  await index.refresh();
  assert.equal((await search(index, "")).total, INDEXED);
  const kinds: Record<string, () => string> = {
    "One word": word,
    "Two words": () => words(2),
    "A phrase": () => `"${words(2)}"`,
    "OR and an exclusion": () => `${word()} OR ${word()} -${word()}`,
    "A prefix": () => `${word().slice(0, 3)}*`,
  };
  async function times(query: () => string): Promise<number[]> {
    const taken: number[] = [];
    while (taken.length < QUERIES) {
      const start = performance.now();
      await search(index, query());
      taken.push(performance.now() - start);
    }
    return taken.sort((a, b) => a - b);
  }
  for (const query of Object.values(kinds)) await times(query);
  printHeader(["Search in 100,000 documents", "Median", "p95"]);
  for (const [name, query] of Object.entries(kinds)) {
    const taken = await times(query);
    printRow([name, ...[0.5, 0.95].map((share) => `${taken[Math.floor(share * QUERIES)]!.toFixed(0)} ms`)]);
  }
  await index.close();
}

try {
  printMachine();
  for (const name of SERVERS) await services.up(name);
  if (chosen("extraction")) {
    printHeader(["Documents a second", "Tika alone", "Harvester", "Share"]);
    for (const workload of Object.keys(WORKLOADS)) await extraction(workload, services.settings());
    console.log();
  }
  if (chosen("search")) await searches(services.settings());
} finally {
  await Promise.all(SERVERS.map((name) => services.down(name)));
  rmSync(root, { recursive: true, force: true });
}
