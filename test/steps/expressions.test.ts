import jsonata from "jsonata";
import { expect, onTestFinished, test } from "vitest";
import { validateConfig } from "../../src/index.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { Sandbox } from "../../src/steps/expressions/sandbox.js";
import { apiServer, apiWorld, rows } from "../support/api.js";
import { gatedStore } from "../support/faults.js";
import { codes, csvOf, hoursLater, newWorld } from "../support/world.js";

const RECORD =
  '{"big":9007199254740993,"next":9007199254740992,"money":-98765432109876543210.0001,"price":1.10,"a":0.1,"b":0.2,"n":10,"list":[1.005,9007199254740993],"__proto__":{"x":1}}';

function sandbox() {
  const made = new Sandbox();
  onTestFinished(() => made.close());
  return made;
}

test("expressions never round a number silently", async () => {
  const cases = [
    ["$", RECORD],
    ["[big, money, price]", "[9007199254740993,-98765432109876543210.0001,1.10]"],
    [
      "[big + 1, -big, big - next, money * 2, a + b, price * 3, n / 4, big % 10]",
      "[9007199254740994,-9007199254740993,1,-197530864219753086420.0002,0.3,3.3,2.5,3]",
    ],
    [
      "[big = 9007199254740993, big = next, big != next, big > next, -9007199254740993 = -big, big in list, next in list, a + b = 0.3]",
      "[true,false,true,true,true,true,false,true]",
    ],
    [
      "['#' & big, $string(money), $string(list), 0.12345678901234567 & '', big.$string()]",
      '["#9007199254740993","-98765432109876543210.0001","[1.005,9007199254740993]","0.12345678901234567","9007199254740993"]',
    ],
    [
      "[$sum(list), $max(list), $min(list), $average([a, b]), $abs(money), $power(2, 64), $sum([]), $count($distinct([big, next, big]))]",
      "[9007199254740994.005,9007199254740993,1.005,0.15,98765432109876543210.0001,18446744073709551616,0,2]",
    ],
    [
      "[$round(n / 3, 2), $round(2.675, 2), $round(2.5), $round(125, -1), $floor(n / 3 * 3), $ceil(money), n / 3 > 3]",
      "[3.33,2.68,2,120,10,-98765432109876543210,true]",
    ],
    [
      "[$number('9007199254740993'), $type(big), $map(['1', '2'], $number), list[-1], list[$ < 2], missing + 1]",
      '[9007199254740993,"number",1,2,9007199254740993,1.005]',
    ],
    ["$ ~> |$|{'n': n + 1}, ['a', 'b']|", RECORD.replace('"a":0.1,"b":0.2,"n":10', '"n":11')],
    ["$clone({'x': 52.520006599999995, 'y': [big]})", '{"x":52.520006599999995,"y":[9007199254740993]}'],
    [
      "[n / 3 * 3, n / 3 * 3 >= n, n / 3 * 3 = n, 1 / 3 + 1 / 3 = 2 / 3, 1 / 3 = 1 / 7, (1 + 1 / 3) - 1 - 1 / 3, $power($sqrt(2), 2), 1 / 3 in [2 / 6]]",
      "[10,true,true,true,false,0,2,true]",
    ],
    ["[[10, 20, 30][4 / 3], [10, 20, 30][$$.big], [10, 20, 30][[0, 7 / 3]], big ? 'y' : 'n']", '[20,[10,30],"y"]'],
    ["[{'x': {'y': big}}.**, big.*]", '[{"x":{"y":9007199254740993}},{"y":9007199254740993},9007199254740993]'],
    [
      "[big, 10, -0.25, 0, money, next, 0.5, -0.2, 9.5, -10]^($)",
      "[-98765432109876543210.0001,-10,-0.25,-0.2,0,0.5,9.5,10,9007199254740992,9007199254740993]",
    ],
    ["[[1, 2]^(>$ / 3), ['b', 'a']^($), n.$power(2)]", '[2,1,"a","b",100]'],
    ["$string({'x': [1, {}], 'y': []}, true)", JSON.stringify(JSON.stringify({ x: [1, {}], y: [] }, null, 2))],
    ["$power(1 / 3, 400)", /has no end/],
    ["$formatNumber(n / 3, '0')", /use \$round/],
    ["n / 3", /has no end/],
    ["$sqrt(2) & ''", /has no end/],
    ["1e300 + 1", /has no end/],
    ["n / 0", /not a number/],
    ["'a' + 1", /not a number/],
    ["$parseInteger('9007199254740993', '0')", /may have been rounded/],
    ["$formatNumber(big, '0')", /does not match/],
    ["{'f': $sum}", /gives a function/],
  ];
  const box = sandbox();
  for (const [expression, expected] of cases) {
    const [outcome] = await box.evaluate([expression], [RECORD]);
    expect([expression, outcome]).toEqual([
      expression,
      typeof expected === "string" ? [expected] : { expression: 0, failure: expect.stringMatching(expected) },
    ]);
  }
});

