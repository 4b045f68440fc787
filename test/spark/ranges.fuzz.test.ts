import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { files, KINDS } from "../support/dirty-csv.js";
import { check } from "../support/fuzz.js";
import { readBothWays } from "../support/ranges.js";

/** Checks each case that was split, and that most were. */
async function checkSplit(format, cases, runs) {
  const seen = { all: 0, split: 0 };
  await check(
    fc.asyncProperty(cases, fc.integer({ min: 2, max: 14 }), async ({ content, options }, parts) => {
      const { whole, split } = await readBothWays(format, content, Math.ceil(content.length / parts), options);
      seen.all++;
      if (!split) return;
      seen.split++;
      expect(split).toEqual(whole);
    }),
    runs,
  );
  expect(seen.split / seen.all).toBeGreaterThan(0.8);
}

const tunings = fc.record({ blockBytes: fc.constantFrom(200, 700, 3000, 1 << 20), fastPath: fc.boolean() });

test("dirty CSV gives the same in ranges as in one read", () => {
  const endings = fc.constantFrom("", "", "", "Total,5\n", "\nEnd of report", '1,"cut', "7");
  const saves = fc.constantFrom(
    (text) => Buffer.from(text),
    (text) => Buffer.from(text),
    (text) => Buffer.from(`\ufeff${text}`),
    (text) => Buffer.from(text.replace(/[^\0-\xff]/g, "é"), "latin1"),
  );
  const cases = fc.tuple(files, endings, saves, tunings).map(([{ content, options }, ending, save, tuning]) => ({
    content: save(content + ending),
    options: { ...options, tuning },
  }));
  return checkSplit("csv", cases, 100);
});

test("CSV of quotes, separators and line breaks in any order gives the same", () => {
  const soup = fc.string({ unit: fc.constantFrom('"', '"', ",", "\n", "\r\n", "a", "1", "7,b,c\n"), maxLength: 8 });
  const rows = fc.oneof(
    { arbitrary: fc.constantFrom("1,a,b", '2,"x\ny",z', '3,"p\n4,q,r\n5,s",t', '6,u,"\n"'), weight: 12 },
    { arbitrary: soup, weight: 1 },
  );
  const cases = fc.tuple(fc.array(rows, { minLength: 80, maxLength: 200 }), tunings).map(([lines, tuning]) => ({
    content: `id,left,right\n${"0,a,b\n".repeat(5)}${lines.join("\n")}\n`,
    options: { tuning },
  }));
  return checkSplit("csv", cases, 60);
});

test("dirty JSON Lines give the same", () => {
  const records = fc.record({ id: fc.oneof(fc.nat(), KINDS.text), list: fc.array(fc.record({ text: KINDS.text })) });
  const lines = fc.oneof(
    { arbitrary: records.map((record) => JSON.stringify(record)), weight: 10 },
    { arbitrary: fc.constantFrom("", " ", '{"id":', "oops", "[1]", ' { "id" : 1 } ', '{"id":1} x'), weight: 1 },
  );
  const cases = fc
    .tuple(
      fc.array(lines, { minLength: 20, maxLength: 60 }),
      fc.constantFrom("\n", "\r\n", "\r"),
      fc.constantFrom("", "", '{"id":2}', '{"id":"cu'),
      fc.constantFrom({}, { records_path: "list[]" }, { contract: { properties: { id: { type: "number" } } } }),
      tunings,
    )
    .map(([list, lineEnd, ending, options, tuning]) => ({
      content: ['{"id":0,"list":[]}', ...list, ending].join(lineEnd),
      options: { ...options, tuning },
    }));
  return checkSplit("json", cases, 60);
});

test("Parquet gives the same, with the rejects of a contract", () => {
  const cases = fc
    .tuple(
      fc.array(fc.tuple(fc.option(fc.integer()), KINDS.text), { minLength: 80, maxLength: 200 }),
      fc.integer({ min: 5, max: 30 }),
      fc.constantFrom({}, { fields: ["text", "none"] }, { contract: { properties: { id: { minimum: 0 } } } }),
    )
    .map(([rows, rowGroupSize, options]) => {
      const columnData = [
        { name: "id", type: "INT32", data: rows.map(([id]) => id) },
        { name: "text", type: "STRING", data: rows.map(([, text]) => text) },
      ];
      return { content: Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize })), options };
    });
  return checkSplit("parquet", cases, 25);
});
