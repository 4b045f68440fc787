// How long each kind of query takes on a large index.
import assert from "node:assert/strict";
import type { DocumentRecord } from "../src/documents/catalog/record.js";
import { entryOf } from "../src/documents/search/index-entry.js";
import { search, type SearchOptions } from "../src/documents/search/search.js";
import { type IndexChange, SearchIndex } from "../src/documents/search/search-index.js";
import { digest } from "../src/lib/digest.js";
import { readSettings } from "../src/schema/settings/settings.js";
import { printHeader, printRow } from "./measure.js";
import { random, word, words } from "./words.js";

const INDEXED = 100_000;
const QUERIES = 200;
const ENGLISH = "the of and which with that this have from what is a";
/** Short words of a language, which stand between the invented ones and so give a document its language. */
const LANGUAGES = [
  ENGLISH,
  ENGLISH,
  ENGLISH,
  "der die und nicht mit sich auch wird für über",
  "les des une pour dans qui avec sont cette être",
].map((list) => list.split(" "));

const idOf = (number: number): string => digest(number);
const partNumber = (number: number): string => `AB-${number}-X`;
const anyDocument = (): number => Math.floor(random() * INDEXED);

const KINDS: Record<string, () => [query: string, options?: SearchOptions]> = {
  "One word": () => [word()],
  "Two words": () => [words(2)],
  "A phrase": () => [`"${words(2)}"`],
  "`OR` and `NOT`": () => [`${word()} OR ${word()} NOT ${word()}`],
  "A prefix": () => [`${word().slice(0, 3)}*`],
  "`title:` and a word": () => [`title:${words(2)}`],
  "A part number without its marks": () => [partNumber(anyDocument()).replaceAll("-", "")],
  "A typo, with its suggestion": () => [`${word()}0`.replace(/..$/, "qq")],
  "One word, by date": () => [word(), { sort: "date" }],
  "A question of 10 words": () => [`what is the ${words(3)} of a ${words(2)}?`],
  "A question of 40 words": () => [Array.from({ length: 10 }, () => `the ${words(2)} of`).join(" ")],
  "Similar documents": () => ["", { similar: idOf(anyDocument()) }],
};

function changeOf(number: number): IndexChange {
  const name = `${number}.pdf`;
  const short = LANGUAGES[number % LANGUAGES.length]!;
  const anyShort = (): string => short[Math.floor(random() * short.length)]!;
  const page = (): string =>
    Array.from({ length: 50 }, () => `${anyShort()} ${words(2)} ${anyShort()} ${word()}`).join(" ");
  const pages = [page(), page(), `${page()} ${partNumber(number)}`];
  const page_starts = [0, pages[0]!.length + 1, pages[0]!.length + pages[1]!.length + 2];
  const modified_at = new Date(1.5e12 + 3e6 * number);
  const record = {
    _id: idOf(number),
    pipeline: `large-${number % 10}`,
    file_name: name,
    attrs: { name, mime_type: "application/pdf", extension: "pdf", size: 30_000, modified_at },
    metadata: { title: words(5), raw: [] },
    tags: [`tag-${number % 50}`],
    warnings: [],
    document: { page_starts },
  } as unknown as DocumentRecord;
  return { id: record._id, revision: 1, json: JSON.stringify(entryOf(record, pages.join("\n"))) };
}

export async function searchSpeed(env: Record<string, string>): Promise<void> {
  const index = new SearchIndex(readSettings({ ...env, HARVESTER_ELASTICSEARCH_INDEX: "large" }).documents.search!);
  await index.ensure(async (name) => {
    for (let first = 0; first < INDEXED; first += 1000)
      await index.write(
        Array.from({ length: 1000 }, (_, i) => changeOf(first + i)),
        name,
      );
  });
  assert.equal((await search(index, "")).total, INDEXED);
  async function times(kind: string): Promise<number[]> {
    const taken: number[] = [];
    while (taken.length < QUERIES) {
      const [query, options] = KINDS[kind]!();
      const start = performance.now();
      await search(index, query, options);
      taken.push(performance.now() - start);
    }
    return taken.sort((a, b) => a - b);
  }
  for (const kind of Object.keys(KINDS)) await times(kind);
  printHeader(["Search in 100,000 documents", "Median", "p95"]);
  for (const kind of Object.keys(KINDS)) {
    const taken = await times(kind);
    printRow([kind, ...[0.5, 0.95].map((share) => `${taken[Math.floor(share * QUERIES)]!.toFixed(0)} ms`)]);
  }
  await index.close();
}