test("expressions on ordinary numbers give what JSONata itself gives", async () => {
  const order = { tag: "t", lines: [3, 1, 2, 1].map((q, i) => ({ q, sku: "cabd"[i], parts: [{ n: i }, { n: q }] })) };
  const box = sandbox();
  for (const expression of [
    "lines[q > 1].sku",
    "lines[q = 9]",
    "lines[q = 3][].sku",
    "lines[[0..1]].parts[-1].n",
    "lines[$count($$.lines) - 1]",
    "lines[parts[n = 3]].sku",
    "lines[sku ~> /a/].q",
    "lines^(q, >sku).sku",
    "lines^(missing).sku",
    "lines#$i[$i > 1].{'i': $i, 'sku': sku}",
    "lines.parts[%.q = 1].{'n': n, 'sku': %.sku}",
    "lines.parts^(>%.q, n).n",
    "lines@$a.lines@$b[$a.q = $b.q and $a.sku < $b.sku].($a.sku & $b.sku)",
    "lines{$string(q): $sum(parts.n)}",
    "$ ~> |lines|{'q': q * 2}, 'parts'|",
    "lines.q.$string()",
    "$map(lines.q, $string)",
    "$map(lines.q, $round)",
  ]) {
    const [outcome] = await box.evaluate([expression], [JSON.stringify(order)]);
    const expected = JSON.stringify(await jsonata(expression).evaluate(order)) ?? null;
    expect([expression, outcome]).toEqual([expression, [expected]]);
  }
});

test("a record that takes too much time or memory fails alone, and an expression that always does is given up", async () => {
  const costly = `kind = 'loop' ? ($f := function($n) { $f($n + 1) }; $f(0))
    : kind = 'regex' ? $contains($pad('', 60, 'a') & '!', /^(a+)+$/)
    : kind = 'memory' ? $map([1..100], function($n) { $uppercase($pad('', 9000000, 'é') & $n) })
    : kind = 'deep' ? ($g := function($n) { 1 + $g($n) }; $g(0)) : kind`;
  const outcomes = await sandbox().evaluate(
    [costly],
    ["a", "loop", "b", "memory", "deep", "c"].map((kind) => JSON.stringify({ kind })),
  );
  expect(outcomes.map((outcome) => outcome.failure ?? outcome[0])).toEqual([
    '"a"',
    "it takes more than 3 s",
    '"b"',
    expect.stringMatching(/more than (256 MB|3 s)/),
    expect.stringMatching(/stack/i),
    '"c"',
  ]);
  await expect(sandbox().evaluate([costly], Array(1000).fill('{"kind":"regex"}'))).rejects.toMatchObject({
    code: "EXPRESSION_TOO_COSTLY",
  });
});

test("expressions are checked at validation", () => {
  const problemsOf = (rest) =>
    (validateConfig({ id: "a", source: { type: "file", format: "csv" }, ...rest }).problems ?? []).map(
      ({ path, message, hint }) => `${path}: ${message} ${hint}`,
    );
  expect(
    problemsOf({
      filter: "a = ",
      transform: "{'a': $uppercas(b), 'c': $eval('1')}",
      publish: [{ type: "kafka", topic: "t", key: "$id", headers: { event_id: "a" } }],
    }),
  ).toEqual([
    expect.stringMatching(/^filter: .*not JSONata/),
    ...[expect.stringContaining("Did you mean $uppercase?"), expect.stringContaining('"$eval"')],
    ...[expect.stringMatching(/^publish\[0\].key/), expect.stringMatching(/^publish\[0\].headers.event_id/)],
  ]);
  expect(
    problemsOf({
      transform:
        "($f := function($x) { $x }; {'a': $f(a), 'b': b#$i.($i), 'c': c@$c.($c), 'd': $$.d ~> $trim, 'e': e^(x)#$j.$j, 'now': $now()})",
    }),
  ).toEqual([]);
});

