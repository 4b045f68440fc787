import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { RowScanner } from "../../src/formats/csv/row-scanner.js";
import { readJson } from "../../src/formats/json/read-json.js";
import { check } from "../support/fuzz.js";
import { collect, textInChunks } from "../support/read.js";

const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 4 });

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

test("text that csv-parse takes for CSV is cut into the same rows and cells", () =>
  check(
    fc.property(
      fc.string({ unit: fc.constantFrom("a", "é", ",", ",", '"', '""', '","', "\n"), maxLength: 14 }),
      (text) => {
        const bytes = Buffer.from(`${text}\n`);
        const expected = attempt(() => parse(bytes, { relax_column_count: true, record_delimiter: "\n" }));
        fc.pre(expected !== undefined);
        const scanner = new RowScanner({ delimiter: ",", quote: '"', escape: "double", trim: false });
        const rows = [];
        for (let start = 0; start < bytes.length; start = scanner.end + 1) {
          expect(scanner.scan(bytes, start)).toBe("regular");
          rows.push(parse(scanner.tidied(bytes), { record_delimiter: "\n" })[0]);
        }
        expect(rows).toEqual(expected);
      },
    ),
    3000,
  ));

const damage = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom("", ...'"\\,:[]{}0 '));
const damaged = (text, [place, removed, added]) =>
  [...text].toSpliced(1 + (place % (text.length - 1)), removed, added).join("");
const records = fc.array(
  fc.dictionary(fc.constantFrom("a", "b]", '"'), fc.constantFrom(1, "},{", "\\", [], [{}], null)),
  { minLength: 1, maxLength: 5 },
);
const readIn = (text, pieces, options = {}) =>
  collect("json", options, (reading) => readJson(textInChunks(text, pieces), options.name ?? "sample", reading));

test("a damaged JSON document gives JSON.parse's records, or else fails or rejects", () =>
  check(
    fc.asyncProperty(records, damage, sizes, async (items, how, pieces) => {
      const text = damaged(JSON.stringify({ skipped: items, items }), how);
      const expected = attempt(() => JSON.parse(text).items);
      const result = await readIn(text, pieces, { records_path: "items" }).catch((error) => error);
      if (Array.isArray(expected)) expect(result.records).toEqual(expected);
      else if (result instanceof Error) expect(result.hint).toMatch(/./);
      else expect([text, result.rejects.length > 0 || expected !== undefined]).toEqual([text, true]);
    }),
    500,
  ));

test("of damaged JSON Lines, the records are the lines that JSON.parse takes, and the rejects the others", () =>
  check(
    fc.asyncProperty(records, damage, fc.nat(), sizes, async (items, how, which, pieces) => {
      const lines = [{}, ...items].map((item, i) =>
        i === 1 + (which % items.length) ? damaged(JSON.stringify(item), how) : JSON.stringify(item),
      );
      const values = lines.map((line) => attempt(() => JSON.parse(line)));
      const result = await readIn(`${lines.join("\n")}\n`, pieces, { name: "sample.jsonl" });
      expect(result.records).toEqual(values.filter(Boolean));
      expect(result.rejects.map(({ raw }) => raw.trim())).toEqual(
        lines.filter((_, i) => !values[i]).map((line) => line.trim()),
      );
    }),
    500,
  ));
