// Reads a judged search collection from a folder, in the SMART layout (as CISI and Cranfield have) or in BEIR's.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export interface Collection {
  /** Texts by id. */
  documents: Map<string, string>;
  /** The queries that have a relevant document, with each one's gain by its id. */
  queries: { text: string; gains: Map<string, number> }[];
}

type Judgement = [query: string, document: string, gain: number];

export function readCollection(folder: string): Collection {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  function read(pattern: RegExp): string {
    const name = names.find((one) => pattern.test(one));
    if (name === undefined) throw new Error(`${folder} has no file whose name matches ${pattern}`);
    return readFileSync(join(folder, name), "utf8").replaceAll("\r", "");
  }
  if (names.some((name) => name.endsWith("corpus.jsonl"))) {
    const judgements = rowsOf(read(/test\.tsv$/)).slice(1);
    return judged(
      jsonTexts(read(/corpus\.jsonl$/)),
      jsonTexts(read(/queries\.jsonl$/)),
      judgements.map(([query, document, gain]) => [query!, document!, Number(gain)]),
    );
  }
  const judgements = smartJudgements(read(/rel(s\.text)?$/i));
  const queries = smartTexts(read(/(qry|query\.text)$/i), "TW");
  // Cranfield's judgements count the queries, whose own numbers have gaps.
  const byPlace = new Map([...queries.values()].map((text, place) => [String(place + 1), text]));
  const isByNumber = judgements.every(([query]) => queries.has(query));
  return judged(smartTexts(read(/\.all(\.\d+)?$/i), "TAW"), isByNumber ? queries : byPlace, judgements);
}

function judged(documents: Map<string, string>, texts: Map<string, string>, judgements: Judgement[]): Collection {
  const queries = new Map([...texts].map(([id, text]) => [id, { text, gains: new Map<string, number>() }]));
  for (const [query, document, gain] of judgements) if (gain > 0) queries.get(query)?.gains.set(document, gain);
  return { documents, queries: [...queries.values()].filter(({ gains }) => gains.size > 0) };
}

function rowsOf(text: string): string[][] {
  return text
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/));
}

function jsonTexts(lines: string): Map<string, string> {
  const records = lines
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as { _id: string; title?: string; text: string });
  return new Map(records.map(({ _id, title = "", text }) => [_id, `${title}\n${text}`.trim()]));
}

/** A record starts with `.I` and its number, and each of its sections with a line such as `.T`. */
function smartTexts(file: string, sections: string): Map<string, string> {
  const textOf = (record: string): string =>
    record
      .split(/^\.(?=[A-Z] *$)/m)
      .filter((section) => sections.includes(section[0]!))
      .map((section) => section.slice(1).trim())
      .join("\n");
  const records = file.split(/^\.I +/m).slice(1);
  return new Map(records.map((record) => [String(parseInt(record, 10)), textOf(record)]));
}

/** A row is a query and a relevant document, or in TREC's layout a query, 0, a document and its gain. */
function smartJudgements(file: string): Judgement[] {
  const rows = rowsOf(file).map((row) => row.map(Number));
  const isTrec = rows.every((row) => row[1] === 0);
  return rows.map(([query, second, third = 0, fourth = 1]) =>
    isTrec ? [String(query), String(third), fourth] : [String(query), String(second), third < 0 ? 0 : 1],
  );
}
