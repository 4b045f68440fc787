import { readFileSync } from "node:fs";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { slowPartsOf } from "../../src/inspect/slow-parts.js";
import { FUNCTIONS } from "../../src/steps/compiled/expressions/functions.js";
import { ExpressionList } from "../../src/steps/expressions/expression-list.js";
import { Sandbox } from "../../src/steps/expressions/sandbox.js";
import { harvester } from "../support/cli.js";
import { FILE, runSteps, watchReference } from "../support/steps.js";
import { newWorld, scratchFile } from "../support/world.js";

const sandbox = new Sandbox();
afterAll(() => sandbox.close());

const ORDER =
  '{"id":1234567890123456789,"total":100.00,"zero":-0,"lat":52.520006599999995,"k":1e3,"town":"Köln","note":"a \\"b\\"\\n\\u00e4","gone":null,"at":"2024-02-29T07:08:09Z","items":[{"sku":"a-1","qty":2,"price":1.10},{"sku":"b-2","qty":1.0,"price":0.00}]}';

/** The value's JSON from the compiled form alone: with no sandbox, a deferred record fails the call. */
async function compiledValue(expression, record = ORDER) {
  const [[json]] = await new ExpressionList([expression], undefined, true).evaluate([record]);
  return json;
}

async function referenceValue(expression, record = ORDER) {
  const [outcome] = await sandbox.evaluate([expression], [record]);
  return outcome.failure ?? outcome[0];
}

test.each([
  ["[id, total, zero, lat, k, gone, missing]", "[1234567890123456789,100.00,-0,52.520006599999995,1e3,null]"],
  ["[total * 1, -zero, k + 0, $number(total), $max(items.price), 1.10]", "[100,0,1000,100,1.1,1.1]"],
  ["[items[0].price, 2.2 / 2]", "[1.10,1.1]"],
  ["($t := total; zero ? 1 : $t)", "100.00"],
  ["$map($filter(items, function($v) { $v.price }), function($v) { $v.price })", "1.10"],
  ["$merge([items[1], {'qty': $$.total, 'new': true}])", '{"sku":"b-2","qty":100.00,"price":0.00,"new":true}'],
  ["items[0] ~> |$|{'net': qty * price}, 'sku'|", '{"qty":2,"price":1.10,"net":2.2}'],
  ["[id = 1234567890123456789, id > 1234567890123456788, lat < 52.5200066, total = 100]", "[true,true,true,true]"],
  ["[id & '/' & total, $round(lat, 2), id + 1]", '["1234567890123456789/100",52.52,1234567890123456790]'],
  ["[$uppercase(town), note, $length(note), town = 'Köln']", '["KÖLN","a \\"b\\"\\nä",7,true]'],
  ["[gone = null, missing = 1, $exists(gone), missing ?? 'x', gone ?: 'y']", '[true,false,true,"x","y"]'],
  ["items[price > 0].{'sku': $substringAfter(sku, '-'), 'net': qty * price}", '{"sku":"1","net":2.2}'],
  ["[$sum(items.(qty * price)), $round(total / 3, 2), $round(2.5), $distinct([total, 100])]", "[2.2,33.33,2,100.00]"],
  ["$fromMillis($toMillis(at) + 86400000, '[D01].[M01].[Y0001] [H01]:[m01]', '+0100')", '"01.03.2024 08:08"'],
  ["items.sku.$replace($, /[^0-9]/, '')", '["1","2"]'],
  ["$toMillis($now()) = $millis() and $millis() > $toMillis(at)", "true"],
])("%s is compiled, and gives %s in both forms", async (expression, expected) => {
  expect(await compiledValue(expression)).toBe(expected);
  expect(await referenceValue(expression)).toBe(expected);
});

