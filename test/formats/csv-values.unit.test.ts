import { describe, expect, test } from "vitest";
import { csv } from "../support/read.js";

/** One column's cells in, its JSON values out. */
async function column(cells, options = {}, delimiter = ",") {
  const result = await csv(
    `id${delimiter}v\n${cells.map((cell, i) => `${i + 1}${delimiter}"${cell}"\n`).join("")}`,
    options,
  );
  return { ...result, values: result.lines.map((line) => line.slice(line.indexOf('"v":') + 4, -1)).join(" ") };
}
const asTyped = (cells) => cells.map((cell) => JSON.stringify(cell)).join(" ");

test.each([
  ["\t", 1.25],
  [";", "1.250"],
])("IP addresses do not make a thousands mark of another column's point, between %j", async (delimiter, load) => {
  const { records } = await csv("ip,load\n192.168.100.200,1.250\n192.168.100.201,2.500\n".replaceAll(",", delimiter));
  expect(records[0]).toEqual({ ip: "192.168.100.200", load });
});

test.each([
  [["1.10", ".5", "-.25", "3", "+1.5", "1e-7", "2.5E3", "-0"], "1.10 0.5 -0.25 3 1.5 1e-7 2.5E3 -0"],
  [["999999999999999", "0.12345678901234567890123"], "999999999999999 0.12345678901234567890123"],
  [["1,234.50", "12", "1,234", "12,34,567"], "1234.50 12 1234 1234567"],
  [["1'234.5", "\u22125"], "1234.5 -5"],
  [["12.50-", "(3.00)", "7-"], "-12.50 -3.00 -7"],
  [["1.234", "0.678"], "1.234 0.678"],
  [["1", "", "NA", "N/A", "NaN", "NULL", "#N/A", " "], "1 null null null null null null null"],
  [["TRUE", "false", "True", "NA"], "true false true null"],
  [
    ["2026-06-13", "2026/6/1", "1 Jun 2026", "01-JUN-2026", "June 1, 2026"],
    '"2026-06-13" "2026-06-01" "2026-06-01" "2026-06-01" "2026-06-01"',
  ],
  [["01/02/2026", "13/02/2026"], '"2026-02-01" "2026-02-13"'],
  [["01/02/2026", "2/13/2026 1:05 PM"], '"2026-01-02" "2026-02-13T13:05"'],
  [["01.02.2026 08:30:00"], '"2026-02-01T08:30:00"'],
  [
    ["2026-06-13 08:00:00.000001", "2026-06-13T08:00:00.000002+0530"],
    '"2026-06-13T08:00:00.000001" "2026-06-13T08:00:00.000002+05:30"',
  ],
  [["Sat, 13 Jun 2026 08:00:00 GMT", "2026-06-13 24:00"], '"2026-06-13T08:00:00Z" "2026-06-13T24:00"'],
  [["12:05 AM", "8:30 pm", "07:15"], '"00:05" "20:30" "07:15"'],
])("%j becomes %s", async (cells, values) => {
  expect(await column(cells)).toMatchObject({ values, notices: [] });
});

test.each([
  [["00420", "17"]],
  [["+4930123", "17"]],
  [["9007199254740993", "17"]],
  [["0E8", "1E5"]],
  [["192.168.100.200"]],
  [["NA", "DE"]],
  [["NA"]],
  [["yes", "no"]],
  [["1", "true"]],
  [["$5", "12%"]],
  [["1.5", "2,5"]],
  [["2026-02-30", "2026-02-28"]],
  [["13/01/2026", "01/13/2026"]],
  [["Jun 2026", "2026-06"]],
])("%j stays text", async (cells) => {
  expect((await column(cells)).values).toBe(asTyped(cells));
});

test.each([
  [["1,234", "5"], ",", "csv.decimal"],
  [["1.234", "5"], ";", "csv.decimal"],
  [["01/02/2026", "03/04/2026"], ",", "csv.date_order"],
  [["13/02/26", "14/02/26"], ",", "DD/MM/20YY"],
])("%j between %j stays as typed, and a notice names %s", async (cells, delimiter, setting) => {
  const { values, notices } = await column(cells, {}, delimiter);
  expect([values, notices]).toMatchObject([
    asTyped(cells),
    [{ code: "COLUMN_AMBIGUOUS", message: expect.stringMatching(`"v".*${setting}`) }],
  ]);
});

test.each([
  [{ decimal: "," }, ["1,234", "1.234"], "1.234 1234"],
  [{ thousands: "," }, ["1,234"], "1234"],
  [{ thousands: "" }, ["1,234"], "1.234"],
  [{ decimal: "." }, ["1,5"], '"1,5"'],
  [{ date_order: "mdy" }, ["01/02/2026", "01.02.2026"], '"2026-01-02" "2026-01-02"'],
  [{ null_values: ["-"] }, ["-", "x", "NA"], 'null "x" "NA"'],
])("the setting %j reads %j as %s", async (settings, cells, values) => {
  expect((await column(cells, { csv: settings })).values).toBe(values);
});