test("the steps go in order: columns, filter, enrich, transform, fields, contract", async () => {
  const world = await newWorld();
  const api = await apiServer(({ path }) => ({ label: path }));
  await world.upload("a.jsonl", ['{"n":"1"}', '{"n":"2"}', '{"n":"3"}', '{"n":"4"}', '{"n":"5"}', "{}"].join("\n"));
  const config = {
    source: { format: "json", columns: { n: { type: "integer" } } },
    ...{ filter: "n > 1", enrich: { url: `${api.url}/\${record.n}`, into: "detail" } },
    ...{
      transform: "n = 3 ? $error('three') : {'half': n / 2, 'label': detail.label, 'spare': true}",
      fields: ["half", "label"],
    },
    contract: { properties: { half: { type: "integer" } }, not: { required: ["spare"] } },
  };
  expect((await world.run(config)).counts).toEqual({ read: 6, written: 2, rejected: 2, skipped: 2 });
  expect([
    await world.lines(),
    api.requests.length,
    (await world.rejects()).map(({ raw, reason }) => `${raw} ${reason}`),
  ]).toEqual([
    ['{"half":1,"label":"/2"}', '{"half":2,"label":"/4"}'],
    4,
    ['{"n":"3"} transform fails: three', '{"n":"5"} it breaks the contract: half must be integer'],
  ]);
  const retried = await retryRejects(world.config({ ...config, filter: "n > 3", contract: undefined }), {
    settings: world.settings,
  });
  expect([retried.counts, retried.files[0].records, await world.rejects()]).toEqual([
    { read: 2, written: 1, rejected: 0, skipped: 1 },
    1,
    [],
  ]);
});

test("a key of a transform that no record gets is named", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(3));
  const { notices } = await world.run({ transform: '{"id": id, "last": id = 3 ? name, "who": nmae}' });
  expect(notices).toMatchObject([
    { code: "TRANSFORM_GIVES_NOTHING", message: expect.stringContaining('for "who" in') },
  ]);
});

test("a filter that finds no field says so, one that gives no truth rejects, and a changed one reads a file again", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(3));
  expect(await world.run({ filter: "wanted" })).toMatchObject({
    state: "completed",
    counts: { skipped: 3 },
    notices: [{ code: "FILTER_GIVES_NOTHING" }],
  });
  expect((await world.run({ filter: "name" })).errors[0].message).toContain('filter gives "r1", not true or false');
  expect([(await world.run({ filter: "id != 2", fields: ["name"] })).counts.skipped, await world.lines()]).toEqual([
    1,
    ['{"name":"r1"}', '{"name":"r3"}'],
  ]);
  const paged = await apiWorld(({ query }) => (query.page > 30 ? [] : rows(2, 2 * query.page)));
  const receipt = await paged.run({ pagination: { type: "page", page_param: "page" } }, { filter: "id % 2 = 0" });
  expect([receipt.counts, codes(receipt.errors)]).toEqual([{ read: 60, written: 30, rejected: 0, skipped: 30 }, []]);
});

test("a very large file that is resumed counts each skipped record once", async () => {
  const world = await newWorld();
  await world.uploadLarge("a.csv", csvOf(3000));
  const config = { source: { type: "very-large-file" }, filter: "id % 3 = 0", output: { part_size: "4KB" } };
  const tuning = { blockBytes: 2000 };
  let entries = 0;
  await new Promise((resolve) => {
    const store = gatedStore(world.settings, (step) =>
      (entries += Number(/^after create .*\/log\//.test(step))) > 4 ? new Promise(resolve) : undefined,
    );
    void world.run(config, { store, tuning });
  });
  const { counts } = await world.run(config, { tuning, clock: hoursLater(1) });
  const continued = (await world.log()).filter(({ type }) => type === "pending").filter(({ continues }) => !continues);
  expect([counts, new Set(await world.lines()).size, continued.length]).toEqual([
    { read: 3000, written: 1000, rejected: 0, skipped: 2000 },
    1000,
    1,
  ]);
});

test("a topic cannot be published to itself", () => {
  const topic = { type: "kafka", topic: "t" };
  expect(validateConfig({ id: "a", source: topic, publish: [topic] }).problems).toMatchObject([
    { path: "publish[0].topic" },
  ]);
});
