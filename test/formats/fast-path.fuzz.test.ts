import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test, vi } from "vitest";
import { FastRows } from "../../src/formats/csv/fast-rows.js";
import { RecordWriter } from "../../src/formats/csv/row-work.js";
import { Table } from "../../src/formats/csv/table.js";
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
const two = (max) => fc.nat(max).map((n) => String(n).padStart(2, "0"));
const joined = (...parts) =>
  fc
    .tuple(...parts.map((part) => (typeof part === "string" ? fc.constant(part) : part)))
    .map((texts) => texts.join(""));
const maybe = (part) => fc.option(part, { nil: "", freq: 2 });
const digits = (min, max) => fc.stringMatching(new RegExp(`^\\d{${min},${max}}$`));
const small = (max) => fc.integer({ min: 1, max }).map(String);
const minutes = joined(":", two(59), maybe(joined(":", two(59), maybe(joined(".", digits(1, 17))))));
const time = fc.oneof(
  joined(fc.oneof(two(23), small(23)), minutes),
  joined(fc.oneof(small(12), fc.constant("09")), minutes, fc.constantFrom(" AM", " PM", "pm")),
);
const clock = joined(
  fc.constantFrom("T", " "),
  time,
  fc.constantFrom("", "", "", "Z", "z", "+05:30", "-0800", "+00", " -03", " UTC", "gmt"),
);
const year = fc.constantFrom("2026", "2026", "1899", "9999", "7601");

const KINDS = {
  integer: fc.integer().map(String),
  point: joined(fc.integer({ min: -2000, max: 2000 }).map(String), maybe(joined(".", digits(1, 4)))),
  comma: joined(small(999), maybe(joined(".", digits(3, 3))), maybe(joined(",", digits(1, 3)))),
  grouped: joined(
    small(999),
    maybe(joined(",", digits(3, 3))),
    maybe(joined(",", digits(3, 3))),
    maybe(joined(".", digits(2, 3))),
  ),
  boolean: fc.constantFrom("true", "FALSE", "True", "false"),
  iso: joined("2024-0", small(9), "-", fc.constantFrom("01", "15", "28", "29"), maybe(clock)),
  dayFirst: joined(small(28), "/", small(12), "/2026", maybe(clock)),
  monthFirst: joined(small(12), "/", small(28), "/2026"),
  dotted: joined(small(28), ".0", small(9), ".2026"),
  dashed: joined(small(28), "-", small(12), "-", year),
  yearFirst: joined(year, "/", small(12), "/", small(28), maybe(clock)),
  named: joined(small(28), fc.constantFrom("-Jan-", " FEB ", "/dec/", "-Sept-"), year, maybe(clock)),
  shortYear: joined(
    fc.oneof(small(28), two(28)),
    fc.constantFrom("/6/", "-Jun-", ".06.", "-12-"),
    two(99),
    maybe(joined(" ", time)),
  ),
  labels: fc.constantFrom("north", "Köln", "x", "12 Main St", "name b", "y z", "w"),
  time,
  year,
  exponent: joined(
    small(20),
    maybe(joined(".", digits(2, 3))),
    maybe(joined(fc.constantFrom("e-", "E+"), digits(1, 2))),
  ),
  bare: joined(fc.constantFrom("", "-", "0", "1"), ".", digits(1, 4), fc.constantFrom("", "", "e-3")),
  nulls: fc.constantFrom("1.5", "2", "NA", "n/a", "NaN", "null", "#N/A"),
  words: fc.constantFrom(
    ..."name a|Name B|north|Nancy|na |true story|May 5 2026|Mon|007|Köln|Århus\u00a0|東京|ソウル| x|# y".split("|"),
  ),
  text: fc.string({ unit: fc.constantFrom(..."aZ19 é€😀,;\t\"'\\#\n\r\x01\x7f\u00a0-"), maxLength: 12 }),
};
const ODD = fc.constantFrom(
  ..."|NA|-| 5|007|+1|1e5|1.|.5|(3)|1 234|x|name a|2026-02-30|1/1/26|24:00|tru|1234567890123456|-0|0,123|1.2.3| |Total|2024|12E345|2-|1.200.300|-1.200.300|2024.1.5|6.1.7601|1e-|#NA|nan5|0:30 AM|13:00 PM|5-Mon-2026|5-Jan-26|2026/13/1|2026-01-01 10:00+24|2026-01-01 10:00+01:|2026-01-01 10:00+0160|\t5".split(
    "|",
  ),
);
const DAMAGE = fc.constantFrom(
  "blank",
  "empty",
  "header",
  "short",
  "long",
  "surplus",
  "open",
  "padded",
  "second",
  "title",
  "comment",
  "joined",
);

