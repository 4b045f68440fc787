import { expect, test } from "vitest";
import { seededRandom, withServers } from "../support/world.js";
import { allPairs, describeCase, pairsIn, pairwiseCases, randomCase } from "./features.js";
import { play, serversOf } from "./play.js";

const SEED = Number(process.env.SEED ?? 2026);
/** `CASES` adds this many random cases to those that hold every pair. */
const random = seededRandom(SEED + 1);
const extraCases = Array.from({ length: Number(process.env.CASES ?? 0) }, () => randomCase(random));
const cases = [...pairwiseCases(SEED), ...extraCases];

test("the cases hold every pair of features", () => {
  expect(new Set(cases.flatMap(pairsIn))).toEqual(new Set(allPairs()));
});

for (const [number, features] of cases.entries()) {
  withServers(serversOf(features), `case ${number}:`, () => {
    test(describeCase(features), () => play(features, Math.imul(SEED + number, 2654435761)));
  });
}
