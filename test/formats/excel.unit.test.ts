import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { zipSync } from "fflate";
import { describe, expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../src/lib/limits.js";
import { csv, read } from "../support/read.js";
import { rowsXml, workbookOf } from "../support/workbook.js";

const sample = (name) => readFileSync(`test/formats/samples/${name}`);
const excel = (content, options) => read("excel", content, options);
const sheet = (rows, options, how) => excel(workbookOf({ Sheet1: rows }, how), options);
const stored = (value, attributes = "") => ({ xml: `${attributes}><v>${value}</v>` });
const styled = (value) => stored(value, ' s="1"');

/** Reads the cells as the column `v`, beside a column of numbers. */
async function column(cells, options, how) {
  const result = await sheet([["n", "v"], ...cells.map((cell, i) => [i + 1, cell])], options, how);
  return {
    ...result,
    json: result.lines.map((line) => /"v":(.*)}$/s.exec(line)[1]),
    values: result.records.map(({ v }) => v),
  };
}

function lowerLimit(name, value) {
  const before = LIMITS[name];
  LIMITS[name] = value;
  onTestFinished(() => void (LIMITS[name] = before));
}

describe("the same table", () => {
  test.each([
    "openpyxl.xlsx",
    "openpyxl-1904.xlsx",
    "openpyxl-iso.xlsx",
    "xlsxwriter.xlsx",
    "libreoffice.xlsx",
    "libreoffice.xlsm",
  ])("gives the records of CSV from %s", async (name) => {
    const expected = await csv(sample("readings.csv"));
    expect(expected.lines[0]).toBe(
      '{"meter":"007","site":"Köln","day":"2026-06-13","read at":"2026-06-13T08:00:01","shift":"06:30:00","kwh":1.1,"count":12,"estimated":true,"note":"say \\"hi\\", twice"}',
    );
    expect(expected.lines).toHaveLength(4);
    expect(await excel(sample(name))).toMatchObject({
      lines: expected.lines,
      codes: ["CSV_LINES_PASSED_OVER"],
      rejects: [],
    });
  });

  const ROWS = [
    ["id", "site", "day"],
    [1, "Mill", styled(46186)],
    [2, "007", styled(46187)],
    [3, stored(0, ' t="s"'), null],
  ];
  const LINES = [
    '{"id":1,"site":"Mill","day":"2026-06-13"}',
    '{"id":2,"site":"007","day":"2026-06-14"}',
    '{"id":3,"site":"Quay","day":null}',
  ];
  const WAYS = {
    "as it is": (xml) => xml,
    "in strict OOXML": (xml) =>
      xml
        .replaceAll("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml")
        .replaceAll("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument")
        .replace("><v>46186<", ' t="d"><v>2026-06-13T00:00:00<'),
    "with prefixes": (xml) =>
      xml
        .replace(/<(\/?)(?=\w)/g, "<$1x:")
        .replace("xmlns=", "xmlns:x=")
        .replace(/\br(?=:id|=.http)/g, "rel"),
    "with no references": (xml) => xml.replace(/ r="\w+"/g, ""),
    "with only some references": (xml) => xml.replace(/ r="(?:B\d|3)"/g, ""),
    "indented, with a byte-order mark": (xml) => `\ufeff<?xml version="1.0"?>\r\n${xml.replaceAll("><", ">\r\n  <")}`,
    "with apostrophes around attributes": (xml) => xml.replaceAll('"', "'"),
    "with rich text and its pronunciation": (xml) =>
      xml.replace(/<t>(Mi|Qu)(\w+)<\/t>/g, "<r><rPr><b/></rPr><t>$1</t></r><r><t>$2</t></r><rPh><t>x</t></rPh>"),
    "with CDATA, and a row in a comment": (xml) =>
      xml.replace("Mill", "<![CDATA[Mill]]>").replace("</row>", `</row><!-- </row>${rowsXml([[9]])} -->`),
    "with a wrong size, hidden rows and formatted empty cells": (xml) =>
      xml
        .replace("<sheetData>", '<dimension ref="A1"/><sheetData>')
        .replace('<row r="3"', '<row r="3" hidden="1"')
        .replace("</sheetData>", '<row r="900"><c r="Z900" s="1"/></row></sheetData>'),
  };
  test.each(Object.keys(WAYS))("is read alike %s", async (way) => {
    const how = { formats: [14], strings: ["<t>Quay</t>"], edit: WAYS[way] };
    expect(await sheet(ROWS, {}, how)).toMatchObject({ lines: LINES, notices: [] });
  });

  test("is read from a gzipped workbook", async () => {
    expect((await excel(gzipSync(sample("openpyxl.xlsx")))).lines).toEqual((await csv(sample("readings.csv"))).lines);
  });
});

