import { expect, test } from "vitest";
import { Outage } from "../../src/clients/outage.js";
import { HarvesterError, isTransientProblem, StoreError, toProblem } from "../../src/lib/problem.js";

test.each([
  ["a store that is down", new StoreError("STORE_FAILED", "", ""), true],
  ["a server that is down", new Outage("MongoDB", "", ""), true],
  ["brokers that are down", new HarvesterError("KAFKA_UNREACHABLE", "", ""), true],
  ["a damaged store", new StoreError("STORE_DAMAGED", "", ""), false],
  ["a wrong password", new HarvesterError("KAFKA_UNAUTHORIZED", "", ""), false],
])("the error for %s and its problem agree on whether it is transient", (_, error, isTransient) => {
  expect(error.isTransient).toBe(isTransient);
  expect(isTransientProblem(toProblem(error))).toBe(isTransient);
});

test("a fault in the program is not transient", () => {
  expect(isTransientProblem(toProblem(new TypeError("x is not a function")))).toBe(false);
});
