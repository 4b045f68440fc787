import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test, vi } from "vitest";
import { FastRows } from "../../src/formats/csv/fast-rows.js";
import { RecordWriter } from "../../src/formats/csv/row-work.js";
import { Table } from "../../src/formats/csv/table.js";
import { files, KINDS } from "../support/dirty-csv.js";
import { check } from "../support/fuzz.js";
import { csv, read } from "../support/read.js";

const outcome = (reading) =>
  reading.then(
    ({ lines, rejects, notices, inferred }) => ({ lines, rejects, notices, inferred }),
    ({ code, message }) => ({ code, message }),
  );
/** Also gives the findings, which count the values of each kind and quote the first ones. */
async function surveyed(content, options) {
  const conclude = vi.spyOn(Table.prototype, "conclude");
  const result = await outcome(csv(content, options));
  const findings = conclude.mock.lastCall?.[0];
  conclude.mockRestore();
  // The order of the notes has no effect.
  return {
    ...result,
    findings: findings && { ...findings, notes: findings.notes.toSorted((a, b) => a.line - b.line) },
  };
}

test("the fast path and csv-parse give identical bytes, rejects and notices, and the size of blocks changes no record", () =>
  check(
    fc.asyncProperty(files, fc.integer({ min: 200, max: 3000 }), async ({ content, options }, blockBytes) => {
      const reference = await surveyed(content, { ...options, tuning: { blockBytes, fastPath: false } });
      expect(await surveyed(content, { ...options, tuning: { blockBytes } })).toEqual(reference);
      const whole = await outcome(csv(content, { ...options, tuning: { fastPath: false } }));
      expect([whole.lines, whole.rejects, whole.code]).toEqual([reference.lines, reference.rejects, reference.code]);
    }),
    100,
  ));

test("the fast path and the classifier agree on which rows are records, among titles, headers and odd widths", () => {
  const word = fc.constantFrom("x", "y", "z", "Köln", "12 Main St", "", ' "q, r" ', "na");
  const rare = fc.constantFrom(
    "name",
    "Town",
    "note",
    "5",
    "2026",
    "$5",
    "true",
    "1/2/26",
    "# c",
    " ",
    '""',
    '"u\nv,w,t"',
  );
  const row = (cell) => fc.array(cell, { minLength: 1, maxLength: 4 }).map((cells) => cells.join(","));
  const line = fc.oneof(
    { arbitrary: row(word), weight: 12 },
    { arbitrary: row(fc.oneof(word, rare)), weight: 4 },
    { arbitrary: fc.constantFrom("", "name,town,note", "name,2026,5", "Report", "x,y,z,,"), weight: 1 },
  );
  return check(
    fc.asyncProperty(
      fc.constantFrom("name,town,note", "Report\n\nname,town,note", "name,2026,5"),
      fc.constantFrom("x,y,z", "x,y", "x,7,z"),
      fc.array(line, { minLength: 20, maxLength: 30 }),
      fc.constantFrom({}, { comment: "#" }, { trim: true }, { one_table: true }),
      fc.constantFrom(undefined, ["name"]),
      async (top, usual, lines, csvOptions, fields) => {
        const usualRows = Array(60).fill(usual);
        const content = `${[top, ...usualRows, ...lines, ...usualRows].join("\n")}\n`;
        const options = { fields, csv: { delimiter: ",", header: true, ...csvOptions } };
        const reference = await surveyed(content, { ...options, tuning: { blockBytes: 2000, fastPath: false } });
        expect(await surveyed(content, { ...options, tuning: { blockBytes: 2000 } })).toEqual(reference);
      },
    ),
    150,
  );
});

test("threads change nothing either", () =>
  check(
    fc.asyncProperty(files, async ({ content, options }) => {
      const onThreads = await outcome(
        csv(content, { ...options, tuning: { blockBytes: 300, threads: 2, threadedBytes: 0 } }),
      );
      expect(onThreads).toEqual(await outcome(csv(content, { ...options, tuning: { blockBytes: 300 } })));
    }),
    10,
  ));

test.each([
  ["quotes, quoted line breaks and CRLF", "id,text\r\n", (i) => `${i},"say ""é""\r\nagain"\r\n`, {}],
  ["semicolons, decimal commas and dates", "day;price;town\n", (i) => `13.06.2026;1.${100 + (i % 900)},50;Köln\n`, {}],
  ["only text", "name,town\n", (i) => `n${i}x,Köln\n`, {}],
  ["fields in another order", "a,b,c\n", (i) => `${i},x,2026-06-13 08:00\n`, { fields: ["c", "b"] }],
  ["a blank line after each row", "id,name,kwh\r\r\n", (i) => `${i},x,1.5\r\r\n`, {}],
  ["a number in few rows", "code,refund\n", (i) => `k${i}x,${i % 10 ? "" : 5}\n`, {}],
  ["a long tail of empty rows", "a,b\n", (i) => `${i},x\n${i === 49_999 ? ",\n".repeat(500_000) : ""}`, {}],
  ["most rows short", "a,b,c\n", (i) => `${i},x${i % 5 ? "" : ",y"}\n`, {}],
  ["short rows and fields", "a,b,c\n", (i) => `${i},x${i % 2 ? "" : ",y"}\n`, { fields: ["c", "b"] }],
  ["spaces after commas", "a, b, c\n", (i) => `${i}, "x, y", Köln\n`, {}],
  ["short rows of only text", "name,town,note\n", (i) => `n${i}x,Köln${i % 2 ? "" : ",y"}\n`, {}],
  ["a separator after some rows", "a,b\n", (i) => `${i},x${i % 3 ? "" : ","}\n`, {}],
  ["backslash escapes", "a,b\n", (i) => `${i},"say \\"x\\", ok"\n`, {}],
  ["long rows", "a,b\n", (i) => `${i},${i > 49_900 ? "x".repeat(1000) : "x"}\n`, {}],
  ["one bad row", "a,b\n", (i) => (i === 25_000 ? '1,"open,\n' : `${i},x\n`), {}],
])("the fast path takes nearly all rows of a file with %s", async (_, header, row, options) => {
  const slowRows = vi.spyOn(RecordWriter.prototype, "write");
  const { lines } = await csv(header + Array.from({ length: 50_000 }, (_, i) => row(i)).join(""), {
    ...options,
    tuning: { blockBytes: 65_536 },
  });
  expect(lines.length).toBeGreaterThanOrEqual(49_999);
  expect(slowRows.mock.calls.length).toBeLessThan(lines.length / 20);
});

