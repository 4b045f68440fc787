import fc from "fast-check";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { ExpressionList } from "../../src/steps/expressions/expression-list.js";
import { planExpression } from "../../src/steps/expressions/planner.js";
import { Sandbox } from "../../src/steps/expressions/sandbox.js";
import { ReferenceGroup } from "../../src/steps/reference-group.js";
import { anyRecord, expressions, matching, textRecord, usualRecord } from "../support/expressions.js";
import { check } from "../support/fuzz.js";
import { runSteps } from "../support/steps.js";

const sandbox = new Sandbox();
afterAll(() => sandbox.close());
afterEach(() => vi.restoreAllMocks());

/** Compares both forms on generated cases. Returns the share of the records that compiled code decided. */
async function compareForms(steps, record, runs) {
  const reference = vi.spyOn(ReferenceGroup.prototype, "resultsOf");
  let total = 0;
  let deferred = 0;
  await check(
    fc.asyncProperty(steps, fc.array(record, { minLength: 1, maxLength: 16, size: "max" }), async (keys, records) => {
      reference.mockClear();
      const compiled = await runSteps(keys, records, { sandbox });
      total += records.length;
      deferred += reference.mock.calls.flatMap(([lines]) => lines).length;
      expect(compiled).toEqual(await runSteps(keys, records, { sandbox, fastPath: false }));
    }),
    runs,
  );
  return 1 - deferred / total;
}

const transformOf = (value) => ({ transform: `{'r': ${value}}` });

test("compiled numbers, text and dates give what the sandbox gives", async () => {
  const { number, text, truth } = expressions;
  expect(await compareForms(fc.oneof(number, text, truth).map(transformOf), usualRecord, 250)).toBeGreaterThan(0.6);
});

test("compiled paths, lists and objects give what the sandbox gives", async () => {
  const { list, object } = expressions;
  expect(await compareForms(fc.oneof(list, object).map(transformOf), usualRecord, 150)).toBeGreaterThan(0.6);
});

test("any compiled expression on any record gives what the sandbox gives", async () => {
  const compiled = expressions.wild.filter((text) => planExpression(text).plan !== undefined);
  expect(await compareForms(compiled.map(transformOf), anyRecord, 300)).toBeGreaterThan(0.35);
});

test("patterns on the linear engine match as JavaScript's do", async () => {
  expect(await compareForms(matching.map(transformOf), textRecord, 100)).toBeGreaterThan(0.35);
});

test("an event's expressions give what the sandbox gives", () =>
  check(
    fc.asyncProperty(
      fc.array(expressions.any, { maxLength: 3 }),
      fc.array(fc.oneof(usualRecord, anyRecord), { maxLength: 8 }),
      async (texts, records) => {
        const outcomes = await new ExpressionList(texts, sandbox, true).evaluate(records);
        expect(outcomes).toEqual(await sandbox.evaluate(texts, records));
      },
    ),
    50,
  ));

test("a filter and a transform give the sandbox's records, rejects, counts and notices", async () => {
  const steps = fc.record({ filter: expressions.truth, transform: expressions.object }, { requiredKeys: [] });
  expect(await compareForms(steps, usualRecord, 80)).toBeGreaterThan(0.6);
});