describe("text", () => {
  test.each([["007"], ["1e5"], ["12", "13"], ["1,5"], ["TRUE"], ["13/06/2026"], ["1:05 PM"]])(
    "%s stays text",
    async (...cells) => expect(await column(cells)).toMatchObject({ values: cells, notices: [] }),
  );

  test("among numbers makes the column text, with a notice", async () => {
    const { values, said } = await column([1.5, 2, "3"]);
    expect(values).toEqual(["1.5", "2", "3"]);
    expect(said).toContain('some cells hold text and not a number: "3" on line 4');
    expect((await column([1.5, "2", "3", "4"])).codes).toEqual(["COLUMN_MIXED"]);
  });

  test("has its escapes decoded", async () => {
    const { values } = await column(["a_x000D_\nb", "_x005F_x000D_", "_xD83D__xDDFC_", "_x12_"]);
    expect(values).toEqual(["a\r\nb", "_x000D_", "🗼", "_x12_"]);
  });

  test("may have a line break in a header", async () => {
    expect(
      (
        await sheet([
          ["id", "net\nprice"],
          [1, 2],
        ])
      ).records,
    ).toEqual([{ id: 1, "net\nprice": 2 }]);
  });

  test("is kept exactly, with and without the fast paths", async () => {
    const piece = fc.constantFrom(...'1 0 . , " e - a é \n \r \t \u2028 \u2029 \ufeff < NA'.split(" "), " ");
    const texts = fc.array(fc.string({ unit: piece, minLength: 1, maxLength: 5 }), { minLength: 150, maxLength: 200 });
    const property = fc.asyncProperty(texts, fc.boolean(), async (cells, fastPath) => {
      const spelt = ["first", ...cells].map((cell) => cell.replaceAll("\r", "_x000D_"));
      const { values } = await column(spelt, { tuning: { fastPath, blockBytes: 512 } });
      expect(values).toEqual(["first", ...cells]);
    });
    await fc.assert(property, { seed: 25, numRuns: 30 });
  });

  test("is converted by a pin, under the settings, which leave stored values alone", async () => {
    const number = { csv: { decimal: "," }, columns: { v: { type: "number" } } };
    expect((await column(["1.234", 1.234, "007", "2,5"], number)).values).toEqual([1234, 1.234, 7, 2.5]);
    const date = { columns: { v: { type: "date", format: "DD/MM/YYYY" } } };
    const { values } = await column(["01/02/2026", styled(46186)], date, { formats: [14] });
    expect(values).toEqual(["2026-02-01", "2026-06-13"]);
  });

  test("is rejected by a strict pin, at its row's number", async () => {
    const rows = [["note", "v"], ["a\nb\nc", 1], [], ["d", "2"], ["e", 3]];
    const { records, rejects } = await sheet(rows, { columns: { v: { type: "number", strict: true } } });
    expect(records.map(({ v }) => v)).toEqual([1, 3]);
    expect(rejects).toMatchObject([{ position: { line: 4 }, reason: expect.stringContaining("is a text cell") }]);
  });
});