test.each([
  [["1.234,50", "0,5", "1.234"], "1234.50 0.5 1234"],
  [["1\u00a0234,5", "1 000 000"], "1234.5 1000000"],
])("%j becomes %s, with a notice if commas also separate the cells", async (cells, values) => {
  expect(await column(cells, {}, ";")).toMatchObject({ values, notices: [] });
  expect(await column(cells)).toMatchObject({ values, codes: ["COLUMN_READING_GUESSED"] });
});

test("between commas, 1.250 has a decimal point by custom, with a notice, and teaches no mark", async () => {
  const { values, codes, inferred } = await column(["1.250", "2.400"]);
  expect({ values, codes }).toEqual({ values: "1.250 2.400", codes: ["COLUMN_READING_GUESSED"] });
  expect(inferred).toMatchObject({ columns: [{}, { name: "v", type: "number" }], proofs: [] });
});

test("a neighbour with both marks outweighs that custom", async () => {
  expect((await csv('amount,balance\n-1.250,"2.400,50"\n')).records).toEqual([{ amount: -1250, balance: 2400.5 }]);
});

test("a column of lists does not make thousands of its neighbour's decimals", async () => {
  expect((await csv('price,sizes\n1.250,"38,40"\n')).records[0].price).toBe(1.25);
});

test("another column of the file may settle a reading, with a notice", async () => {
  const { lines, codes } = await csv("a;b\n1,5;1.234\n");
  expect([lines, codes]).toEqual([['{"a":1.5,"b":1234}'], ["COLUMN_READING_GUESSED"]]);
});

test.each([
  ["2.75", "1", "2.75"],
  ["007", '"1"', '"007"'],
  ["unknown", '"1"', '"unknown"'],
])("a late %s among 200,000 integers is kept", async (late, first, last) => {
  const { lines, said } = await csv(`id,v\n${"5,1\n".repeat(300_000)}5,${late}\n`);
  expect([lines[0], lines.at(-1)]).toEqual([`{"id":5,"v":${first}}`, `{"id":5,"v":${last}}`]);
  expect(said.includes(`"${late}" on line 300002`)).toBe(late !== "2.75");
});

test.each(["01067", "9007199254740993"])("%s among numbers is told as an identifier", async (code) => {
  const { said } = await csv(`id,v\n1,80331\n2,${code}\n3,10115\n`);
  expect(said).toMatch(/look like identifiers.* on line 3\. To read them as numbers/);
});

test("early stray values among numbers get a notice too", async () => {
  const { codes, inferred } = await csv(`id,v\n${"5,pending\n".repeat(4000)}${"5,1.5\n".repeat(300_000)}`);
  expect([codes, inferred.columns[1].mixed]).toEqual([["COLUMN_MIXED"], true]);
});

test("the 100 quarter hours of the day that clocks go back all land, as typed", async () => {
  const hours = [0, 1, 2, 3, 3, ...Array.from({ length: 20 }, (_, i) => i + 4)];
  const times = hours.flatMap((hour) =>
    ["00", "15", "30", "45"].map((minute) => `2025-10-26T${String(hour).padStart(2, "0")}:${minute}`),
  );
  const { records } = await csv(`ts,kwh\n${times.map((time) => `${time},1\n`).join("")}`);
  expect([records.length, records.map(({ ts }) => ts)]).toEqual([100, times]);
});

