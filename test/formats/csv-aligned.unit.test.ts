import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { RecordWriter } from "../../src/formats/csv/row-work.js";
import { check } from "../support/fuzz.js";
import { csv } from "../support/read.js";

const WORDS = { csv: { delimiter: "whitespace" } };
const HEAD = "stn   site    temp\n";
const ROWS = "40001 Mill    -3.5\n40002 Süd     12.5\n40003 Quay     4.0\n";
const CLEAN = [
  '{"stn":40001,"site":"Mill","temp":-3.5}',
  '{"stn":40002,"site":"Süd","temp":12.5}',
  '{"stn":40003,"site":"Quay","temp":4.0}',
];

describe.each([
  ["found", {}],
  ["whitespace", WORDS],
  ["widths", { csv: { widths: [6, 7, 5] } }],
])("aligned text (%s) gives the records of the clean file", (_, options) => {
  test.each(
    Object.entries({
      plain: HEAD + ROWS,
      "CRLF and a BOM": `\ufeff${(HEAD + ROWS).replaceAll("\n", "\r\n")}`,
      "no last line end": (HEAD + ROWS).trimEnd(),
      "trailing spaces and blank lines": (HEAD + ROWS).replaceAll("\n", "  \n \n"),
      "a title": `Daily weather report\n${HEAD}${ROWS}`,
      "a title with a comma and a year": `Readings, June 2026\n\n${HEAD}${ROWS}`,
      "details above": `Station: North Ridge\nHeight: 412 m\n${HEAD}${ROWS}`,
      comments: `# made by logger\n${HEAD}# two more words\n${ROWS}# the end\n`,
      "rules of dashes": `------------------\n${HEAD}----- ------- ----\n${ROWS}------------------\n`,
      units: `${HEAD}-     -        (C)\n${ROWS}`,
      "a repeated header": HEAD + ROWS.replace("\n", `\n${HEAD}`),
      "a legend": `${HEAD}${ROWS}\ntemp: air temperature\nMade-up Institute 2026\n`,
      "a total": `${HEAD}${ROWS}Total         13.0\n`,
      "decimal commas": HEAD + ROWS.replaceAll(".", ","),
    }),
  )("%s", async (_, content) => {
    const { lines, rejects } = await csv(content, options);
    expect({ lines, rejects }).toEqual({ lines: CLEAN, rejects: [] });
  });

  test("and a later file of one row, or none", async () => {
    const { inferred } = await csv(HEAD + ROWS, options);
    expect((await csv(`${HEAD}40001 Mill    -3.5\n`, { ...options, inferred })).lines).toEqual([CLEAN[0]]);
    expect(await csv(HEAD, { ...options, inferred })).toMatchObject({ lines: [], inferred });
  });
});

describe("with no settings", () => {
  test.each([
    ["40001 20260101   -3.5  296\n40001 20260102   12.5 1296\n", [40001, 20260102, 12.5, 1296]],
    ["x y z\n1 2.5 3\n4 5.5 6\n", [4, 5.5, 6]],
    ['id  name  kwh\n1  "North Ridge"  5\n2  "Old ""Mill"""  6\n', [2, 'Old "Mill"', 6]],
    ["id  site name    kwh\n 1  North Ridge    5\n 2  Harbour       16\n", [2, "Harbour", 16]],
    ["id  min  max\n 1  2.5  3.5\n 2       4.5\n", [2, null, 4.5]],
    ["1  North Ridge    5.5\n2  Old Mill Quay  6.5\n3  Harbour       16.5\n", [3, "Harbour", 16.5]],
  ])("%j is split", async (content, last) => {
    const { records, rejects, codes } = await csv(content);
    expect([Object.values(records.at(-1)), rejects]).toEqual([last, []]);
    expect(codes).toContain("CSV_DIALECT_GUESSED");
  });

  test.each([
    [
      "units with gaps",
      "Mill\nyyyy  mm  tmax  rain  sun\n          degC    mm  hours\n1853   1   8.4  62.8  1.5\n1853   2   3.2  29.3  2.5\n",
    ],
    [
      "names out of line",
      "yyyy mm tmax rain sun\n---- --\n1853    1   8.4  62.8  Dim\n1853    2   3.2  29.3  Very bright\n1853    3   3.2  29.3  Fair\n",
    ],
  ])("a header is found with %s", async (_, content) => {
    const { records, rejects } = await csv(content);
    expect([records[0], rejects]).toMatchObject([{ yyyy: 1853, mm: 1, tmax: 8.4, rain: 62.8 }, []]);
  });

  test("a commented header names the columns", async () => {
    const { records } = await csv("# Buoy 7\n# YY  MM  WSPD\n# yr  mo  m/s\n2026   1   5.5\n2026   2   6.5\n");
    expect(records[0]).toEqual({ YY: 2026, MM: 1, WSPD: 5.5 });
  });

  test.each([
    "Phone\n030 1234 5678\n040 2345 6789\n",
    "030 1234 5678\n040 2345 6789\n",
    "Taken at\n2026-01-01 10:00\n2026-01-02 11:00\n",
    "Street and number\n12 Mill Road\n14 Quay Lane\n",
    "Net amount\n1 234,50\n2 345,75\n",
    "Address\n17 Quay  Lane 8\n83 Quay  Lane 4\n",
    "Size\n5 kg\n10  kg\n",
  ])("%j stays one column", async (content) => {
    expect((await csv(content)).records.map((record) => Object.keys(record).length)).toEqual([1, 1]);
  });

  test("a pipeline that has read such text as one column goes on so", async () => {
    const { inferred } = await csv(HEAD + ROWS, { csv: { delimiter: "" } });
    expect(Object.keys((await csv(HEAD + ROWS, { inferred })).records[0])).toHaveLength(1);
  });

  test("a row far down that leaves the found columns is rejected", async () => {
    const content = `id  site name    kwh\n${" 1  North Ridge    5\n".repeat(1100)} 2  Old Harbour-Quay 6\n 3  Mill           7\n`;
    const { records, rejects } = await csv(content);
    expect([records.length, rejects]).toMatchObject([1101, [{ position: { line: 1102 } }]]);
  });
});

