import { expect, test } from "vitest";
import { backoffMs } from "../../src/lib/backoff.js";

const BACKOFF = { firstMs: 250, maxMs: 5000 };

test("the pause doubles after each failure, up to the limit", () => {
  const pauses = [1, 2, 3, 4, 5, 6, 7].map((failures) => backoffMs(BACKOFF, failures));
  expect(pauses).toEqual([250, 500, 1000, 2000, 4000, 5000, 5000]);
});

test("the pause stays at the limit through an outage of days", () => {
  expect(backoffMs(BACKOFF, 100_000)).toBe(5000);
});

test("a first pause above the limit is cut to the limit", () => {
  expect(backoffMs({ firstMs: 90_000, maxMs: 60_000 }, 1)).toBe(60_000);
});