describe("a number", () => {
  test("has the shortest digits of its stored value", async () => {
    const cells = [
      "1.1000000000000001",
      "2.50",
      "9.9999999999999995E-8",
      "0.30000000000000004",
      "1.2E+20",
      "5.0",
      "1.234",
    ];
    const { json, notices } = await column(cells.map((cell) => stored(cell)));
    expect(json).toEqual(["1.1", "2.5", "1e-7", "0.30000000000000004", "1.2e+20", "5", "1.234"]);
    expect(notices).toEqual([]);
  });

  test("keeps all of 20 stored digits", async () => {
    const cells = [stored("12345678901234567891")];
    expect((await column(cells)).json).toEqual(['"12345678901234567891"']);
    expect((await column(cells, { columns: { v: { type: "integer" } } })).json).toEqual(["12345678901234567891"]);
  });

  test.each([
    [14, 46186, "2026-06-13"],
    [14, 46186.5, "2026-06-13T12:00:00"],
    [22, 46186, "2026-06-13T00:00:00"],
    [22, 46186.99999999999, "2026-06-14T00:00:00"],
    ["yyyy-mm-dd hh:mm:ss.000", 46186.500001423614, "2026-06-13T12:00:00.123"],
    ["[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", 46186, "2026-06-13"],
    ["DD.MM.YYYY;@", 46186, "2026-06-13"],
    ['[$-411]ggge"年"m"月"d"日"', 46186, "2026-06-13"],
    ["mmm", 46186, "2026-06-13"],
    [14, 1, "1900-01-01"],
    [14, 61, "1900-03-01"],
    [14, -1, "1899-12-29"],
    [20, 0.25, "06:00:00"],
    [20, 1, "24:00:00"],
    ["[h]:mm", 400.5, "9612:00:00"],
    ['0.0 "days"', 46186, 46186],
    ["#,##0.00\\ [$€-407];[Red]\\-#,##0.00", 5, 5],
    ["0%", 0.25, 0.25],
  ])("under the format %s, %s is %s", async (format, serial, value) => {
    expect(await column([styled(serial)], {}, { formats: [format] })).toMatchObject({ values: [value], notices: [] });
  });

  test.each([
    [14, 60, "EXCEL_NOT_A_DATE"],
    [14, 20260613, "EXCEL_NOT_A_DATE"],
    ["00000", 501, "EXCEL_PADDED_NUMBERS"],
  ])("under the format %s, %s stays a number, with a notice", async (format, number, code) => {
    expect(await column([styled(number)], {}, { formats: [format] })).toMatchObject({
      values: [number],
      codes: [code],
    });
  });

  test("that turns out to share its column with text, far down, is read again as text", async () => {
    const { values } = await column([...Array(3000).fill(1.5), "2"], { tuning: { blockBytes: 2048 } });
    expect([values.length, values[0], values.at(-1)]).toEqual([3001, "1.5", "2"]);
  });
});

