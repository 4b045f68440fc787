import { readFileSync } from "node:fs";
import { zipSync } from "fflate";
import { MongoClient } from "mongodb";
import { PDFDocument } from "pdf-lib";
import { onTestFinished } from "vitest";
import { search } from "../../src/documents/search/search.js";
import { SearchIndex } from "../../src/documents/search/search-index.js";
import { readSettings } from "../../src/index.js";
import { harvester } from "./cli.js";
import { newWorld, serverSettings } from "./world.js";

export const DOCUMENT_SERVERS = ["tika", "mongo", "search"];

export const sample = (name) => readFileSync(`test/documents/samples/${name}`);

export const zipOf = (members) =>
  Buffer.from(
    zipSync(Object.fromEntries(Object.entries(members).map(([name, content]) => [name, Buffer.from(content)]))),
  );

export async function pdfOf(pages, { author, created } = {}) {
  const pdf = await PDFDocument.create({ updateMetadata: false });
  if (author) pdf.setAuthor(author);
  if (created) pdf.setCreationDate(new Date(created));
  for (const text of pages) pdf.addPage().drawText(text, { x: 40, y: 700, size: 10 });
  return Buffer.from(await pdf.save());
}

export function mailOf(body, attachments = {}, subject = "June") {
  const encoded = (content) => Buffer.from(content).toString("base64");
  const part = (headers, content) =>
    `--b\n${headers}\nContent-Transfer-Encoding: base64\n\n${encoded(content).replace(/.{76}/g, "$&\n")}\n`;
  const parts = Object.entries(attachments).map(([name, content]) =>
    part(`Content-Type: application/octet-stream\nContent-Disposition: attachment; filename="${name}"`, content),
  );
  const head = `From: Grid Office <office@example.com>\nTo: depot@example.com\nSubject: =?UTF-8?B?${encoded(subject)}?=\nDate: Sat, 13 Jun 2026 08:00:00 +0000\nMessage-ID: <1@example.com>\nMIME-Version: 1.0`;
  const text = part("Content-Type: text/plain; charset=utf-8", body);
  return `${head}\nContent-Type: multipart/mixed; boundary=b\n\n${text}${parts.join("")}--b--\n`.replaceAll(
    "\n",
    "\r\n",
  );
}

/** A store, a database and an index of its own, with a document pipeline on them. */
export async function documentWorld({ kind, env = {}, servers = serverSettings } = {}) {
  const world = await newWorld(kind);
  const mongoUrl = servers.HARVESTER_MONGO_URL.replace(/harvester$/, world.id);
  const { HARVESTER_TIKA_URL, HARVESTER_ELASTICSEARCH_URL } = servers;
  const own = {
    HARVESTER_TIKA_URL,
    HARVESTER_ELASTICSEARCH_URL,
    HARVESTER_MONGO_URL: mongoUrl,
    HARVESTER_ELASTICSEARCH_INDEX: world.id,
  };
  Object.assign(world.env, own, env);
  Object.assign(world.settings, readSettings(world.env));
  const [mongo, index] = [new MongoClient(mongoUrl), new SearchIndex(readSettings(own).documents.search)];
  onTestFinished(() => Promise.all([mongo.close(), index.close()]));
  // Each index keeps its analyzers in the server's memory.
  const indices = `${HARVESTER_ELASTICSEARCH_URL}/${world.id}-*`;
  onTestFinished(() => fetch(indices, { method: "DELETE" }).catch(() => undefined));
  const changes = (documents = {}) => ({ source: { format: "other" }, documents });
  const records = () => mongo.db().collection("processed_files").find().sort({ file_name: 1 }).toArray();
  return {
    ...world,
    index,
    records,
    db: mongo.db(),
    config: (documents) => world.config(changes(documents)),
    configFile: (documents) => world.configFile(changes(documents)),
    run: (documents, options) => world.run(changes(documents), options),
    runWith: (more, documents) => world.run(changes(documents), { settings: readSettings({ ...world.env, ...more }) }),
    cli: (...args) => harvester(args, world.env),
    async add(files) {
      for (const [name, content] of Object.entries(files)) await world.upload(name, content);
    },
    byName: async () => Object.fromEntries((await records()).map((record) => [record.file_name, record])),
    states: async () => await mongo.db().collection("file_states").find().sort({ time: 1, _id: 1 }).toArray(),
    search: (query, options) => search(index, query, options),
    found: async (query, options) =>
      (await search(index, query, { limit: 1000, ...options })).hits.map(({ file_name }) => file_name).sort(),
  };
}
