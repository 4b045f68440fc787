import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { RowBuilder } from "../../src/formats/excel/row-builder.js";
import { SheetLines } from "../../src/formats/excel/sheet-lines.js";
import { openWorkbook } from "../../src/formats/excel/workbook.js";
import { inputOf } from "../support/read.js";
import { check } from "../support/fuzz.js";
import { workbookOf } from "../support/workbook.js";

const STRINGS = ["North", "", "007", 'a,"b"', "é\n", "x".repeat(20_000)].map((text) => `<t>${text}</t>`);
const FORMATS = [14, 22, 21, 46, "00000"];

const text = fc.string({
  unit: fc.constantFrom(...'0 1 a a True fAlse - \u00a0 é , " _x000D_ &amp; &lt; &#65; \n \r'.split(" "), " "),
  maxLength: 4,
});
const serial = fc
  .tuple(
    fc.oneof(fc.integer({ min: -2, max: 70 }), fc.nat(3_000_000)),
    fc.nat(86_400),
    fc.constantFrom(0, 0, 0.0005, 0.25),
  )
  .map(([day, second, fraction]) => day + (second + fraction) / 86_400);
const number = fc.oneof(
  fc.integer().map(String),
  fc.nat(3_000_000).map(String),
  serial.map(String),
  serial.map((value) => value.toPrecision(17)),
  fc.double({ noNaN: true }).map(String),
  fc.stringMatching(/^-?[0-2]{1,3}\.[0-2]{1,14}$/),
  fc.constantFrom("0", "-0", "00", "1.", ".5", "1E-3", " 1", "", "0.0000001", "12345678901234567890"),
);
const valueOf = (type, values) => values.map((value) => [type, `<v>${value}</v>`]);
const content = fc.oneof(
  { weight: 6, arbitrary: valueOf("", number) },
  valueOf(' t="n"', number),
  valueOf(' t="s"', fc.nat(STRINGS.length - 1)),
  valueOf(' t="b"', fc.constantFrom(0, 1, "true")),
  valueOf(' t="e"', fc.constant("#N/A")),
  valueOf(' t="d"', fc.constantFrom("2026-06-13", "2026-06-13T08:00:00Z")),
  valueOf(' t="str"', text),
  text.map((value) => [' t="inlineStr"', `<is><t xml:space="preserve">${value}</t></is>`]),
  fc.constant(["", ""]),
);
const formula = fc.oneof(
  { weight: 12, arbitrary: fc.constant("") },
  fc.constantFrom("<f>A1&amp;B1</f>", '<f t="shared" si="0"/>', "<f>SUM(A1:A1)</f>", '<f t="array" ref="B2:C6">A1</f>'),
);
const cell = fc.record({ content, formula, style: fc.nat(FORMATS.length + 3), gap: fc.nat(1) });
const book = fc.record({
  rows: fc.array(fc.record({ cells: fc.array(cell, { maxLength: 5 }), gap: fc.nat(1) }), {
    maxLength: 40,
    size: "max",
  }),
  hasReferences: fc.boolean(),
  hasPrefix: fc.boolean(),
  settings: fc.constantFrom("", '<workbookPr date1904="1"/>', '<calcPr fullCalcOnLoad="1"/>'),
  trustsZero: fc.boolean(),
});

function xmlOf({ rows, hasReferences, hasPrefix }) {
  let row = 0;
  const xml = rows.map(({ cells, gap }) => {
    row += 1 + gap;
    let column = 0;
    const inner = cells.map(({ content: [type, value], formula, style, gap }) => {
      column += 1 + gap;
      const reference = hasReferences ? ` r="${String.fromCharCode(64 + column)}${row}"` : "";
      return `<c${reference}${style <= FORMATS.length ? ` s="${style}"` : ""}${type}>${formula}${value}</c>`;
    });
    return `<row${hasReferences ? ` r="${row}"` : ""} spans="1:5">${inner.join("")}</row>`;
  });
  return hasPrefix ? xml.join("").replace(/<(\/?)/g, "<$1x:") : xml.join("");
}

