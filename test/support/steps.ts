import fc from "fast-check";
import { expect, vi } from "vitest";
import { linesOf } from "../../src/formats/ascii.js";
import { BlockBuilder, DEFAULT_TUNING } from "../../src/formats/read-context.js";
import { toProblem } from "../../src/lib/problem.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { compileSteps } from "../../src/steps/apply-steps.js";
import { ReferenceGroup } from "../../src/steps/reference-group.js";

export const FILE = { type: "file", format: "json" };
/** A source that never fails as a whole. */
export const TABLE = { type: "database", url: "postgres://127.0.0.1/none", table: "t", cursor: "id" };

/** Takes records, each given as its JSON, through a config's steps. `fastPath: false` uses only their reference forms. */
export async function runSteps(keys, records, { fastPath = true, sandbox, trust, tombstones } = {}) {
  const config = { id: "test", source: FILE, ...keys };
  const made = { lines: [], origins: [], rejects: [], skipped: 0, notices: [] };
  const readContext = newReadContext(config, "sample", {}, ({ code }) => made.notices.push(code), {
    tuning: { ...DEFAULT_TUNING, fastPath },
  });
  async function* blocks() {
    const builder = new BlockBuilder();
    records.forEach((raw, i) => builder.add(raw, () => ({ position: { record: i + 1 }, raw })));
    yield { ...builder.take(), tombstones };
  }
  try {
    for await (const block of compileSteps(config, { trust }, { sandbox })(blocks(), readContext)) {
      made.lines.push(...linesOf(block.lines));
      for (let i = 0; i < block.count; i++) made.origins.push(block.origin(i).position.record);
      made.rejects.push(...block.rejects);
      made.skipped += block.skipped ?? 0;
    }
  } catch (error) {
    made.error = toProblem(error).code;
  }
  return { ...made, unmatched: readContext.unmatched };
}

/** The compiled steps must give the bytes, rejects, counts and notices of their reference forms. */
export async function expectSameAsReference(keys, records, options = {}) {
  const compiled = await runSteps(keys, records, options);
  expect(compiled).toEqual(await runSteps(keys, records, { ...options, fastPath: false }));
  return compiled;
}

/** The records that reach a step's reference form. */
export function watchReference() {
  const spy = vi.spyOn(ReferenceGroup.prototype, "resultsOf");
  return () => spy.mock.calls.flatMap(([lines]) => lines.map(String));
}

export const NAMES = ["a", "b", "c", "ä", "a long key of more than sixteen bytes", "1", "__proto__"];
const SPELT_KEYS = [...NAMES.map((name) => JSON.stringify(name)), '"\\u0061"', '"\\u00e4"', '"x\\"y"', '""'];
const LEAVES = [
  ...["null", "true", "false", "0", "-0", "1", "2", "-7", "1.10", "100.00", "0.1", "1e3", "1.5E-2"],
  ...["999999999999999", "9007199254740993", "0.1234567890123456789"],
  ...[
    '""',
    '"a"',
    '"x,y}"',
    '"Köln"',
    '"\\u00e4\\/"',
    '"\\\\"',
    '"a\\"b"',
    '"a text of more than 32 bytes, ends in é"',
  ],
];

/** Compact JSON, with the spellings that `JSON.stringify` would never make, and now and then a key twice. */
export const jsonText = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3, depthSize: "small" }, fc.constantFrom(...LEAVES), tie("object"), tie("array")),
  array: fc.array(tie("value"), { maxLength: 3 }).map((items) => `[${items.join(",")}]`),
  object: fc
    .uniqueArray(fc.tuple(fc.constantFrom(...SPELT_KEYS), tie("value")), { maxLength: 6, selector: ([key]) => key })
    .map((members) => `{${members.map((member) => member.join(":")).join(",")}}`),
  record: fc.oneof({ weight: 12, arbitrary: tie("object") }, { weight: 1, arbitrary: tie("value") }),
}));