describe("a formula", () => {
  test("gives its stored result", async () => {
    expect(await excel(sample("formulas-libreoffice.xlsx"))).toMatchObject({
      lines: ['{"net":10,"gross":11.9,"label":"010"}', '{"net":0,"gross":0,"label":null}'],
      notices: [],
    });
  });

  test.each(["openpyxl", "xlsxwriter"])("that %s did not calculate rejects its row", async (writer) => {
    const content = sample(`formulas-${writer}.xlsx`);
    const { lines, rejects, said } = await excel(content);
    expect(lines).toEqual([]);
    expect(rejects.map(({ reason }) => reason)).toEqual(Array(2).fill(expect.stringContaining("no stored result")));
    expect(said).toMatch(/4 formulas had no stored result.* The first is B2/);
    expect((await excel(content, { fields: ["net"] })).records).toEqual([{ net: 10 }, { net: 0 }]);
  });

  test("with no result may stand in a total, but not alone in its row", async () => {
    const rows = [
      ["id", "kwh"],
      [1, 2],
      [2, 3],
    ];
    const sum = { xml: "><f>SUM(B2:B3)</f><v></v>" };
    expect(await sheet([...rows, ["Total", sum]])).toMatchObject({ lines: { length: 2 }, rejects: [] });
    const other = { xml: "><f>B3*2</f><v></v>" };
    await expect(sheet([...rows, [other, other]])).rejects.toMatchObject({ code: "EXCEL_NO_RESULT" });
    expect((await sheet([[other], ...rows], { csv: { skip_rows: 1 } })).lines).toHaveLength(2);
  });

  test.each([
    ["SUM(B2:B3)", 5],
    ["SUM($B$2:B3)", ""],
    ["SUBTOTAL(109,Table1[kwh])", 5],
  ])("%s with no label is a total, and no record", async (formula, result) => {
    const rows = [
      ["site", "kwh"],
      ["a", 2],
      ["b", 3],
      [null, { xml: `><f>${formula}</f><v>${result}</v>` }],
    ];
    const records = [
      { site: "a", kwh: 2 },
      { site: "b", kwh: 3 },
    ];
    expect(await sheet(rows)).toMatchObject({
      records,
      rejects: [],
      codes: expect.arrayContaining(["EXCEL_TOTAL_ROWS"]),
    });
    expect(await sheet(rows, { csv: { skip_footer: 1 } })).toMatchObject({ records, rejects: [] });
  });

  test("that sums another column, or stands beside a value, gives a record", async () => {
    const sum = (range) => ({ xml: `><f>SUM(${range})</f><v>2</v>` });
    const { records } = await sheet([
      ["a", "b"],
      [1, 2],
      [null, sum("A2:A2")],
      [7, sum("B2:B2")],
    ]);
    expect(records).toEqual([
      { a: 1, b: 2 },
      { a: null, b: 2 },
      { a: 7, b: 2 },
    ]);
  });

  test.each([0, null])("with no result leaves all of its array without one, where the cells hold %s", async (rest) => {
    const cells = [{ xml: '><f t="array" ref="B2:B4">A2:A4*2</f><v>0</v>' }, rest, rest, 9];
    const { records, rejects } = await column(cells, {}, { settings: '<calcPr fullCalcOnLoad="1"/>' });
    expect(records).toEqual([{ n: 4, v: 9 }]);
    expect(rejects.map(({ position }) => position.line)).toEqual([2, 3, 4]);
  });

  test("may give 0 beside other results, with a notice if the workbook awaits calculation", async () => {
    const cells = [0, 7].map((result) => ({ xml: `><f>A1</f><v>${result}</v>` }));
    const how = { settings: '<calcPr fullCalcOnLoad="1"/>' };
    expect(await column(cells, {}, how)).toMatchObject({ values: [0, 7], codes: ["EXCEL_ZERO_RESULT"] });
  });
});

test("an error cell is its text, and #N/A is null among numbers", async () => {
  const error = (text) => stored(text, ' t="e"');
  expect(await column([1, error("#N/A")])).toMatchObject({ values: [1, null], codes: ["EXCEL_ERROR_CELLS"] });
  expect(await column([1, stored("NaN")])).toMatchObject({ values: [1, null], codes: ["EXCEL_ERROR_CELLS"] });
  expect((await column([1, error("#DIV/0!")])).values).toEqual(["1", "#DIV/0!"]);
});

test("a merged range has its value in its first cell", async () => {
  const below = '<mergeCells><mergeCell ref="B2:B3"/></mergeCells>';
  const result = await column(["North", null], {}, { below });
  expect(result).toMatchObject({ values: ["North", null], codes: ["EXCEL_MERGED_ROWS"] });
});

test("a table may start anywhere, and the csv keys about headers count the sheet's rows", async () => {
  const rows = [[], [null, "Report", 5], [null, "net", "net"], [null, "in", "out"], [null, 1, 2], [null, 3, null]];
  const { records } = await sheet(rows, { csv: { skip_rows: 2, header_rows: 2 } });
  expect(records).toEqual([
    { "net in": 1, "net out": 2 },
    { "net in": 3, "net out": null },
  ]);
  await expect(sheet(rows, { csv: { delimiter: ";" } })).rejects.toThrow('has no effect on the format "excel"');
});

