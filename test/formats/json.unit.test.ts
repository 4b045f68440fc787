import { describe, expect, test } from "vitest";
import { read } from "../support/read.js";

const json = (content, options) => read("json", content, options);
const [A, B] = ['{"id":9007199254740993,"v":1.10}', '{"id":2,"v":-98765432109876543210.0001e-400}'];

test.each([
  ["an array", `[${A},${B}]`],
  ["an indented array with a BOM", `\ufeff[\r\n  ${A.replace(",", ",\r\n\t")} ,\r\n  ${B}\r\n]\r\n`],
  ["JSON Lines", `${A}\n${B}\n`],
  ["JSON Lines with blank lines, CR and no last line end", `\n${A}\r \r\n${B.replace(":", ": ")}`],
  ["indented objects in a row", `${A.replace("{", "{\n")}\n${B.replace("{", "{\n")}\n`],
  ["arrays appended to a file", `[${A}]\n[${B}]\n`],
])("%s keeps every digit", async (_, content) => {
  expect(await json(content)).toMatchObject({ lines: [A, B], rejects: [] });
});

test("an object is one record, and keys and escapes stay as they are", async () => {
  const record = '{"2":"a b","1":"\\u00e9\\ud800\\"","__proto__":{"constructor":[]},"items":[{}]}';
  expect((await json(record)).lines).toEqual([record]);
  expect((await json(record, { fields: ["2", "1", "__proto__.constructor", "items"] })).lines).toEqual([record]);
});

test.each([
  [`{"id":\n${A}\n{'x':1}\n${B}\n`, [1, 3]],
  [`not json\n${A}\n${B}\n`, [1]],
  [`${A}\n{"v":NaN}\n{"v":01}\n{"v":1} x\n{"v":"\t"}\n${B}\n`, [2, 3, 4, 5]],
])("broken lines of %j are rejected", async (content, lines) => {
  const result = await json(content);
  expect(result.lines).toEqual([A, B]);
  expect(result.rejects).toMatchObject(
    lines.map((line) => ({ position: { line }, raw: content.split("\n")[line - 1] })),
  );
});

test.each([
  [`[${A},\n${B},\n]`, "JSON_INVALID", "line 3"],
  [`[${A}\n${B}]`, "JSON_INVALID", "line 2"],
  [`[${A}] trailing`, "JSON_INVALID", "trailing"],
  [`[\n${A},\n${B}\n`, "FILE_TRUNCATED", "line 4"],
  [`${A}\n${B.slice(0, -5)}`, "FILE_TRUNCATED", "last line"],
])("%j fails as %s", async (content, code, message) => {
  await expect(json(content)).rejects.toMatchObject({ code, message: expect.stringContaining(message) });
});

test("no part of a document is read as if it were whole", async () => {
  const document = `{"meta":{"n":[1,true]},"data":[${A},${B}],"end":"x"}`;
  for (let length = 1; length < document.length; length++) {
    await expect(json(document.slice(0, length), { records_path: "data" })).rejects.toHaveProperty("code");
  }
});

describe("records_path", () => {
  test.each([
    ["data.items", `{"items":[0],"data":{"skip":{"items":[0]},"it\\u0065ms":[${A},${B}]},"after":1}`, [A, B]],
    ["data.items[]", `{"data":{"items":[${A}]}}`, [A]],
    ["data", `{"data":${A}}`, [A]],
    ["data", '{"data":null}', []],
    ["data", `{"data":[${A}]}\n{"data":[${B}]}\n`, [A, B]],
    ["[].rows", `[{"rows":[${A}]},{"rows":[]},{"rows":[${B}]}]`, [A, B]],
    ['"a.b"', `{"a.b":[${A}]}`, [A]],
  ])("%s in %s", async (records_path, content, lines) => {
    expect(await json(content, { records_path })).toMatchObject({ lines, rejects: [] });
  });

  test("an element that lacks the rest of the path is a reject", async () => {
    const { lines, rejects } = await json(`{"features":[{"attributes":${A}},{"other":1}]}`, {
      records_path: "features[].attributes",
    });
    expect([lines, rejects]).toMatchObject([[A], [{ position: { record: 2 }, raw: '{"other":1}' }]]);
  });

  test("one that is absent lists the keys found", async () => {
    await expect(json('{"data":{"rows":[],"next":null}}', { records_path: "data.items" })).rejects.toThrow(
      '"data" has no key "items"; its keys are: "rows", "next"',
    );
  });

  test("a value before the records may be larger than a record may be", async () => {
    const big = `[${`"${"x".repeat(1000)}",`.repeat(40_000)}0]`;
    expect((await json(`{"skip":${big},"data":[${A}]}`, { records_path: "data" })).lines).toEqual([A]);
  });
});

describe("steps", () => {
  const ORDER =
    '{"id":9007199254740993,"site":{"city":"Kiel","zip":"024"},"tags":[{"name":"a","n":"1"},{"n":"2"}],"gone":null}';

  test("fields keep nesting and digits, and report one that no record has", async () => {
    const { lines, said } = await json(ORDER, { fields: ["id", "site.city", "tags[].name", "gone.x", "site.land"] });
    expect(lines).toEqual(['{"id":9007199254740993,"site":{"city":"Kiel"},"tags":[{"name":"a"},{}],"gone":null}']);
    expect(said).toMatch(/"gone.x"[^]*"site.land"/);
  });

  test("columns type nested values", async () => {
    const { lines } = await json(ORDER, {
      columns: { id: { type: "string" }, "tags[].n": { type: "integer" } },
      fields: ["id", "tags.n"],
    });
    expect(lines).toEqual(['{"id":"9007199254740993","tags":[{"n":1},{"n":2}]}']);
  });

  test("a key with two values is a reject, not a choice", async () => {
    expect((await json('{"a":1,"a":2}', { fields: ["a"] })).rejects).toMatchObject([
      { reason: expect.stringContaining('"a" twice') },
    ]);
  });

  test.each([
    [{ required: ["constructor"] }, '{"constructor":1}', "{}"],
    [{ properties: { p: { multipleOf: 0.01 } } }, '{"p":19.99}', '{"p":19.999}'],
    [{ properties: { d: { format: "date" } } }, '{"d":"2026-06-13"}', '{"d":"13.06.2026"}'],
    [
      { $schema: "http://json-schema.org/draft-07/schema#", properties: { id: { type: "integer" } } },
      '{"id":9007199254740993}',
      '{"id":1.5}',
    ],
  ])("the contract %j passes %s as it is, and rejects %s", async (contract, good, bad) => {
    expect(await json(`${good}\n${bad}\n`, { contract })).toMatchObject({
      lines: [good],
      rejects: [{ position: { line: 2 }, raw: bad }],
    });
  });
});
