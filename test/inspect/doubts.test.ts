import { gzipSync } from "node:zlib";
import iconv from "iconv-lite";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { draftConfig } from "../../src/inspect/draft-config.js";
import { draftFilesConfig } from "../../src/inspect/draft-files.js";
import { draftText } from "../../src/inspect/draft/draft-text.js";
import { doubtsIn } from "../../src/inspect/draft/reader-doubts.js";
import { validateConfigText } from "../../src/schema/config/config-text.js";
import { readConfig, withValue } from "../../web/src/editor/config-text.js";
import { apiServer, reply } from "../support/api.js";
import { harvester } from "../support/cli.js";
import { inputOf } from "../support/read.js";
import { serviceWorld } from "../support/service.js";
import { workbookOf } from "../support/workbook.js";
import { newWorld, scratchFile } from "../support/world.js";
import { zipOf } from "../support/zip.js";

const ALTERNATIVE = /^( *)\/\/ ("\w+"): (.*),$/;

/** The text after a user has uncommented this alternative, and has deleted the key's present value. */
function choosing(text, alternative) {
  const lines = text.split("\n");
  const at = lines.findIndex((line) => ALTERNATIVE.test(line) && line.includes(alternative));
  const [, indent, key] = ALTERNATIVE.exec(lines[at]);
  lines[at] = lines[at].replace("// ", "");
  const from = lines.slice(0, at).findLastIndex((line) => line.startsWith(`${indent}${key}:`));
  if (from >= 0) lines.splice(from, at - from);
  return lines.join("\n");
}

const alternativesOf = (text) => text.split("\n").filter((line) => ALTERNATIVE.test(line));

function expectAllValid(text) {
  for (const one of [text, ...alternativesOf(text).map((line) => choosing(text, line))])
    expect(validateConfigText(one, "draft.json").problems ?? [], one).toEqual([]);
}

async function textOf(files) {
  const inputs = Object.entries(files).map(([name, content]) => inputOf(content, name));
  const notify = () => undefined;
  if (inputs.length === 1) return draftText(await draftConfig(inputs[0], notify));
  return draftText(await draftFilesConfig("drop", inputs, { notify, signal: new AbortController().signal }));
}

/** The records of a run, or its first error's code. */
async function outcomeOf(text, files) {
  const world = await newWorld();
  for (const file of Object.entries(files)) await world.upload(...file);
  const { errors } = await world.run({ source: parse(text).source });
  return errors[0]?.code ?? (await world.lines()).map((line) => JSON.parse(line));
}

const sheets = (named) =>
  workbookOf(Object.fromEntries(Object.entries(named).map(([name, n]) => [name, [["n"], [n]]])));
const UNCLEAR = iconv.encode("id,n\n1,Müller\n2,Åse\n", "windows-1252");
const NAMES = [
  { id: 1, n: "Müller" },
  { id: 2, n: "Åse" },
];

// prettier-ignore
test.each([
  ["date order", { "a.csv": "id,d\n1,01/02/2026\n" }, [{ id: 1, d: "01/02/2026" }], '"mdy"', [{ id: 1, d: "2026-01-02" }]],
  ["decimal mark", { "a.csv": "id;v\n1;1.250\n" }, [{ id: 1, v: "1.250" }], '"decimal": ","', [{ id: 1, v: 1250 }]],
  ["encoding", { "a.csv": UNCLEAR }, "ENCODING_AMBIGUOUS", "1252", NAMES],
  ["encoding of a folder", { "a.csv": UNCLEAR, "b.csv": "id,n\n" }, "ENCODING_AMBIGUOUS", "1252", NAMES],
  ["delimiter", { "a.csv": "a;b,c\n1;2,3\n" }, [{ a: 1, "b,c": 2.3 }], '","', [{ "a;b": "1;2", c: 3 }]],
  ["missing header", { "a.csv": "1,2\n3,4\n" }, [{ column_1: 1, column_2: 2 }, { column_1: 3, column_2: 4 }], "true", [{ 1: 3, 2: 4 }]],
  ["header over text", { "a.csv": "ann,oslo\nbob,rome\n" }, [{ ann: "bob", oslo: "rome" }], "false", [{ column_1: "ann", column_2: "oslo" }, { column_1: "bob", column_2: "rome" }]],
  ["table", { "a.csv": "a,b\n1,2\n3,4\n\nx,y,z\n5,6,7\n" }, [{ a: 1, b: 2 }, { a: 3, b: 4 }], "skip_rows", [{ x: 5, y: 6, z: 7 }]],
  ["sheet", { "a.xlsx": sheets({ May: 1, June: 2 }) }, [{ n: 1 }], "June", [{ n: 2 }]],
  ["sheet of a gzipped workbook", { "a.xlsx.gz": gzipSync(sheets({ May: 1, June: 2 })) }, "EXCEL_SHEET_AMBIGUOUS", '"sheet": 1', [{ n: 1 }]],
  ["sheet of monthly workbooks", { "a.xlsx": sheets({ May: 1 }), "b.xlsx": sheets({ June: 2, Notes: 3 }) }, [{ n: 1 }, { n: 2 }], '"*"', [{ n: 1 }, { n: 2 }, { n: 3 }]],
  ["list", { "a.json": '{"a":[{"x":1}],"b":[{"y":1},{"y":2}]}' }, [{ a: [{ x: 1 }], b: [{ y: 1 }, { y: 2 }] }], '"a"', [{ x: 1 }]],
  ["format", { "a.csv": "a,b\n1,2\n", "b.json": '{"items":[{"x":1}]}' }, [{ a: 1, b: 2 }], '"format":"json"', [{ x: 1 }]],
])("a draft that doubts the %s runs as it is, and with an alternative", async (_, files, asDrafted, choice, asChosen) => {
  const text = await textOf(files);
  expectAllValid(text);
  expect(await outcomeOf(text, files)).toEqual(asDrafted);
  expect(await outcomeOf(choosing(text, choice), files)).toMatchObject(asChosen);
});

