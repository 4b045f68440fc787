import { Decimal } from "decimal.js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { outputFingerprint } from "../../src/run/fingerprint.js";
import { validateConfigText } from "../../src/schema/config/config-text.js";
import { validateConfig } from "../../src/schema/config/validate.js";
import { Program } from "../../src/steps/compiled/program.js";
import { contractStep } from "../../src/steps/contract.js";
import { OutputBuffer } from "../../src/workers/output-buffer.js";
import { harvester } from "../support/cli.js";
import { serviceWorld } from "../support/service.js";
import { newWorld, scratchFile } from "../support/world.js";

const configText = (rule, id = "a", draft = "") =>
  `{"id":"${id}","source":{"type":"file","format":"json"},"max_rejects":"100%","contract":{${draft}"properties":{"n":${rule}}}}`;

/** Gives the reason for which a value is rejected, under a config that has been stored and read again. */
function judge(rule, draft = "") {
  const read = validateConfigText(configText(rule, "a", draft), "config.json");
  expect(read).toMatchObject({ ok: true });
  const { config } = validateConfig(JSON.parse(JSON.stringify(read.config)));
  const { setup, open } = contractStep(config, { isTenants: false });
  const reference = open();
  const program = setup && new Program([setup]);
  return (value, others = "") => {
    const record = `{${others}"n":${value}}`;
    const isKept = program?.run({ lines: Buffer.from(`${record}\n`), count: 1 }, new OutputBuffer()).kept === 1;
    return isKept ? undefined : reference.apply([record])[0].reason;
  };
}

test.each([
  ['{"maximum":9007199254740992}', "9007199254740992", "9007199254740993"],
  ['{"maximum":9007199254740993}', "9007199254740993", "9007199254740994"],
  ['{"minimum":9007199254740993}', "9007199254740993", "9007199254740992"],
  ['{"minimum":-9007199254740992}', "-9007199254740992.0", "-9007199254740993"],
  ['{"exclusiveMaximum":9007199254740993}', "9007199254740992", "9007199254740993"],
  ['{"exclusiveMinimum":0}', "1e-400", "-0.0"],
  ['{"minimum":0}', "-0", "-1e-400"],
  ['{"maximum":0.1}', "0.1000000000000000000", "0.1000000000000000001"],
  ['{"exclusiveMaximum":0.1000000000000000001}', "0.1", "0.1000000000000000001"],
  ['{"maximum":99999999999999999999}', "99999999999999999999", "1e20"],
  ['{"maximum":1e400}', "10E+399", "1e401"],
  ['{"multipleOf":0.01}', "123456789012345678.91", "123456789012345678.911"],
  ['{"multipleOf":0.01}', "1e999999999", "1e-999999999"],
  ['{"multipleOf":2}', "9007199254740994", "9007199254740993"],
  ['{"multipleOf":9007199254740993}', "18014398509481986", "9007199254740992"],
  ['{"const":9007199254740992}', "9.007199254740992e15", "9007199254740993"],
  ['{"const":9007199254740993}', "9007199254740993.0", "9007199254740992"],
  ['{"const":{"a":[9007199254740993],"b":1}}', '{"b":1.0,"a":[9007199254740993]}', '{"b":1,"a":[9007199254740992]}'],
  ['{"enum":["1",null,9007199254740993]}', "9007199254740993", "1"],
  ['{"uniqueItems":true}', "[9007199254740992,9007199254740993]", "[9007199254740993,9007199254740993.0]"],
  ['{"uniqueItems":true,"items":{"type":"number"}}', "[1e400,1e401]", "[1e400,10e399]"],
  ['{"uniqueItems":true}', '[{"a":9007199254740992},{"a":9007199254740993}]', '[{"a":1},{"a":1.0}]'],
  ['{"type":"integer"}', "1e400", "9007199254740992.5"],
  ['{"type":"integer"}', "1.00000000000000000000", "1.00000000000000000001"],
  ['{"format":"int32"}', "2147483647", "2147483647.0000000001"],
  ['{"format":"int32"}', "-2147483648", "2147483648"],
  ['{"format":"int64"}', "9223372036854775807", "9223372036854775808"],
  ['{"format":"int64"}', "-9223372036854775808", "-9223372036854776000"],
  ['{"not":{"anyOf":[{"const":9007199254740993}]}}', "9007199254740992", "9007199254740993"],
  ['{"const":"\\\\\\":9007199254740993"}', '"\\\\\\":9007199254740993"', '"\\\\\\":9007199254740992"'],
])("the contract %s passes %s and rejects %s", (rule, good, bad) => {
  for (const draft of ["", '"$schema":"http://json-schema.org/draft-07/schema#",']) {
    const reasonFor = judge(rule, draft);
    for (const others of ["", '"id":12345678901234567891,', '"rate":0.12345678901234567891,']) {
      expect(reasonFor(good, others)).toBeUndefined();
      expect(reasonFor(bad, others)).toContain("it breaks the contract");
    }
  }
});

