// How well the hits answer a judged collection's queries, beside a plain index on the same server.
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { openElasticsearch } from "../src/clients/elasticsearch.js";
import { search } from "../src/documents/search/search.js";
import { SearchIndex } from "../src/documents/search/search-index.js";
import { readSettings, type SearchSettings } from "../src/schema/settings/settings.js";
import { type Collection, readCollection } from "./collection.js";
import { HARVESTER, measure, printHeader, printRow } from "./measure.js";

/** Gives the ids of a query's first 100 hits. */
type Engine = (query: string) => Promise<string[]>;

const DEPTH = 100;
const TOP = 10;

export async function relevance(folder: string, root: string, env: Record<string, string>): Promise<void> {
  const collection = readCollection(folder);
  const settings = readSettings(env).documents.search!;
  const ids = [...collection.documents.keys()];
  await ingest(collection, root, env);
  const index = new SearchIndex(settings);
  const harvester: Engine = async (query) => {
    const { hits } = await search(index, query, { limit: DEPTH, snippets: false });
    return hits.map(({ file_name }) => ids[parseInt(file_name.slice(1), 10)]!);
  };
  const { documents, queries } = collection;
  printHeader([
    `${basename(folder)}: ${documents.size} documents, ${queries.length} queries`,
    "nDCG@10",
    "Recall@100",
    "Queries with no hit",
  ]);
  await score("Harvester", harvester, collection);
  await withPlainIndex(collection, settings, (plain) => score("Plain index, `english` analyzer", plain, collection));
  await index.close();
}

/** Each document is an uploaded text file, which goes through Tika like any other. Its name is no word. */
async function ingest({ documents }: Collection, root: string, env: Record<string, string>): Promise<void> {
  const uploads = join(root, "store", "upload", "judged");
  const config = join(root, "judged.json");
  mkdirSync(uploads, { recursive: true });
  for (const [place, text] of [...documents.values()].entries())
    if (text.trim() !== "") writeFileSync(join(uploads, `d${place}.txt`), `\ufeff${text}`);
  writeFileSync(config, JSON.stringify({ id: "judged", source: { type: "file", format: "other" }, documents: {} }));
  await measure([...HARVESTER, "run", config], { ...env, HARVESTER_STORE: join(root, "store") });
}

async function withPlainIndex(
  { documents }: Collection,
  settings: SearchSettings,
  use: (engine: Engine) => Promise<void>,
): Promise<void> {
  const client = openElasticsearch(settings, new AbortController().signal);
  const index = `${settings.index}-plain`;
  await client.indices.create({ index, mappings: { properties: { text: { type: "text", analyzer: "english" } } } });
  const lines = [...documents].map(([_id, text]) => [{ index: { _index: index, _id } }, { text }]);
  for (let first = 0; first < lines.length; first += 1000)
    await client.bulk({ operations: lines.slice(first, first + 1000).flat(), refresh: true });
  await use(async (text) => {
    const { hits } = await client.search({ index, query: { match: { text } }, size: DEPTH, _source: false });
    return hits.hits.map(({ _id }) => _id!);
  });
  await client.close();
}

async function score(name: string, engine: Engine, { queries }: Collection): Promise<void> {
  const discounted = (gains: number[]): number =>
    gains.slice(0, TOP).reduce((sum, gain, rank) => sum + gain / Math.log2(rank + 2), 0);
  let ndcg = 0;
  let recall = 0;
  let empty = 0;
  for (const { text, gains } of queries) {
    const found = (await engine(text)).map((id) => gains.get(id) ?? 0);
    ndcg += discounted(found) / discounted([...gains.values()].sort((a, b) => b - a));
    recall += found.filter((gain) => gain > 0).length / gains.size;
    if (found.length === 0) empty++;
  }
  printRow([name, (ndcg / queries.length).toFixed(3), (recall / queries.length).toFixed(3), empty]);
}