const files = fc
  .array(fc.constantFrom(...Object.keys(KINDS)), { minLength: 1, maxLength: 4 })
  .chain((kinds) =>
    fc.record({
      rows: fc.array(
        fc.tuple(
          ...kinds.map((kind) =>
            fc.oneof(
              { arbitrary: KINDS[kind], weight: 150 },
              { arbitrary: ODD, weight: 1 },
              { arbitrary: fc.constant(""), weight: 8 },
            ),
          ),
        ),
        { minLength: 40, maxLength: 120 },
      ),
      damage: fc.array(fc.tuple(fc.nat(120), DAMAGE), { maxLength: 3 }),
      delimiter: fc.constantFrom(",", ";", "\t"),
      lineEnd: fc.constantFrom("\n", "\r\n", "\r", "\r\r\n"),
      quoteAll: fc.boolean(),
      trailing: fc.constantFrom("", "", "", "all", "header", "rows", "some"),
      /** How many cells the rows leave off, in turn. */
      cuts: fc.constantFrom([0], [0], [0, 0, 1], [1, 1, 0, 2]),
      padding: fc.constantFrom(["", ""], ["", ""], ["", ""], [" ", ""], ["  ", " "], ["", " \t"]),
      padsHeader: fc.boolean(),
      title: fc.constantFrom("", "", "", "north", "2026"),
      options: fc.constantFrom(
        {},
        {},
        {},
        { fields: ["name c", "name a"] },
        { fields: ["name b"] },
        { csv: { skip_footer: 2 } },
        { csv: { escape: "backslash" } },
        { contract: { properties: { "name a": { type: ["number", "string"] } } } },
        { csv: { trim: true } },
        { csv: { null_values: ["-", "15"], comment: "#" } },
        { csv: { decimal: ",", date_order: "mdy", escape: "backslash" } },
        { csv: { thousands: "", quote: "'" } },
        { columns: { "name a": { type: "number" }, "name b": { type: "date" } } },
        { columns: { "name a": { type: "integer", strict: true }, "name b": { type: "string" } } },
        { inferred: { columns: [{ name: "name b", type: "number" }, { name: "name a" }] } },
      ),
    }),
  )
  .map(({ rows, damage, delimiter, lineEnd, quoteAll, trailing, cuts, padding, padsHeader, title, options }) => {
    const mark = options.csv?.quote ?? '"';
    const escaped = (text) =>
      options.csv?.escape && text.length % 4 ? text.replace(/["\\]/g, "\\$&") : text.replaceAll(mark, mark + mark);
    const quoted = (text) =>
      quoteAll || /["'\r\n]/.test(text) || text.includes(delimiter) ? mark + escaped(text) + mark : text;
    const lines = [rows[0].map((_, i) => `name ${"abcd"[i]}`), ...rows].map((cells, index) => {
      const [before, after] = index > 0 || padsHeader ? padding : ["", ""];
      const kept = cells.slice(0, Math.max(1, cells.length - (index > 0 ? cuts[index % cuts.length] : 0)));
      const separators = { all: 1, header: index === 0, rows: index > 0, some: [0, 0, 1, 0, 3][index % 5] }[trailing];
      return kept.map((cell) => before + quoted(cell) + after).join(delimiter) + delimiter.repeat(separators);
    });
    for (const [place, kind] of damage) {
      const at = 1 + (place % rows.length);
      const line = lines[at];
      lines[at] = {
        blank: "",
        empty: delimiter,
        header: lines[0],
        short: line.split(delimiter)[0],
        long: `${line}${delimiter}x`,
        surplus: line + delimiter,
        open: `"${line}`,
        padded: ` ${line} `,
        second: `${lineEnd}p${delimiter}q`,
        title,
        comment: `# ${line}`,
        joined: `"${line}${lineEnd}${line}"`,
      }[kind];
    }
    if (title) lines.unshift(title);
    return { content: lines.join(lineEnd) + lineEnd, options };
  });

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