test("a reason shows the contract's own digits", () => {
  expect(judge('{"maximum":9007199254740993}')("1e16")).toContain("n must be <= 9007199254740993");
  for (const value of ["2", "9007199254740995"])
    expect(judge('{"enum":[1,9007199254740993]}')(value)).toContain("allowed values ([1,9007199254740993])");
});

test("limits and steps agree with decimal arithmetic", () => {
  const Exact = Decimal.clone({ precision: 200 });
  const number = fc
    .tuple(
      fc.constantFrom("", "-"),
      fc.constantFrom("0", "1", "25", "9007199254740992", "9007199254740993", "99999999999999999999"),
      fc.constantFrom("", ".0", ".5", ".000000000000000000001", ".30000000000000004"),
      fc.constantFrom("", "", "e2", "E-3", "e+30"),
    )
    .map((parts) => parts.join(""));
  const rules = { maximum: "lte", minimum: "gte", exclusiveMaximum: "lt", exclusiveMinimum: "gt", const: "eq" };
  const keyword = fc.constantFrom(...Object.keys(rules), "multipleOf");
  const property = fc.property(keyword, number, fc.array(number, { minLength: 40 }), (name, limit, values) => {
    fc.pre(name !== "multipleOf" || Number(limit) > 0);
    const reasonFor = judge(`{"${name}":${limit}}`);
    for (const value of [limit, ...values]) {
      const exact = new Exact(value);
      const passes = name === "multipleOf" ? exact.mod(limit).isZero() : exact[rules[name]](limit);
      expect(reasonFor(value) === undefined, value).toBe(passes);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 30, endOnFailure: true });
});

test("a limit must still be a number, and a step above zero", () => {
  for (const rule of ['{"maximum":"5"}', '{"maximum":{"$number":"five"}}', '{"multipleOf":-9007199254740993}'])
    expect(validateConfigText(configText(rule), "config.json")).toMatchObject({ ok: false });
});

test("uploads are converted again when the last digit of a limit changes", () => {
  const fingerprint = (rule) => outputFingerprint(validateConfigText(configText(rule), "config.json").config);
  expect(fingerprint('{"maximum":9007199254740993}')).not.toBe(fingerprint('{"maximum":9007199254740992}'));
});

const RECORDS = '{"n":9007199254740992}\n{"n":9007199254740993}\n{"n":9007199254740994}\n';

test("a run and its retry judge by the digits of the config's file", async () => {
  const { id, env, upload, lines } = await newWorld();
  await upload("a.jsonl", RECORDS);
  await harvester(["run", scratchFile("a.json", configText('{"maximum":9007199254740992}', id))], env);
  expect(await lines()).toEqual(['{"n":9007199254740992}']);
  const wider = scratchFile("b.json", configText('{"maximum":9007199254740993}', id));
  await harvester(["rejects", id, "--retry", "--config", wider], env);
  expect(await lines()).toEqual(['{"n":9007199254740992}', '{"n":9007199254740993}']);
});

test("the service keeps a limit's digits, also through a client that reads JSON as doubles", async () => {
  const { ok, run, id, at, lines } = await serviceWorld("folder");
  await ok(`PUT ${at}`, configText('{"const":9007199254740993}', id));
  await ok(`PUT ${at}`, (await ok(`GET ${at}`)).config);
  await ok(`PUT ${at}/uploads/a.jsonl`, RECORDS);
  expect((await run(id)).counts).toMatchObject({ written: 1, rejected: 2 });
  expect(await lines()).toEqual(['{"n":9007199254740993}']);
});
