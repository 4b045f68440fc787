import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { workbookOf } from "../support/workbook.js";
import { zipOf } from "../support/zip.js";

export const configOf = (engine, format, { source, output, ...rest } = {}) => ({
  source: { type: "very-large-file", format, engine, ...source },
  output: { part_size: "10KB", ...output },
  ...rest,
});
export const lines = (count, row) => Array.from({ length: count }, (_, i) => row(i)).join("");

/** All that must not depend on the engine. */
export async function resultOf(world, { state, counts, notices, errors }) {
  expect(await world.store.list("staging/", true)).toEqual([]);
  expect((await verify(world.store, world.id)).problems).toEqual([]);
  const commits = (await world.log()).filter(({ type }) => type === "commit");
  const sources = commits.flatMap(({ changes }) => changes.map(({ source }) => source));
  return {
    state,
    counts,
    notices: notices.map(({ code, message }) => `${code} ${message}`),
    errors,
    lines: await world.lines(),
    rejects: await world.rejects(),
    inferred: commits.findLast(({ lessons }) => lessons)?.lessons.learned,
    sources: sources.map(({ name, content, table, assumptions }) => ({ name, content, table, assumptions })),
  };
}

/** Runs the files on both engines, expects the same of each, and returns that. `openWorld` gives a world and run options. */
export async function onBothEngines(openWorld, format, files, changes) {
  const results = [];
  for (const engine of ["local", "spark"]) {
    const { world, options } = await openWorld();
    for (const [name, content] of Object.entries(files)) await world.uploadLarge(name, content);
    results.push(await resultOf(world, await world.run(configOf(engine, format, changes), options)));
  }
  expect(results[1]).toEqual(results[0]);
  return results[1];
}

export const STEPS = {
  filter: "id % 7 != 0",
  transform: '{"id": id, "site": $uppercase(site), "kwh": kwh, "typo": kwhh}',
  fields: ["id", "site", "kwh", "missing"],
  contract: { properties: { id: { not: { multipleOf: 250 } } } },
};

const rowsOf = (count) => Array.from({ length: count }, (_, i) => ({ id: i + 1, site: `süd ${i % 9}`, kwh: i + 0.5 }));
export const csvOfRows = (count) =>
  `id,site,kwh\n${rowsOf(count)
    .map(({ id, site, kwh }) => (id % 900 === 0 ? "too,many,cells,here\n" : `${id},${site},${kwh}\n`))
    .join("")}`;
export const jsonLinesOfRows = (count) =>
  rowsOf(count)
    .map((row) => (row.id % 900 === 0 ? '{"id":\n' : `${JSON.stringify(row)}\n`))
    .join("");

function parquetOfRows(count) {
  const rows = rowsOf(count);
  const types = { id: "INT32", site: "STRING", kwh: "DOUBLE" };
  const columnData = Object.entries(types).map(([name, type]) => ({ name, type, data: rows.map((row) => row[name]) }));
  return Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 1000, codec: "UNCOMPRESSED" }));
}

const xmlRow = ({ id, site, kwh }) => `<r><id>${id}</id><site>${site}</site><kwh>${kwh}</kwh></r>`;
const XML_SOURCE = { records_path: "all.r", columns: { id: { type: "integer" } } };

/** For each format, its files and its read options. Those named `large` are cut into ranges. */
export const SAMPLES = {
  csv: [
    {
      "a-large.csv": csvOfRows(5000),
      "b.csv.gz": gzipSync(csvOfRows(1000)),
      "c.zip": zipOf({ "inner.zip": zipOf({ "deep.csv": csvOfRows(300) }), "wide.csv": utf16(csvOfRows(400)) }),
    },
  ],
  json: [{ "day=1/a-large.jsonl": jsonLinesOfRows(2500), "day=x/b.json": JSON.stringify(rowsOf(600)) }],
  parquet: [{ "a-large.parquet": parquetOfRows(6000) }],
  xml: [{ "a.xml": `<all>${rowsOf(600).map(xmlRow).join("")}</all>` }, XML_SOURCE],
  excel: [{ "a.xlsx": workbookOf({ Readings: [["id", "site", "kwh"], ...rowsOf(600).map(Object.values)] }) }],
};

function utf16(text) {
  return Buffer.from(`\ufeff${text}`, "utf16le");
}

/** Nearly every line break is inside quotes, before text that looks like a row. One late value makes `code` text. */
export const QUOTED_AND_RETYPED = `id,note,code\n${lines(
  600,
  (i) => `${i},"${lines(20, (line) => `${line},x,1\n`)}",${i === 590 ? "007" : i}\n`,
)}`;