async function linesOf(workbook, trustsZero, fastPath) {
  const builder = new RowBuilder(workbook, trustsZero);
  const options = { width: 4, fastPath, skipRows: 1000, countsFooter: false };
  const chunks = [];
  for await (const chunk of new SheetLines(workbook, workbook.sheets[0], builder, options).chunks()) chunks.push(chunk);
  const notices = [];
  builder.notes.report((code, message) => notices.push(message));
  return { lines: Buffer.concat(chunks).toString(), notices: notices.sort() };
}

test("the kernel writes the lines and notices that the row builder writes", async () => {
  const closed = vi.spyOn(RowBuilder.prototype, "closeRow");
  const rowsBuilt = { true: 0, false: 0 };
  const property = fc.asyncProperty(book, async (drawn) => {
    const how = { strings: STRINGS, formats: FORMATS, settings: drawn.settings };
    const workbook = await openWorkbook(inputOf(workbookOf({ Sheet1: xmlOf(drawn) }, how)));
    const results = [];
    for (const fastPath of [true, false]) {
      closed.mockClear();
      results.push(await linesOf(workbook, drawn.trustsZero, fastPath));
      rowsBuilt[fastPath] += closed.mock.calls.length;
    }
    expect(results[0]).toEqual(results[1]);
  });
  await check(property, 200);
  expect(rowsBuilt.true).toBeLessThan(rowsBuilt.false / 2);
});

test("the kernel gives each decimal the shortest digits of the nearest double", async () => {
  const digits = fc.stringMatching(/^[1-9]\d{14,17}$/);
  const decimal = fc.oneof(
    fc.tuple(digits, fc.integer({ min: 1, max: 14 })).map(([all, at]) => `${all.slice(0, at)}.${all.slice(at)}`),
    fc.tuple(digits, fc.integer({ min: 1, max: 7 })).map(([all, scale]) => `-${all[0]}.${all.slice(1)}E-${scale}`),
    fc.integer({ min: 1 }).map((cents) => (cents / 100).toPrecision(17)),
  );
  const property = fc.asyncProperty(fc.array(decimal, { minLength: 1000, maxLength: 1000 }), async (decimals) => {
    const xml = decimals.map((value) => `<row><c><v>${value}</v></c></row>`).join("");
    const { lines } = await linesOf(await openWorkbook(inputOf(workbookOf({ Sheet1: xml }))), true, true);
    expect(lines.trimEnd().split("\n")).toEqual(decimals.map((value) => `${Number(value)},,,`));
  });
  await check(property, 10);
});

test("shared strings are the same with and without saxes", async () => {
  const property = fc.asyncProperty(fc.array(text), async (texts) => {
    const stringsOf = async (attribute) => {
      const strings = texts.map((value) => `<t${attribute}>${value}</t>`);
      const workbook = await openWorkbook(inputOf(workbookOf({ Sheet1: "" }, { strings })));
      return texts.map((_, index) => workbook.strings.get(index));
    };
    expect(await stringsOf("")).toEqual(await stringsOf(' unusual=""'));
  });
  await check(property, 50);
});

test("rows cross the slices of a long sheet, and one is longer than a slice", async () => {
  const row = (value) => `<row><c t="s"><v>5</v></c><c t="str"><v>${value}</v></c></row>`;
  const xml = Array.from({ length: 300 }, (_, index) => row("é".repeat(index === 150 ? 400_000 : 1500 + index)));
  const workbook = await openWorkbook(inputOf(workbookOf({ Sheet1: xml.join("") }, { strings: STRINGS })));
  const { lines } = await linesOf(workbook, true, true);
  expect(lines.split("\n")).toHaveLength(301);
  expect(lines === (await linesOf(workbook, true, false)).lines).toBe(true);
});