test("between spaces, a row with a cell too few or too many is rejected as it was typed", async () => {
  const { lines, rejects } = await csv(`${HEAD}40000         1.5\n${ROWS}40004 Old Mill 1.5\n`, WORDS);
  expect([lines, rejects]).toMatchObject([
    CLEAN,
    [
      { position: { line: 2 }, raw: "40000         1.5", reason: expect.stringContaining("csv.widths") },
      { position: { line: 6 }, raw: "40004 Old Mill 1.5" },
    ],
  ]);
});

test("the last name may be longer than its width", async () => {
  const { records } = await csv("id  site name  kwh used\n 1  Old Mill   5.5\n", { csv: { widths: [4, 11, 3] } });
  expect(records).toEqual([{ id: 1, "site name": "Old Mill", "kwh used": 5.5 }]);
});

test("widths count characters, and cut cells that touch", async () => {
  const options = { csv: { widths: [3, 4, 4], header: ["id", "site", "kwh"] } };
  const { records, rejects } = await csv('101Köln12.5\n102東京😀 -1.5\n103"a,b\n104Mill 1.5x\n105Qu', options);
  expect(records).toEqual([
    { id: 101, site: "Köln", kwh: 12.5 },
    { id: 102, site: "東京😀", kwh: -1.5 },
    { id: 103, site: '"a,b', kwh: null },
  ]);
  expect(rejects.map(({ raw }) => raw)).toEqual(["104Mill 1.5x", "105Qu"]);
});

test.each([
  [{ widths: [2], delimiter: "," }, "contradicts"],
  [{ widths: [2, 2], header: ["a"] }, "2 widths"],
  [{ delimiter: "whitespace", trim: false }, "contradicts"],
])("the settings %j are refused", async (settings, message) => {
  await expect(csv("ab\n", { csv: settings })).rejects.toThrow(message);
});

test("the fast path gives the same records, rejects and notices, in any blocks", () => {
  const odd = fc.constantFrom(
    "",
    "x y",
    '"q r"',
    '"q',
    '"a""b"',
    "'s t'",
    "é\u00a0",
    "東京",
    "\t",
    "#",
    "%",
    "stn",
    "NA",
    "overlong",
  );
  const cell = (usual) => fc.oneof({ arbitrary: usual, weight: 25 }, { arbitrary: odd, weight: 1 });
  const number = cell(fc.integer({ min: -99, max: 999 }).map(String));
  const row = fc
    .tuple(number, cell(fc.constantFrom("Mill", "Süd")), number)
    .map(([a, b, c]) => `${a.padStart(5)} ${b.padEnd(7)}${c.padStart(5)}`.trimEnd());
  const line = fc.oneof(
    { arbitrary: row, weight: 20 },
    { arbitrary: fc.constantFrom("", "  ", HEAD.trim(), "# a b", "% 1 2"), weight: 1 },
  );
  const widths = [6, 7, 5];
  const settings = fc.constantFrom(
    WORDS,
    { csv: { ...WORDS.csv, quote: "'", comment: "% " } },
    { csv: { widths } },
    { csv: { widths }, fields: ["temp", "stn"] },
    { csv: { widths }, contract: { properties: { temp: { maximum: 900 } } } },
    {},
  );
  const outcome = async (content, options) => {
    const { lines, rejects, notices } = await csv(content, options);
    return { lines, rejects, notices };
  };
  return check(
    fc.asyncProperty(
      fc.array(line, { minLength: 80, maxLength: 150 }),
      fc.constantFrom("\n", "\r\n", "\r"),
      settings,
      fc.integer({ min: 200, max: 1500 }),
      async (lines, lineEnd, options, blockBytes) => {
        const content = `${HEAD}${ROWS}${lines.join("\n")}\n`.replaceAll("\n", lineEnd);
        const reference = await outcome(content, { ...options, tuning: { blockBytes, fastPath: false } });
        expect(await outcome(content, { ...options, tuning: { blockBytes } })).toEqual(reference);
        expect(await outcome(content, options)).toMatchObject({ lines: reference.lines, rejects: reference.rejects });
      },
    ),
    80,
  );
});

test.each([
  [ROWS, WORDS],
  [ROWS, { csv: { widths: [6, 7, 5] } }],
  [ROWS.replace("Mill   ", "Mill 2 "), {}],
])("the fast path takes nearly all rows (%#)", async (rows, options) => {
  const slowRows = vi.spyOn(RecordWriter.prototype, "write");
  const { lines } = await csv(HEAD + rows.repeat(10_000), { ...options, tuning: { blockBytes: 65_536 } });
  expect(lines).toHaveLength(30_000);
  expect(slowRows.mock.calls.length).toBeLessThan(500);
});