describe("a spelling that is more often a code", () => {
  test.each([
    [["336699", "12E345", "808080"]],
    [["2-", "1", "3-"]],
    [["1.200.300", "2.100.400", "1.210.005"]],
    [["2024.1.5", "2025.10.2", "2025.10.12"]],
    [["6.1.7601", "6.3.9600"]],
    [["12-3-4567", "4711-2-3", "12DEC3456"]],
  ])("keeps %j text, with a notice", async (cells) => {
    expect(await column(cells, {}, ";")).toMatchObject({ values: asTyped(cells), codes: ["COLUMN_CODES"] });
  });

  test.each([
    [["12E3", "2,5"], "12E3 2.5"],
    [["1e5", "1e-7"], "1e5 1e-7"],
    [["2-", "1,50-", "7"], "-2 -1.50 7"],
    [["1.200.300", "950"], "1200300 950"],
    [["1.200.300", "-2.100.400"], "1200300 -2100400"],
    [["2024.1.5", "2024.01.06"], '"2024-01-05" "2024-01-06"'],
    [["2024.1.5", "2024.1.6 8:00"], '"2024-01-05" "2024-01-06T08:00"'],
    [["2025.10.12"], '"2025-10-12"'],
    [["31.12.9999"], '"9999-12-31"'],
  ])("is typed in %j, whose column supports it", async (cells, values) => {
    expect(await column(cells, {}, ";")).toMatchObject({ values, notices: [] });
  });

  test("is supported by earlier files that made the column a number", async () => {
    const after = async (earlier, tuning) =>
      (await column(["10", "30-"], { inferred: (await column([earlier])).inferred, tuning })).values;
    expect([await after("1.5"), await after("1"), await after("1", { fastPath: false })]).toEqual(
      Array(3).fill("10 -30"),
    );
  });

  test("keeps the column text in later files, which are told so", async () => {
    const { inferred } = await column(["1.200.300"]);
    expect(await column(["950"], { inferred })).toMatchObject({ values: '"950"', codes: ["COLUMN_MIXED"] });
  });

  test("says nothing of the decimal mark of other columns", async () => {
    expect((await csv("firmware\tload\n1.200.300\t1.250\n")).lines).toEqual(['{"firmware":"1.200.300","load":1.250}']);
  });

  test.each([
    ["1.200.300", "-1.200.300", undefined, "1200300"],
    ["-1.200.300", "1.200.300", undefined, "-1200300"],
    ["336699", "12E345", undefined, '"336699"'],
    ["6.1.7601", "6.1.2026", undefined, '"7601-01-06"'],
    ["12E3", "2,5", { type: "number", strict: true }, "12E3"],
  ])("is judged alike on every path, when many a %s comes before one %s", async (usual, late, pin, first) => {
    const rows = (value, count) => `5;${value}\n`.repeat(count);
    const content = `id;v\n${rows(usual, 3000)}${rows(late, 1)}${rows(usual, 3000)}`;
    const readBy = async (tuning) => {
      const columns = pin && { v: pin };
      const { lines, said } = await csv(content, { columns, tuning: { blockBytes: 4096, ...tuning } });
      return { lines, said };
    };
    const plain = await readBy({ fastPath: false });
    expect(plain.lines[0]).toBe(`{"id":5,"v":${first}}`);
    expect(await readBy({ fastPath: true })).toEqual(plain);
  });
});

describe("pinned columns", () => {
  test.each([
    [{ type: "string" }, ["17", "NA", ""], '"17" "NA" null', []],
    [{ type: "number" }, ["00420", "+5", "9007199254740993", "x"], "420 5 9007199254740993", ["x"]],
    [{ type: "number" }, ["-98765432109876543210.0001"], "-98765432109876543210.0001", []],
    [{ type: "number" }, ["5", "1,234"], "5", ["1,234"]],
    [{ type: "number", strict: true }, ["17", "01067", "+4930123"], "17", ["01067", "+4930123"]],
    [{ type: "number", strict: true }, ["336699", "12E345", "2-"], "336699", ["12E345", "2-"]],
    [{ type: "number" }, ["1", "2-"], "1 -2", []],
    [{ type: "integer" }, ["1", "2.0", "2.75"], "1 2", ["2.75"]],
    [{ type: "boolean" }, ["Yes", "0", "maybe"], "true false", ["maybe"]],
    [
      { type: "number", strip: ["£", "p.a."] },
      ["£1,200.50", "-£5", "(£7)", "9 p.a.", "1£2"],
      "1200.50 -5 -7 9",
      ["1£2"],
    ],
    [{ strip: "%" }, ["12%", "3.5 %"], "12 3.5", []],
    [
      { type: "date" },
      ["13/02/2026", "01/02/2026 00:00", "01/02/2026 08:00"],
      '"2026-02-13" "2026-02-01"',
      ["01/02/2026 08:00"],
    ],
    [
      { format: ["DD/MM/20YY", "yyyyMMdd", "iso"] },
      ["01/02/26", "20260613", "2026-06-14", "31/02/26"],
      '"2026-02-01" "2026-06-13" "2026-06-14"',
      ["31/02/26"],
    ],
    [{ format: "MMM D, YYYY [at] h:mm A" }, ["Jun 3, 2026 at 1:05 PM"], '"2026-06-03T13:05"', []],
    [
      { format: "excel" },
      ["46186", "46186.35417", "59", "61", "60"],
      '"2026-06-13" "2026-06-13T08:30:00" "1900-02-28" "1900-03-01"',
      ["60"],
    ],
    [{ format: "excel-1904" }, ["0"], '"1904-01-01"', []],
    [{ format: "unix" }, ["1781337600.000001", "-0.5"], '"2026-06-13T08:00:00.000001Z" "1969-12-31T23:59:59.5Z"', []],
    [{ format: "unix-ms" }, ["1781337600123"], '"2026-06-13T08:00:00.123Z"', []],
  ])("%j reads %j", async (pin, cells, values, rejected) => {
    const result = await column(cells, { columns: { V: pin } });
    expect([result.values, result.rejects.map(({ raw }) => raw.split('"')[1])]).toEqual([values, rejected]);
  });

  test("a pin for no column is reported", async () => {
    expect((await column(["1"], { columns: { w: { type: "string" } } })).codes).toEqual(["COLUMN_NOT_FOUND"]);
  });
});