describe("the sheet", () => {
  const BOOK = workbookOf({
    Empty: [],
    May: [
      ["id", "kwh"],
      [1, 2],
    ],
    June: [["June 2026"], ["KWH", "id"], [4, 3]],
  });
  const idsOf = async (sheet) => (await excel(BOOK, { excel: { sheet } })).records.map(({ id }) => id);

  test("is chosen by name or number", async () => {
    expect([await idsOf("May"), await idsOf("june"), await idsOf(3)]).toEqual([[1], [3], [3]]);
  });

  test("may be every one, each read as the next file would be", async () => {
    const { lines, said } = await excel(BOOK, { excel: { sheet: "*" } });
    expect(lines).toEqual(['{"id":1,"kwh":2}', '{"id":3,"kwh":4}']);
    expect(said).toContain('Sheet "June": Passed over');
  });

  test.each([
    [undefined, "EXCEL_SHEET_AMBIGUOUS", 'several sheets have data: "May", "June"'],
    ["July", "EXCEL_SHEET_MISSING", 'it has no sheet "July", only "Empty", "May", "June"'],
    [4, "EXCEL_SHEET_MISSING", 'it has no sheet 4, only "Empty", "May", "June"'],
    [1, "FILE_EMPTY", 'its sheet "Empty" is empty'],
  ])("%s is refused", async (sheet, code, message) => {
    await expect(idsOf(sheet)).rejects.toMatchObject({ code, message });
  });
});

describe("a file is refused", () => {
  const BOOK = workbookOf({ Sheet1: [["id"], [1]] });
  const edited = (from, to) => workbookOf({ Sheet1: [["id"], [1]] }, { edit: (xml) => xml.replace(from, to) });
  test.each([
    [".xls", () => sample("libreoffice.xls"), "EXCEL_UNSUPPORTED", "Excel 97-2003 workbook (.xls)"],
    [".ods", () => sample("libreoffice.ods"), "EXCEL_UNSUPPORTED", "(.ods)"],
    [".xlsb", () => edited("xl/workbook.xml", "xl/workbook.bin"), "EXCEL_UNSUPPORTED", "(.xlsb)"],
    ["locked", () => sample("locked.xlsx"), "EXCEL_LOCKED", "locked with a password"],
    ["CSV", () => "id\n1\n", "FORMAT_MISMATCH", "CSV or plain text"],
    ["another ZIP", () => zipSync({ "a.txt": Buffer.from("a") }), "FORMAT_MISMATCH", "a ZIP archive"],
    ["cut short", () => BOOK.subarray(0, -40), "FILE_TRUNCATED", "cut short"],
    ["cut inside its sheet", () => edited("</sheetData></worksheet>", ""), "FILE_DAMAGED", "not well-formed"],
    ["out of order", () => edited('<row r="2"', '<row r="1"'), "FILE_DAMAGED", 'row "1" follows row 1'],
    ["short of a string", () => edited("><v>1", ' t="s"><v>1'), "FILE_DAMAGED", "the value of A2"],
    ["short of its styles", () => edited("/xl/styles.xml", "/xl/gone.xml"), "FILE_DAMAGED", "lacks the part"],
    ["too wide", () => edited("A2", "XFE2"), "FILE_DAMAGED", "from A to XFD"],
  ])("if it is %s", async (_, content, code, words) => {
    await expect(excel(content())).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  });

  test("as CSV, with the format to set", async () => {
    await expect(csv(BOOK)).rejects.toMatchObject({
      code: "FORMAT_MISMATCH",
      hint: expect.stringContaining('"excel"'),
    });
  });

  const LONG = { strings: [`<t>${"x".repeat(30_000)}</t>`] };
  test("if its shared strings are past their limit", async () => {
    lowerLimit("sharedStringBytes", 20_000);
    await expect(column([1], {}, LONG)).rejects.toMatchObject({ code: "EXCEL_TOO_LARGE" });
  });

  test("if its cells repeat a shared string past the limit of expansion", async () => {
    lowerLimit("zipBytes", 1_000_000);
    const cells = Array(1000).fill(stored(0, ' t="s"'));
    await expect(column(cells, {}, LONG)).rejects.toMatchObject({ message: expect.stringContaining("cells expand") });
  });
});