test.each([
  ["$sort([total, zero, items.price])", "[-0,0.00,1.10,100.00]"],
  ["items^(price).qty", "[1.0,2]"],
  ["[items[1].*, total.*, $keys([[total]]), $spread(total)]", '["b-2",1.0,0.00,100]'],
  ["$sift(items[1], function($v) { $v })", '{"sku":"b-2","qty":1.0}'],
  ["$reduce(items.price, function($a, $b) { $a > $b ? $a : $b })", "1.10"],
  ["[items[1].qty..2]", "[1,2]"],
  [
    "[$formatNumber(total, '0.0'), total.$formatInteger('0000'), total ~> $formatNumber(?, '0')]",
    '["100.0","0100","100"]',
  ],
  ["function($n)<n:n> { $n }(total)", "100.00"],
  ["$substring(town, items[1].qty)", '"öln"'],
  ["«{id} {total}»", '"1234567890123456789 100"'],
  ["total ~> |a|{}|", expect.stringContaining("does not match function signature")],
  ["$merge([total])", expect.stringContaining("must be an array of")],
])("in the sandbox, a number that keeps its digits is still a number: %s", async (expression, expected) => {
  expect(await referenceValue(expression)).toEqual(expected);
});

test("ordinary records never reach the sandbox, and both notices come from compiled code", async () => {
  const records = ['{"id":1,"kwh":300.50,"site":"é"}', '{"id":2,"kwh":3}', '{"id":3}', '{"2024":4,"kwh":251}'];
  const steps = { filter: "kwh > 250 and $not(estimated ?? false)", transform: "{'id': id, 'wh': kwh * 1000, 'x': y}" };
  expect(await runSteps(steps, records)).toMatchObject({
    lines: ['{"id":1,"wh":300500}', '{"wh":251000}'],
    skipped: 2,
    notices: ["TRANSFORM_GIVES_NOTHING"],
  });
  expect(await runSteps({ filter: "kWh > 1" }, records)).toMatchObject({ notices: ["FILTER_GIVES_NOTHING"] });
});

const doubling = (step) => `($v := note; ${`$v := ${step};`.repeat(40)} $v)`;

test.each([
  ["text", doubling("$v & $v")],
  ["a list", doubling("[$v, $v]")],
  ["an object", doubling("{'a': $v, 'b': $v}")],
  ["a comparison", `${doubling("{'a': $v, 'b': $v}")} = ${doubling("{'a': $v, 'b': $v}")}`],
  ["a number", `($v := total; ${"$v := $v * $v;".repeat(40)} $v)`],
  ["padding", "$pad(note, 900000000)"],
  ["a replacement", doubling("$replace($v, 'a', $v & $v)")],
  ["a path", `items${".$$.items".repeat(40)}`],
  ["predicates", `${"$$.items[".repeat(40)}true${"]".repeat(40)}`],
  ["loops", `${"$count($map($$.items, function($v) {".repeat(40)}1${"}))".repeat(40)}`],
])("compiled code gives up on growth without bound in %s", async (_, expression) => {
  const standIn = { evaluate: async (_, lines) => lines.map(() => ({ failure: "deferred" })) };
  expect(slowPartsOf({ transform: expression })).toEqual([]);
  expect(await new ExpressionList([expression], standIn, true).evaluate([ORDER])).toEqual([{ failure: "deferred" }]);
});

test("a block that takes too long leaves its other records to the sandbox, and the next starts anew", async () => {
  let now = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => (now += 500));
  onTestFinished(() => clock.mockRestore());
  const standIn = { evaluate: async (_, lines) => lines.map(() => ["deferred"]) };
  const list = new ExpressionList(["$length($pad('', 8000))"], standIn, true);
  for (let block = 0; block < 2; block++) {
    const outcomes = await list.evaluate(Array(300).fill(ORDER));
    expect([outcomes[10], outcomes.at(-1)]).toEqual([["8000"], ["deferred"]]);
  }
});

test("an object of very many members is the same in both forms", async () => {
  const expression = `{${Array.from({ length: 900 }, (_, i) => `'k${i}':$trim(town)`)}}`;
  expect(await compiledValue(expression)).toBe(await referenceValue(expression));
});

