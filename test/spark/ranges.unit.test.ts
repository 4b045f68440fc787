import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { MIB } from "../../src/lib/limits.js";
import { readBothWays } from "../support/ranges.js";

const RANGES = 10;

function table(header, rowAt, count = 6000) {
  return `${header}\n${Array.from({ length: count }, (_, index) => `${rowAt(index)}\n`).join("")}`;
}

async function inRanges(content, options, format = "csv") {
  const result = await readBothWays(format, content, Math.ceil(Buffer.byteLength(content) / RANGES), options);
  expect(result.split).toEqual(result.whole);
  return { ...result.split, tasks: result.tasks.length, rounds: result.rounds, ownBytes: result.ownBytes };
}

/** Over 1 MiB of ASCII comes first, so that the file's head leaves the encoding open. */
function withLateBytes(...lates) {
  const rows = Array.from({ length: 30_000 }, (_, index) => Buffer.from(`${index},${"plain text ".repeat(6)}\n`));
  lates.forEach((bytes, index) => rows.splice(20_000 + 7000 * index, 0, Buffer.from("1,"), bytes, Buffer.from("\n")));
  return Buffer.concat([Buffer.from("id,text\n"), ...rows]);
}

function asciiRows(mebibytes) {
  return `${"1,plain".padEnd(4095, " text")}\n`.repeat(256 * mebibytes);
}

const GERMAN = "Größere Bäume überall und schöne Grüße aus Köln";

test.each([
  ["plain rows", (i) => `${i},a${i}`],
  ["CRLF", (i) => `${i},a${i}\r`],
  ["a blank line after each row", (i) => `${i},a${i}\r\r`],
  ["rejects in every range", (i) => (i % 100 === 50 ? "1,2,3,4" : `${i},a${i}`)],
  ["a column that is empty at first", (i) => `${i},${i < 4000 ? "" : i}`],
  ["a column that only the first rows make text", (i) => `${i},${i === 2 ? "x" : i}`],
  ["a header on every page", (i) => (i % 30 === 29 ? "id,value" : `${i},${i}`)],
  ["a quoted line break in every row", (i) => `${i},"one\ntwo\nthree"`],
])("a file with %s takes one pass", async (_, rowAt) => {
  expect(await inRanges(table("id,value", rowAt))).toMatchObject({ tasks: RANGES, rounds: 1 });
});

test("a late value that retypes a column takes a second pass", async () => {
  const result = await inRanges(table("id,value", (i) => `${i},${i === 5900 ? "x" : i}`));
  // The last range has the value in its first block, and so has written text from its start.
  expect(result).toMatchObject({ tasks: 2 * RANGES - 1, rounds: 2 });
  expect(result.lines[0]).toBe('{"id":0,"value":"0"}');
  expect(result.notices[0].message).toContain('"x" on line 5902');
});

test("a date order that is decided late redoes only the ranges that have such dates", async () => {
  const dateAt = (i) => (i > 5900 ? "13/02/2026" : i === 2000 ? "01/02/2026" : "");
  const result = await inRanges(table("id,day", (i) => `${1000 + i},${dateAt(i)}`));
  expect(result).toMatchObject({ tasks: RANGES + 1, rounds: 2 });
  expect(result.lines[2000]).toBe('{"id":3000,"day":"2026-02-01"}');
});

test("quoted lines that look like rows mislead most ranges, and one more round corrects them all", async () => {
  const result = await inRanges(table("id,text", (i) => `${i},"${"a,b\n".repeat(9)}c"`, 1000));
  expect(result.lines).toHaveLength(1000);
  expect(result.rounds).toBe(2);
  expect(result.tasks).toBeGreaterThan(1.5 * RANGES);
});

test("a record may be longer than several ranges", async () => {
  const result = await inRanges(table("id,text", (i) => (i === 500 ? `1,"${"a,b\n".repeat(5000)}c"` : `${i},x`), 1000));
  expect(result.lines).toHaveLength(1000);
  expect(result.rounds).toBeLessThanOrEqual(2);
});

