import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { WINDOW_BYTES } from "../../src/formats/json/copier-layout.js";
import { JsonDocument } from "../../src/formats/json/lookup.js";
import { readJson } from "../../src/formats/json/read-json.js";
import { RecordSink } from "../../src/formats/json/record-sink.js";
import { JsonWalker } from "../../src/formats/json/walker.js";
import { stringifyTree } from "../../src/formats/json/tree.js";
import { DEFAULT_TUNING } from "../../src/formats/read-context.js";
import { check } from "../support/fuzz.js";
import { read, textInChunks } from "../support/read.js";

afterEach(() => vi.restoreAllMocks());

const toAscii = (json) => json.replace(/[^\0-\x7f]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const IN_ONE_LINE = {
  compact: (value) => JSON.stringify(value),
  python: (value) => toAscii(JSON.stringify(value, undefined, 1).replace(/,\n */g, ", ").replace(/\n */g, "")),
  padded: (value) => JSON.stringify(value, undefined, "\t").replaceAll("\n", " "),
};
const SPELLINGS = {
  ...IN_ONE_LINE,
  pretty: (value) => JSON.stringify(value, undefined, 2),
  windows: (value) => JSON.stringify(value, undefined, 10).replaceAll("\n", "\r\n"),
};

const leaf = fc.constantFrom(0, -1.5, 1e21, 12345, true, false, null, "", "},{", '"],[\\', "é😀\n", "long ".repeat(9));
const key = fc.constantFrom("a", "b", "data", "é", 'q"', "k".repeat(31), "k".repeat(32), "k".repeat(40));
const { value, object } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 2 }, leaf, leaf, fc.array(tie("value"), { maxLength: 3 }), tie("object")),
  object: fc.dictionary(key, tie("value"), { maxKeys: 3 }),
}));
const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 25 }, { arbitrary: value, weight: 1 });
const listOf = (item, maxLength) => fc.array(mostly(item), { maxLength, size: "max" });
const under = (name, inner) => fc.tuple(object, inner, leaf).map(([before, it, z]) => ({ ...before, [name]: it, z }));

/** Paths, each with values that mostly have it. */
const shapesWith = (length) => [
  [undefined, object],
  [undefined, listOf(object, length)],
  ["[]", listOf(value, length)],
  ["data", under("data", mostly(listOf(object, length)))],
  ["data", under("data", mostly(object))],
  ["data.é[]", under("data", under("é", listOf(object, length)))],
  ["data[].b", under("data", listOf(under("b", object), length))],
  ["[].data[].b", listOf(under("data", listOf(under("b", listOf(object, 2)), 3)), length)],
  ["[][]", listOf(listOf(value, 3), length)],
];
const PIECES = [
  ...'{}[]:,"\\ \t\r\n\0\x1f-+.e0',
  '"data":[],',
  '"d\\u0061ta":{},',
  "[".repeat(70) + "]".repeat(70) + ",",
];
const edits = fc.oneof(
  fc.constant([]),
  fc.array(fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom("", ...PIECES)), { maxLength: 2 }),
);
const edited = (text, changes) =>
  changes.reduce((now, [at, cut, piece]) => [...now].toSpliced(at % (now.length + 1), cut, piece).join(""), text);

const filesOf = (name, listLength, maxLength, spellings) =>
  fc
    .constantFrom(...shapesWith(listLength))
    .chain(([path, values]) =>
      fc.tuple(
        fc.constant(path),
        fc.array(values, { minLength: 1, maxLength, size: "max" }),
        fc.constantFrom(...Object.values(spellings)),
        fc.constantFrom("\n", "\r\n", "\r", "\n\n", " \n\t"),
        fc.boolean(),
        edits,
      ),
    )
    .map(([records_path, values, spell, lineEnd, isEnded, changes]) => ({
      text: edited(values.map(spell).join(lineEnd) + (isEnded ? lineEnd : ""), changes),
      name,
      records_path,
    }));
const files = fc.oneof(filesOf("a.json", 30, 2, SPELLINGS), filesOf("a.jsonl", 3, 20, IN_ONE_LINE));

// How much of the text after a fault is quoted depends on where the chunk ends.
const errorOf = ({ code, message }) => ({ code, message: message.replace(/, at .*/s, "") });

/** All that the reader yields, with the origin of each record. */
async function outcome({ text, name, records_path }, tuning, chunkSizes = [Infinity]) {
  const readContext = {
    options: { records_path },
    keepsOrigins: true,
    decoded: 0,
    tuning: { ...DEFAULT_TUNING, ...tuning },
  };
  const found = { lines: "", origins: [], rejects: [] };
  try {
    for await (const block of readJson(textInChunks(text, chunkSizes), name, readContext)) {
      found.lines += block.lines.toString();
      found.origins.push(...Array.from({ length: block.count }, (_, index) => block.origin(index)));
      found.rejects.push(...block.rejects);
    }
  } catch (error) {
    return errorOf(error);
  }
  return { ...found, decoded: readContext.decoded };
}

test("the kernel and the walker give the same records, rejects and errors, in any chunks and blocks", () =>
  check(
    fc.asyncProperty(
      files,
      fc.integer({ min: 1, max: 300 }),
      fc.integer({ min: 40, max: 900 }),
      async (file, chunk, blockBytes) => {
        const reference = await outcome(file, { fastPath: false });
        expect(await outcome(file, {}, [chunk])).toEqual(reference);
        expect(await outcome(file, { blockBytes })).toEqual(reference);
      },
    ),
    600,
  ));