test.each([
  ["NA", "1.5"],
  [" 12 ", "1.5e-07"],
  ["6/13/2026 8:05 PM", "2026-06-13 08:05:00.123456+00"],
  ["13-Jun-2026", "2026/06/13"],
  ["8:05", "20:05:30"],
  ["6/13/26", "13-Jun-26 8:05"],
  ["north", "Köln"],
])("the kernel copies cells such as %j and %j with no call to the host", async (...cells) => {
  const hostCalls = [vi.spyOn(FastRows.prototype, "writeCell"), vi.spyOn(FastRows.prototype, "opensTop")];
  const { lines } = await csv(`name,kwh\n${Array.from({ length: 20_000 }, (_, i) => `${cells[i % 2]},5\n`).join("")}`);
  expect(lines).toHaveLength(20_000);
  for (const { mock } of hostCalls) expect(mock.calls.length).toBeLessThan(100);
});

test("JSON Lines give the same in any blocks, on threads too", async () => {
  const content = Array.from({ length: 3000 }, (_, i) =>
    i % 500 === 7 ? "{broken" : i % 3 ? `{"id":${i}}` : `{ "id": ${i} }\r`,
  ).join("\n");
  const options = { contract: { properties: { id: { maximum: 2990 } } } };
  const whole = await outcome(read("json", content, options));
  expect([whole.lines.length, whole.rejects.at(-1)]).toMatchObject([
    2985,
    { position: { line: 3000 }, raw: '{"id":2999}' },
  ]);
  expect(
    await outcome(read("json", content, { ...options, tuning: { blockBytes: 500, threads: 2, threadedBytes: 0 } })),
  ).toEqual(whole);
});

test("Parquet values written straight into bytes equal the general writers', from any row of a page", () => {
  const ticks = fc.oneof(
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    fc.bigInt(-(2n ** 53n), 2n ** 53n),
    fc.bigInt(-(10n ** 14n), 10n ** 14n),
  );
  const timestamp = (unit) => ({
    type: "INT64",
    logical_type: { type: "TIMESTAMP", unit, isAdjustedToUTC: unit === "MILLIS" },
  });
  const COLUMNS = [
    [{ type: "INT32" }, fc.integer()],
    [{ type: "INT64" }, ticks],
    [{ type: "INT64", converted_type: "DECIMAL", precision: 18, scale: 4 }, ticks],
    [{ type: "INT32", converted_type: "DATE" }, fc.integer({ min: -800_000, max: 3_000_000 })],
    [timestamp("MILLIS"), ticks],
    [timestamp("MICROS"), ticks],
    [timestamp("NANOS"), ticks],
    [
      { type: "DOUBLE" },
      fc.oneof(
        fc.double(),
        fc.tuple(fc.integer(), fc.nat(8)).map(([n, scale]) => n / 10 ** scale),
      ),
    ],
    [{ type: "BOOLEAN" }, fc.boolean()],
    [{ type: "BYTE_ARRAY", converted_type: "UTF8" }, KINDS.text],
    [{ type: "BYTE_ARRAY", converted_type: "UTF8" }, fc.constantFrom("a", "é\n")],
  ];
  const schema = [
    { name: "root", num_children: COLUMNS.length },
    ...COLUMNS.map(([element], i) => ({ name: `c${i}`, repetition_type: "OPTIONAL", ...element })),
  ];
  return check(
    fc.asyncProperty(
      fc.array(fc.tuple(...COLUMNS.map(([, values]) => fc.option(values))), { minLength: 30, maxLength: 80 }),
      fc.integer({ min: 0, max: 19 }),
      async (rows, turn) => {
        const columnData = COLUMNS.map((_, i) => ({ name: `c${i}`, data: rows.map((row) => row[i]) }));
        const file = Buffer.from(
          parquetWriteBuffer({ schema, columnData, rowGroupSize: 50, pageSize: 100, statistics: false }),
        );
        const general = await read("parquet", file, { tuning: { fastPath: false } });
        const fast = await read("parquet", file, {
          tuning: { blockBytes: 40, threads: turn === 0 ? 2 : 0, threadedBytes: 0 },
        });
        expect([fast.lines, fast.lines.length]).toEqual([general.lines, rows.length]);
      },
    ),
    60,
  );
});