test("only a range whose reject names a line is redone for it", async () => {
  const result = await inRanges(
    table("id,a,b", (i) => ({ 3300: '1,"x,y', 3301: "2", 3302: '3,"x",y' })[i] ?? `${i},x,y`),
  );
  expect(result.rejects.at(-1).reason).toContain("left open on line 3302");
  expect(result.tasks).toBe(RANGES + 1);
});

test("a title, a total and a closing note are passed over", async () => {
  const result = await inRanges(`Sales\n\n${table("id,amount", (i) => `${i},2`)}Total,12000\n\nEnd of report\n`);
  expect(result).toMatchObject({ tasks: RANGES, decoded: 6000 });
});

test("a file that is cut short fails with its last line's number", async () => {
  const content = `${table('{"id":0}', (i) => `{"id":${i}}`)}{"id":`;
  expect(await inRanges(content, {}, "json")).toMatchObject({
    code: "FILE_TRUNCATED",
    message: expect.stringContaining("6002"),
    tasks: RANGES + 1,
  });
});

test("aligned text in a code page is split", async () => {
  const rows = table("id     town      amount", (i) => `${String(i).padEnd(7)}${i % 3 ? "Köln " : "Århus"}     ${i}`);
  const result = await inRanges(Buffer.from(rows, "latin1"), { encoding: "windows-1252" });
  expect(result.lines.at(-1)).toBe('{"id":5999,"town":"Köln","amount":5999}');
  expect(result.tasks).toBe(RANGES);
});

test("the columns of a file's folders are added and inferred", async () => {
  const result = await inRanges(
    table("id,value", (i) => `${i},a`),
    { name: "year=2026/a.csv", fields: ["year", "id"] },
  );
  expect(result.lines.at(-1)).toBe('{"year":2026,"id":5999}');
});

test("a code page that shows only late is found, and the run itself reads only the head", async () => {
  const late = Buffer.from(GERMAN, "latin1");
  const result = await inRanges(withLateBytes(late, late));
  expect(result.notices.map(({ code }) => code)).toEqual(["ENCODING_GUESSED"]);
  expect(result).toMatchObject({ tasks: RANGES, ownBytes: MIB });
});

test("a range that takes a late code page for UTF-8 is redone", async () => {
  const parts = ["id,text\n", asciiRows(2), `1,${GERMAN}\n`, asciiRows(7), "1,Ã©\n"];
  const result = await inRanges(Buffer.from(parts.join(""), "latin1"));
  expect(result.lines).toContain('{"id":1,"text":"Ã©"}');
  expect(result.rounds).toBe(2);
});

test("a task does not read the file from its start to find a late code page", async () => {
  const content = Buffer.from(`id,text\n${asciiRows(12)}2,${GERMAN}\n`, "latin1");
  const { whole, split, taskBytes } = await readBothWays("csv", content, 7 * MIB);
  expect(split.notices).toEqual(whole.notices);
  expect(split.lines.at(-1)).toContain(GERMAN);
  expect(taskBytes).toBeLessThan(2 * content.length);
});

test.each([
  ["two encodings", "csv", withLateBytes(Buffer.from(GERMAN), Buffer.from(GERMAN, "latin1"))],
  ["UTF-16", "csv", Buffer.from(`\ufeff${table("id,value", (i) => `${i},a`)}`, "utf16le")],
  ["gzip", "csv", gzipSync(table("id,value", (i) => `${i},a`))],
  ["a long second table", "csv", `${table("id,value", (i) => `${i},${i}`, 2000)}\n${table("p,q,r", () => "1,2,3")}`],
  ["one JSON document", "json", JSON.stringify({ list: Array(5000).fill({ id: 1 }) })],
])("a file with %s is left to one task", async (_, format, content) => {
  const { split } = await readBothWays(format, content, Math.ceil(content.length / 20));
  expect(split).toBeUndefined();
});
