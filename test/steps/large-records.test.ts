import fc from "fast-check";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { parseAroundLongLists } from "../../src/formats/json/long-lists.js";
import { withNormalKeys } from "../../src/formats/json/normal-keys.js";
import { parseTree, stringifyTree } from "../../src/formats/json/tree.js";
import { Deduplicator } from "../../src/handlers/api/deduplicator.js";
import { digest } from "../../src/lib/digest.js";
import { LIMITS, MIB } from "../../src/lib/limits.js";
import { partsReadBy } from "../../src/steps/expressions/record-parts.js";
import { Sandbox } from "../../src/steps/expressions/sandbox.js";
import { harvester } from "../support/cli.js";
import { expressions, usualRecord } from "../support/expressions.js";
import { check } from "../support/fuzz.js";
import { csv, read } from "../support/read.js";
import { jsonText, runSteps } from "../support/steps.js";
import { newWorld } from "../support/world.js";

const sandbox = new Sandbox();
afterAll(() => sandbox.close());

const listOf = (item, count) => `[${Array(count).fill(item).join()}]`;
const recordWith = (value) => `{"id":2,"v":${value}}`;

function outcomeOf(work) {
  try {
    return work();
  } catch (error) {
    return error.message;
  }
}

test("normal keys are those of a parsed record, and so are the repeated ones", async () => {
  const key = fc.constantFrom('"a"', '"\\u0061"', '"ab"', '"\\/"', ...Array.from({ length: 30 }, (_, i) => `"${i}"`));
  const value = fc.oneof(fc.constantFrom("1", "1", "12", '{"a":1}', '{"\\u0061":1,"a":1}'), jsonText.value);
  const members = fc.array(fc.tuple(key, value), { maxLength: 14, size: "max" });
  const repeating = members.map((all) => `{${[...all, ...all.slice(0, 3)].map((pair) => pair.join(":")).join()}}`);
  await check(
    fc.property(fc.oneof(jsonText.record, repeating), (json) => {
      const bytes = Buffer.from(json);
      expect(outcomeOf(() => withNormalKeys(bytes).toString())).toBe(outcomeOf(() => stringifyTree(parseTree(json))));
      expect(bytes.toString()).toBe(json);
    }),
    1000,
  );
});

test("an expression gives the same for the members that it names as for the whole record", async () => {
  let shortened = 0;
  await check(
    fc.asyncProperty(fc.oneof(...Object.values(expressions)), usualRecord, async (text, json) => {
      fc.pre(outcomeOf(() => typeof parseTree(json)) === "object");
      const parts = partsReadBy([text], Buffer.from(json)).toString();
      const [ofWhole, ofParts] = await sandbox.evaluate([text], [json, parts]);
      expect(ofParts).toEqual(ofWhole);
      if (parts.length < json.length) shortened++;
    }),
    200,
  );
  expect(shortened).toBeGreaterThan(50);
});

test("all steps take a record of a million objects in a heap that could not hold them", async () => {
  const world = await newWorld();
  await world.upload("a.jsonl", `{"id":"1"}\n{"id":"2","x":0,"v":${listOf('{"k":1,"z":2}', 1_000_000)}}\n`);
  const config = {
    source: { format: "json", columns: { id: { type: "integer" } } },
    filter: "id > 1",
    fields: ["id", "v.k"],
    contract: { required: ["id", "v"], properties: { v: { type: "array" } } },
  };
  const capped = { nodeFlags: ["--max-old-space-size=48"] };
  const { stdout } = await harvester(["run", world.configFile(config), "--json"], world.env, capped);
  expect(JSON.parse(stdout)).toMatchObject({ state: "completed", counts: { written: 1, skipped: 1 } });
  expect((await world.lines()).map(digest)).toEqual([digest(recordWith(listOf('{"k":1}', 1_000_000)))]);
});

test.each([
  [{ fields: ["id"] }, 'it has the key "k" twice, with different values'],
  [{ filter: "id > 0" }, 'filter fails: it has the key "k" twice, with different values'],
])("%j rejects a large record for a repeated key in a part that it does not read", async (keys, reason) => {
  const large = recordWith(`{"k":"${"x".repeat(MIB)}","k":1}`);
  const { lines, rejects } = await runSteps(keys, [large, '{"id":3}'], { sandbox });
  expect({ lines, reasons: rejects.map((reject) => reject.reason) }).toEqual({
    lines: ['{"id":3}'],
    reasons: [reason],
  });
});

test("only the arrays and objects that a contract looks at count towards its limit", async () => {
  const { contractContainers } = LIMITS;
  onTestFinished(() => void Object.assign(LIMITS, { contractContainers }));
  Object.assign(LIMITS, { contractContainers: 1000 });
  const records = [recordWith(listOf("{}", MIB / 2))];
  const run = (v) => runSteps({ contract: { properties: { v } } }, records);
  expect((await run({ type: "array" })).lines).toHaveLength(1);
  expect((await run({ items: { type: "object" } })).rejects.map(({ reason }) => reason)).toEqual([
    "the contract would have to check more arrays and objects than the limit of 1,000",
  ]);
});

test.each([
  [[], [], false],
  [["id"], [], true],
  [["id"], ["v.b"], false],
  [["id"], ["v.b"], true],
])(
  "a long list stays text under the key %j and the fields %j, and is indexed as if parsed",
  (key, fields, isInferred) => {
    const json = recordWith(listOf('{"b":[1],"\\u0061":{"#text":2}},3,null', MIB / 32));
    function indexed(record) {
      const texts = [];
      const meet = (...given) => {
        texts.push(given);
        return { wasMet: false, isKnown: false };
      };
      new Deduplicator({ number: 0, key, fields }, { meet }).meet({ record, mark: 0, isAtToken: false, isInferred });
      return digest(texts);
    }
    const record = parseAroundLongLists(json);
    expect(record.get("v")).toBeTypeOf("string");
    expect(indexed(record)).toBe(indexed(parseTree(json)));
  },
);

test("a large reject is stored whole, under the id that its text gives", async () => {
  const world = await newWorld();
  const raw = `x${'😀\u0002"'.repeat(MIB / 3)}😀${"😀".repeat(MIB / 4)}`;
  await world.upload("a.jsonl", `${'{"id":1}\n'.repeat(20_000)}${raw}\ny\n`);
  await world.run({ source: { format: "json" } });
  const [large, small] = await world.rejects();
  expect(large.id).toBe(digest([large.source, 0, { line: 20_001 }, raw]));
  expect([digest(large.raw), small.raw]).toEqual([digest(raw), "y"]);
});

test.each(["double", "backslash"])("a long CSV cell keeps its escapes of the kind %s", async (escape) => {
  const text = 'é"",\\\n"'.repeat(60_000);
  const cell = escape === "double" ? text.replaceAll('"', '""') : text.replace(/["\\]/g, "\\$&");
  const { records } = await csv(`id,text\n1,a\n2,"${cell}"\n3,b\n`, { csv: { escape } });
  expect(records.map(digest)).toEqual(["a", text, "b"].map((value, i) => digest({ id: i + 1, text: value })));
});

test("an XML record keeps the order of very many elements and words", async () => {
  const numbers = Array.from({ length: 10_000 }, (_, i) => String(i));
  const { records } = await read("xml", `<a>${numbers.map((number) => `<v>${number}</v>;`).join("")}</a>`);
  expect(records).toEqual([{ a: { "#text": `${numbers.join(";")};`, v: numbers } }]);
});
