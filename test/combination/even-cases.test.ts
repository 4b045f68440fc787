import { expect, test } from "vitest";
import { cases, testCases } from "./cases.js";
import { allPairs, pairsIn } from "./features.js";

test("the cases hold every pair of features", () => {
  expect(new Set(cases.flatMap(pairsIn))).toEqual(new Set(allPairs()));
});

testCases(0);