test("an inner list whose elements look like those of the outer one is not taken for it", async () => {
  const text = JSON.stringify({ data: [{ b: Array(500).fill({ b: { a: 1 } }) }] });
  const { lines } = await outcome({ text, name: "a.json", records_path: "data[].b" }, { blockBytes: 200 });
  expect(lines).toBe('{"b":{"a":1}}\n'.repeat(500));
});

test.each([true, false])("a CRLF that two chunks share is one line break (fast path: %s)", async (fastPath) => {
  const file = { text: "[\r\n{},\r\n{},\r\nx]", name: "a.json" };
  expect(await outcome(file, { fastPath }, [1])).toMatchObject({ message: "its JSON is broken on line 4" });
});

const record = (id) => ({ id, a: id % 997 ? 'Köln "Süd"\n' : id, lines: [{ id: 1.5 }, { id: null }], ok: true });
const records = Array.from({ length: 12_000 }, (_, id) => record(id));
const LAYOUTS = [
  ["a list", undefined, records],
  ["a list in an envelope", "result.data", { meta: [{}, {}], result: { data: records }, more: [{}, {}] }],
  ["a record in each element", "edges[].node", { edges: records.map((node) => ({ cursor: "x", node })) }],
];
const lines = records.map((item) => JSON.stringify(item));

test.each(LAYOUTS.flatMap((layout) => Object.keys(SPELLINGS).map((spelling) => [spelling, ...layout])))(
  "nearly all of a %s document with %s is converted in blocks, by the kernel",
  async (spelling, _, records_path, document) => {
    const slowRecords = vi.spyOn(RecordSink.prototype, "add");
    const passOver = vi.spyOn(JsonWalker.prototype, "passOver");
    const text = SPELLINGS[spelling](document);
    const result = await read("json", text, { records_path, tuning: { blockBytes: Math.ceil(text.length / 30) } });
    expect(result.lines.join("\n")).toBe(spelling === "python" ? toAscii(lines.join("\n")) : lines.join("\n"));
    expect(slowRecords.mock.calls.length).toBeLessThan(10);
    expect(passOver.mock.calls.length).toBeGreaterThan(24);
  },
);

test.each([
  ["JSON Lines", undefined, (item) => `${JSON.stringify(item)}\n`],
  ["JSON Lines from Python on Windows", undefined, (item) => `${IN_ONE_LINE.python(item)}\r\n`],
  ["JSON Lines with records_path", "data", (item) => `${JSON.stringify({ at: 1, data: [item] })}\n\n`],
  ["documents in a row", undefined, (item) => `${SPELLINGS.pretty(item)}\n`],
])("the kernel takes nearly all records of %s", async (_, records_path, spell) => {
  const slowRecords = vi.spyOn(RecordSink.prototype, "add");
  const result = await read("json", records.map(spell).join(""), { records_path });
  expect(result.lines.length).toBe(records.length);
  expect(slowRecords.mock.calls.length).toBeLessThan(10);
});

test("threads, which apply the steps too, change no record, position or error", async () => {
  const text = SPELLINGS.windows({ data: records.slice(0, 3000), more: records.slice(0, 500) });
  const contract = { properties: { a: { type: "string" } } };
  const readWith = (content, tuning) =>
    read("json", content, { records_path: "data", fields: ["a", "lines.id"], contract, tuning });
  const onThreads = { blockBytes: 50_000, threads: 2, threadedBytes: 0 };
  const whole = await readWith(text, onThreads);
  expect(whole).toEqual(await readWith(text, { fastPath: false }));
  expect(whole.rejects.map(({ position }) => position.record)).toEqual([1, 998, 1995, 2992]);

  const broken = text.replace('"id": 2900,', '"id": NaN,');
  const line = broken.slice(0, broken.indexOf("NaN")).split("\n").length;
  expect(await readWith(broken, onThreads).catch(errorOf)).toEqual({
    code: "JSON_INVALID",
    message: `its JSON is broken on line ${line}`,
  });
});

test.each([
  ["a.json", (texts) => `[${texts.join(",\r\n")}]`],
  ["a.json", (texts) => `[${texts.join(",\r\n")},\r\n]`],
  ["a.jsonl", (texts) => texts.join("\r\n")],
])("%s may be larger than the kernel's window, and so may a record", async (name, join) => {
  const sizes = [0, 0.3, 0.3, 0, 0.6, 1.1, 0, 0.2, 0];
  const texts = sizes.map((size, a) => `{"a": ${a}, "b": "${"x".repeat(size * WINDOW_BYTES)}"}`);
  const file = { text: join(texts), name };
  const [fast, reference] = [
    await outcome(file, { blockBytes: 4 * WINDOW_BYTES }),
    await outcome(file, { fastPath: false }),
  ];
  expect(JSON.stringify(fast) === JSON.stringify(reference)).toBe(true);
});

test("documents that take turns in the kernel are checked and searched as JSON.parse would", () =>
  check(
    fc.property(fc.array(fc.tuple(object, edits), { maxLength: 3 }), (cases) => {
      const texts = cases.map(
        ([data, changes]) => " ".repeat(1024) + edited(SPELLINGS.pretty({ data, next: [1] }), changes),
      );
      const documents = texts.map((text) => JsonDocument.of(Buffer.from(text)));
      for (const [i, text] of texts.entries()) {
        let parsed;
        try {
          parsed = JSON.parse(text);
        } catch {
          expect(documents[i]).toBeUndefined();
          continue;
        }
        const next = documents[i].get(["next"]);
        expect(next && JSON.parse(stringifyTree(next))).toEqual(parsed.next);
      }
    }),
    500,
  ));