test("one file's decimal mark is not set for another that leaves it in doubt", async () => {
  const text = await textOf({ "a.csv": "id,v\n1,1.5\n", "b.csv": "id;v\n2;1.250\n" });
  expect(parse(text).source.csv).toEqual({});
  expect(alternativesOf(text)).toHaveLength(2);
});

test("a title, or a column of codes, raises no doubt", async () => {
  const text = await textOf({ "a.csv": "Orders of May\n\ncode,name\n12E345,ann\n13E346,bob\n" });
  expect(Object.keys(JSON.parse(text).source.columns)).toEqual(["code", "name"]);
});

test.each([1, 2])("%i spreadsheets that cannot be read are kept whole, with the way out", async (count) => {
  const ods = zipOf({ mimetype: "application/vnd.oasis.opendocument.spreadsheet", "content.xml": "<a/>" });
  const text = await textOf(Object.fromEntries(["a.ods", "b.ods"].slice(0, count).map((name) => [name, ods])));
  expectAllValid(text);
  expect(text).toMatch(/OpenDocument[^]*\.xlsx[^]*"format": "other",\n *\/\/ "format": "excel",/);
});

test("a draft with no doubt is plain JSON, also beside a README and an open workbook's owner file", async () => {
  const text = await textOf({ "a.xlsx": sheets({ May: 1 }), "~$a.xlsx": "\x03ann", "README.md": "Hello" });
  expect(JSON.parse(text).source).toMatchObject({ format: "excel", exclude: ["*.md"] });
});

test.each(["\n", "\r", "\u2028", "\u2029", "\x85", "\u202e", "\x1b", "*/", '"', "\\"])(
  "a name with %j stays in its comment",
  (mark) => {
    const config = { id: "a", source: { type: "file", format: "excel" } };
    const name = `x${mark}"sheet": 2,`;
    const text = draftText({ config, doubts: [{ key: "source.excel.sheet", reason: name, alternatives: [name] }] });
    expect(text.replaceAll("\n", "")).toMatch(/^[ -~]*$/);
    expect(parse(text).source.excel).toEqual({});
    expect(parse(choosing(text, '"sheet": "x')).source.excel).toEqual({ sheet: name });
  },
);

test("a file or a column that is named like a setting raises no doubt about it", async () => {
  const text = await textOf({ "csv.header\n.csv": "id,csv.trim to true\n1,01/02/2026\n" });
  expectAllValid(text);
  expect(alternativesOf(text).map((line) => line.trim())).toEqual([
    '// "date_order": "dmy",',
    '// "date_order": "mdy",',
  ]);
});

test("each value that a reader's message proposes is an alternative", () => {
  const doubts = doubtsIn("To join them, set csv.header_rows to 3. If they are records, set it to 1.", "a.csv");
  expect(doubts).toMatchObject([{ key: "source.csv.header_rows", alternatives: [3, 1] }]);
});

test("REST and the console's editor take a draft with comments", async () => {
  const text = await textOf({ "a.csv": "id,d\n1,01/02/2026\n" });
  const { ok, id, at } = await serviceWorld("folder");
  const edited = withValue(withValue(text, "id", id), "source.csv.date_order", "dmy");
  expect(readConfig(edited)).toMatchObject({ id, source: { csv: { date_order: "dmy" } } });
  await ok(`PUT ${at}`, edited);
  await ok(`PUT ${at}/uploads/a.csv`, "id,d\n1,01/02/2026\n");
  expect((await ok("POST /v1/draft", edited)).source).toMatchObject({ format: "csv", csv: { date_order: "dmy" } });
});

test("a URL's draft doubts only what the reply leaves open, and no comment holds a credential", async () => {
  const archive = zipOf({ "a.xlsx": sheets({ May: 1 }), "b.xlsx": sheets({ May: 2 }), "c.json": "[{}]" });
  const api = await apiServer(({ path }) => {
    if (path === "/drop.zip") return reply(200, archive, { "content-type": "application/zip" });
    const paging = { "/linked": { next: "/linked?p=2" }, "/counted": { total: 9 } }[path];
    return { items: [{ n: 1 }, { n: 2 }], ...paging };
  });
  const env = {
    ...(await newWorld()).env,
    HARVESTER_SECRET_DROP_API_KEY: "query-key",
    HARVESTER_SECRET_DROP_DOOR: "door-key",
  };
  const init = async (path) =>
    (await harvester(["init", `${api.url}${path}?api_key=hunter-two`, "-H", "X-Door: hunter-three"], env)).stdout;
  const drafts = await Promise.all(["/linked", "/counted", "/all.json", "/drop.zip"].map(init));
  const [linked, counted, document, zip] = drafts;
  drafts.forEach(expectAllValid);
  expect(drafts.join()).not.toContain("hunter");
  expect(JSON.parse(linked).source.pagination.type).toBe("next-url");
  expect(parse(choosing(counted, "offset")).source.pagination).toMatchObject({ type: "offset", total_path: "total" });
  expect(parse(choosing(document, '"type":"url"')).source).toMatchObject({ format: "json", records_path: "items" });

  await harvester(["run", scratchFile("draft.json", zip)], env);
  expect((await harvester(["cat", "drop"], env)).stdout).toBe('{"n":1}\n{"n":2}\n');
});