test("threads give the same records, rejects and notices", async () => {
  const record = (i) => (i % 50 === 7 ? '{"a":"seven"}' : i % 90 === 3 ? '{"a":1e50}' : `{"a":${i}.50}`);
  const content = Array.from({ length: 2000 }, (_, i) => `${record(i)}\n`).join("");
  const runWith = async (tuning) => {
    const world = await newWorld();
    await world.upload("a.jsonl", content);
    const steps = { filter: "a > 100", transform: "{'a': a, 'twice': 2 * a, 'b': b}" };
    const { counts, notices } = await world.run({ source: { format: "json" }, ...steps }, { tuning });
    const rejects = (await world.rejects()).map(({ position, reason }) => ({ position, reason }));
    return { counts, notices: notices.map(({ code }) => code), rejects, lines: await world.lines() };
  };
  const threaded = await runWith({ threads: 2, threadedBytes: 0, blockBytes: 1000 });
  expect(threaded).toEqual(await runWith({ fastPath: false }));
  expect(threaded).toMatchObject({ counts: { rejected: 40 }, notices: ["TRANSFORM_GIVES_NOTHING"] });
  expect(threaded.lines).toContain('{"a":100.50,"twice":201}');
});

test("validate names each part that is not compiled, and does not fail", async () => {
  const config = {
    id: "a",
    source: FILE,
    filter: "a > 1",
    transform: "{'a': $formatNumber(a, '0')}",
    publish: [{ type: "kafka", topic: "t", key: "id", headers: { h: "$contains(a, /(?=b)/)" } }],
  };
  const { status, stderr } = await harvester(["validate", scratchFile("slow.json", JSON.stringify(config))]);
  expect(status).toBe(0);
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringMatching(/NOT_COMPILED: .*slow.json: transform .*\$formatNumber/),
    expect.stringMatching(/NOT_COMPILED: .*slow.json: publish\[0].headers.h .*\/\(\?=b\)\//),
  ]);
});

test("the docs list every compiled function", () => {
  const rows = readFileSync("docs/events.md", "utf8").split("\n");
  const compiled = rows.map((row) => row.split(" | ")[1]).join();
  expect([...FUNCTIONS.keys()].filter((name) => !compiled.includes(`\`$${name}\``))).toEqual([]);
});

test("text with emoji is matched by compiled code, and base64 is of UTF-8", async () => {
  const deferred = watchReference();
  const transform = "{'v': $replace(s, /\\s+/, '_'), 'b': $base64encode(s), 'back': $base64decode($base64encode(s))}";
  const { lines } = await runSteps({ transform }, ['{"s":"é  😀"}']);
  expect(lines).toEqual(['{"v":"é_😀","b":"w6kgIPCfmIA=","back":"é  😀"}']);
  expect(deferred()).toEqual([]);
});

test.each([
  ["$base64decode('/w==')", "not UTF-8"],
  ["$keys(long)", "in place of an object"],
  ["$merge([long, {'z': 1}])", "in place of an object"],
  ["$spread([long])", "in place of an object"],
])("%s rejects the record", async (value, reason) => {
  const made = await runSteps({ transform: `{'v': ${value}}` }, ['{"long":12345678901234567890}'], { sandbox });
  expect(made.rejects).toMatchObject([{ reason: expect.stringContaining(reason) }]);
});

test("a misspelt name is noticed in a transform that first sets variables", async () => {
  const { notices } = await runSteps({ transform: "($n := a * 2; {'n': $n, 'b': bb})" }, ['{"a":1,"b":2}']);
  expect(notices).toEqual(["TRANSFORM_GIVES_NOTHING"]);
});

test("a CSV column that turns to text late does not send the whole file the slow way", async () => {
  const world = await newWorld();
  const rows = Array.from({ length: 30_000 }, (_, i) => `${i},${i === 29_990 ? "A7" : i % 50}\n`);
  await world.upload("a.csv", `n,code\n${rows.join("")}`);
  const deferred = watchReference();
  const source = { type: "file", format: "csv" };
  const { counts } = await world.run(
    { source, transform: "{'c': $uppercase(code)}" },
    { tuning: { blockBytes: 8000 } },
  );
  expect(counts).toMatchObject({ written: 30_000, rejected: 0 });
  expect(deferred().length).toBeLessThan(3000);
});
