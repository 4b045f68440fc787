import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { LIMITS, MIB } from "../../src/lib/limits.js";
import { harvester } from "../support/cli.js";
import { csv, read } from "../support/read.js";
import { newWorld } from "../support/world.js";

const CAPPED = { nodeFlags: ["--max-old-space-size=192"] };
const huge = () => "x".repeat(LIMITS.recordBytes + 3 * MIB);
const laughs = Array.from({ length: 12 }, (_, i) => `<!ENTITY e${i + 1} "${`&e${i};`.repeat(10)}">`).join("");
const repeatGzip = (first, text) =>
  Buffer.concat([gzipSync(first), ...Array(400).fill(gzipSync(text.repeat((8 * MIB) / text.length)))]);

test.each([
  ["a CSV row", "csv", () => `a,b\n1,2\n3,${huge()}\n`, "RECORD_TOO_LARGE"],
  ["a quoted CSV cell", "csv", () => `a,b\n1,2\n3,"${huge()}"\n`, "RECORD_TOO_LARGE"],
  ["a CSV file of one line", "csv", huge, "RECORD_TOO_LARGE"],
  ["a CSV header", "csv", () => `${"a,".repeat(2_000_000)}\n1\n`, "TOO_MANY_COLUMNS"],
  ["a JSON record", "json", () => `[{"a":"${huge()}"}]`, "RECORD_TOO_LARGE"],
  ["a JSON line", "json", () => `{}\n{"a":"${huge()}"}\n`, "RECORD_TOO_LARGE"],
  ["JSON nesting", "json", () => "[".repeat(5_000_000), "NESTING_TOO_DEEP"],
  ["an XML record", "xml", () => `<a>${"<b>1</b>".repeat(5_000_000)}</a>`, "RECORD_TOO_LARGE"],
  ["an XML comment", "xml", () => `<!--${huge()}--><a/>`, "RECORD_TOO_LARGE"],
  ["XML nesting", "xml", () => "<a>".repeat(1_000_000), "NESTING_TOO_DEEP"],
  [
    "XML names",
    "xml",
    () => `<a>${Array.from({ length: 300_000 }, (_, i) => `<n${i}/>`).join("")}</a>`,
    "TOO_MANY_COLUMNS",
  ],
  ["nested entities", "xml", () => `<!DOCTYPE a [<!ENTITY e0 "ha">${laughs}]><a>&e12;</a>`, "XML_ENTITY_TOO_LARGE"],
  [
    "a repeated entity",
    "xml",
    () => `<!DOCTYPE a [<!ENTITY e "${"x".repeat(100_000)}">]><a>${"&e;".repeat(100_000)}</a>`,
    "XML_ENTITY_TOO_LARGE",
  ],
  ["gzip expansion", "json", () => repeatGzip("[{},", " "), "GZIP_TOO_LARGE"],
  ["gzip expansion into CSV rows", "csv", () => repeatGzip("a,b\n", "1,2\n"), "GZIP_TOO_LARGE"],
])("%s past its limit is refused under a memory cap", async (_, format, content, code) => {
  const world = await newWorld();
  await world.upload("input", content());
  const { stdout } = await harvester(["run", world.configFile({ source: { format } }), "--json"], world.env, CAPPED);
  expect(JSON.parse(stdout)).toMatchObject({ state: "failed", errors: [{ code }] });
});

test("input just under the limits is read", async () => {
  const text = "x".repeat(LIMITS.recordBytes - 20);
  expect((await csv(`a,b\n1,"${text}"\n`)).records[0].b).toHaveLength(text.length);
  expect((await read("json", `[{"a":"${text}"}]`)).records[0].a).toHaveLength(text.length);
  const deep = `${'{"a":'.repeat(LIMITS.nesting)}1${"}".repeat(LIMITS.nesting)}`;
  expect((await read("json", deep, { fields: ["a"] })).lines).toEqual([deep]);
  const columns = Array.from({ length: LIMITS.columns }, (_, i) => i);
  expect(Object.keys((await csv(`${columns.map((i) => `c${i}`)}\n${columns}\n${columns}\n`)).records[1])).toHaveLength(
    LIMITS.columns,
  );
});

test("an open quote costs one row, also with more than a record's size after it", async () => {
  const row = `7,${"word ".repeat(200)}\n`;
  const count = Math.ceil(LIMITS.recordBytes / row.length) + 5000;
  const { lines, rejects } = await csv(`id,text\n1,"open\n${row.repeat(count)}`);
  expect([lines.length, rejects.length]).toEqual([count, 1]);
});
