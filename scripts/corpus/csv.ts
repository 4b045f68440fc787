import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { textOf } from "../../src/formats/json/tree.js";
import { codeOf } from "../../src/lib/problem.js";
import { type Checks, readFile, type Result } from "./read.js";

type Table = Record<string, string>[];

/** Pollock files that cannot give the clean table, with the notice or error that must name the cause. */
const EXPLAINED: Record<string, string> = {
  "file_quotation_char_0x27.csv": "CSV_STRAY_QUOTES",
  "file_field_delimiter_0x20.csv": "CSV_DIALECT_GUESSED",
  "file_no_payload.csv": "FILE_EMPTY",
  "row_extra_quote0_col0.csv": "CSV_HEADER_DAMAGED",
  "row_field_delimiter_0_0x20.csv": "CSV_NO_HEADER",
  "row_less_sep_row0_col1.csv": "CSV_HEADER_SHORT",
  "row_more_sep_row0_col0.csv": "CSV_SHORT_ROWS",
  "row_less_sep_row5_col6.csv": "CSV_SHORT_ROWS",
};

const csvFiles = (folder: string): string[] => readdirSync(folder).filter((name) => name.endsWith(".csv"));
const readJson = <T>(path: string): T => JSON.parse(readFileSync(path, "utf8")) as T;

function asText({ records }: Result): Table {
  return records.map((record) =>
    Object.fromEntries([...record].map(([key, leaf]) => [key, leaf === "null" ? "" : textOf(leaf as string)])),
  );
}

/** The expected tables keep dates as typed; Harvester gives ISO 8601. */
function isoDates(table: Table, order: "dmy" | "mdy"): Table {
  const iso = (cell: string): string =>
    cell.replace(/^(\d\d?)\/(\d\d?)\/(\d{4})$/, (_, a: string, b: string, year: string) =>
      [year, ...(order === "dmy" ? [b, a] : [a, b]).map((part) => part.padStart(2, "0"))].join("-"),
    );
  return table.map((row) => Object.fromEntries(Object.entries(row).map(([key, cell]) => [key, iso(cell)])));
}

export function* csvChecks(root: string): Checks {
  const [spectrum, csvw, pollock] = ["csv-spectrum", "w3c-csvw", "pollock"].map((name) => join(root, name)) as [
    string,
    string,
    string,
  ];
  for (const name of csvFiles(spectrum)) {
    yield [
      `csv-spectrum/${name}`,
      async () => {
        const expected = readJson<Table>(join(spectrum, name.replace(".csv", ".json")));
        assert.deepEqual(asText(await readFile(join(spectrum, name), { format: "csv" })), expected);
      },
    ];
  }
  for (const name of csvFiles(csvw)) {
    yield [
      `w3c-csvw/${name}`,
      async () => {
        const { tables } = readJson<{ tables: { row: { describes: Table }[] }[] }>(
          join(csvw, name.replace(".csv", ".json")),
        );
        const rows = asText(await readFile(join(csvw, name), { format: "csv" }));
        const filled = rows.map((row) => Object.fromEntries(Object.entries(row).filter(([, cell]) => cell !== "")));
        assert.deepEqual(
          filled,
          isoDates(
            tables[0]!.row.map(({ describes }) => describes[0]!),
            "mdy",
          ),
        );
      },
    ];
  }
  for (const name of csvFiles(join(pollock, "csv"))) yield [`pollock/${name}`, () => checkPollock(pollock, name)];
}

async function checkPollock(folder: string, name: string): Promise<string | void> {
  const cause = EXPLAINED[name];
  const reading = readFile(join(folder, "csv", name), { format: "csv" });
  if (cause) {
    const codes = await reading.then(
      ({ notices }) => notices.map(({ code }) => code),
      (error: unknown) => [codeOf(error)],
    );
    assert.ok(codes.includes(cause), `expected ${cause}, got ${codes.join(", ")}`);
    return cause;
  }
  const result = await reading;
  const [header = [], ...rows]: string[][] = parse(readFileSync(join(folder, "clean", name)), {
    relax_column_count: true,
  });
  const hasHeader = name !== "file_no_header.csv";
  // Where the header is written several times, the clean table joins the copies.
  const names = header.map((cell, index) => (hasHeader ? cell.split(" ")[0]! : `column_${index + 1}`));
  const width = hasHeader ? names.length : names.length - 1;
  const clean = (hasHeader ? rows : [header, ...rows]).map((row) =>
    Object.fromEntries(names.slice(0, width).map((key, i) => [key, row[i]!])),
  );
  const expected = isoDates(clean, "dmy");
  // A second table under the same header is more rows of the first, and the clean table lacks them.
  if (name === "file_multitable_same.csv") assert.equal(result.records.splice(clean.length).length, clean.length - 1);
  const rejected = new Set(result.rejects.map(({ position }) => position.line! - 2));
  assert.deepEqual(
    asText(result),
    expected.filter((_, index) => !rejected.has(index)),
  );
  if (!name.includes("multitable")) assert.ok(rejected.size < 10, "undamaged rows were rejected");
  return rejected.size > 0 ? `${rejected.size} rejected` : undefined;
}