describe("fields", () => {
  test("are found behind a BOM, in another case, and with a dot", async () => {
    const { lines } = await csv("\ufeffMeter,net.price,No.,x\n1,2,3,4\n", { fields: ["No.", '"net.price"', "meter"] });
    expect(lines).toEqual(['{"No.":3,"net.price":2,"meter":1}']);
  });

  test("are not matched by case when two headers would do", async () => {
    expect(await csv("Id,ID,v\n1,2,3\n", { fields: ["id", "v"] })).toMatchObject({
      lines: ['{"v":3}'],
      codes: ["FIELD_NOT_FOUND"],
    });
  });

  test("that are all absent fail the file", async () => {
    await expect(csv("a,b\n1,2\n", { fields: ["c"] })).rejects.toMatchObject({
      code: "FIELDS_NOT_FOUND",
      hint: expect.stringContaining('"a", "b"'),
    });
  });
});

describe("a later file", () => {
  const after = async (content) =>
    csv(content, { inferred: (await csv("Meter;Day;kWh\n007;13/02/2026;1,5\n")).inferred });

  test("inherits keys, types, date order and decimal mark", async () => {
    expect(await after("KWH ; meter;day\n1.234;17;01/02/2026\n")).toMatchObject({
      lines: ['{"Meter":"17","Day":"2026-02-01","kWh":1234}'],
      notices: [],
    });
  });

  test("with no header inherits that too", async () => {
    expect((await after("17;01/02/2026;2\n")).lines).toEqual(['{"Meter":"17","Day":"2026-02-01","kWh":2}']);
  });

  test("with new, missing and retyped columns gives drift notices", async () => {
    const { lines, codes, inferred } = await after("Meter;kWh;Site\n1;off;Mill\n");
    expect([lines, codes.sort()]).toEqual([
      ['{"Meter":"1","kWh":"off","Site":"Mill"}'],
      ["DRIFT_MISSING_COLUMN", "DRIFT_NEW_COLUMN", "DRIFT_RETYPED_COLUMN"],
    ]);
    expect(inferred.columns.map(({ type }) => type)).toEqual(["string", "date", "string", "string"]);
  });

  test("with another separator does not inherit marks", async () => {
    expect((await after("Meter,Day,kWh\n1,01.02.2026,1.250\n")).lines).toEqual([
      '{"Meter":"1","Day":"2026-02-01","kWh":1.250}',
    ]);
  });

  test("inherits the marks of its own separator, whatever came between", async () => {
    const { inferred } = await after("Meter,Day,kWh\n1,2026-02-01,5\n");
    const kwhOf = async (content) => (await csv(content, { inferred })).records[0].kWh;
    expect([await kwhOf("Meter,kWh\n1,1.250\n"), await kwhOf("Meter;kWh\n1;1.250\n")]).toEqual([1.25, 1250]);
  });

  test("follows no custom once files have proved both decimal marks", async () => {
    const { inferred } = await column(["2,5"], { inferred: (await column(["2.5"])).inferred });
    expect(await column(["1.250"], { inferred })).toMatchObject({ values: '"1.250"', codes: ["COLUMN_AMBIGUOUS"] });
  });

  test("inherits no date order once files have proved both", async () => {
    const { inferred } = await after("Meter;Day;kWh\n1;02/13/2026;1\n");
    expect(await csv("Meter;Day;kWh\n1;01/02/2026;1\n", { inferred })).toMatchObject({
      records: [{ Day: "01/02/2026" }],
      codes: ["COLUMN_AMBIGUOUS"],
    });
  });

  test("is told when an earlier one's stray value keeps a column text", async () => {
    const { inferred } = await csv("n\n1\n2\noops\n");
    expect(await csv("n\n3\n", { inferred })).toMatchObject({ lines: ['{"n":"3"}'], codes: ["COLUMN_MIXED"] });
  });

  test("that proves another date order is read by it, with a drift notice", async () => {
    expect(await after("Meter;Day;kWh\n1;02/13/2026;1\n")).toMatchObject({
      records: [{ Day: "2026-02-13" }],
      codes: ["DRIFT_RETYPED_COLUMN"],
    });
  });
});
