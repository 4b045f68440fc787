import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Gaps } from "../../../src/handlers/database/gaps.js";
import { check } from "../../support/fuzz.js";

/** The gaps that a watermark leaves when it passes these ascending cursors. */
function gapsBetween(cursors) {
  const gaps = new Gaps();
  for (let i = 1; i < cursors.length; i++) gaps.addBetween(BigInt(cursors[i - 1]), BigInt(cursors[i]));
  return gaps;
}

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);
const valuesIn = (gaps) => gaps.list.flatMap(([from, to]) => range(Number(from), Number(to)));

describe("the gaps below a table's watermark", () => {
  test("are none between consecutive cursors", () => {
    expect(gapsBetween([1, 2, 3])).toMatchObject({ list: [], hasChanged: false });
  });

  test("begin at the lowest bigint", () => {
    const gaps = new Gaps();
    gaps.addBetween(undefined, 5n);
    expect(gaps).toMatchObject({ list: [["-9223372036854775808", "4"]], hasChanged: true });
  });

  test("are split by a late row, while those around stay in order", () => {
    const gaps = gapsBetween([0, 2, 8, 10]);
    expect(gaps.fill(1, 1, [5n])).toBe(2);
    expect(gaps.list.map((gap) => gap.join("-"))).toEqual(["1-1", "3-4", "6-7", "9-9"]);
  });

  test("are forgotten only once they are settled to their end", () => {
    const gaps = gapsBetween([0, 3, 10]);
    gaps.closeUpTo("8");
    expect(gaps.list).toEqual([["4", "9"]]);
    gaps.closeUpTo("9");
    expect(gaps.list).toEqual([]);
  });

  test("hold exactly the values that no row has had", () => {
    const all = range(1, 40);
    check(
      fc.property(fc.subarray(all), fc.subarray(all), (onTime, others) => {
        const late = others.filter((value) => !onTime.includes(value));
        const gaps = gapsBetween([0, ...onTime, 41]);
        gaps.fill(0, gaps.list.length, late.map(BigInt));
        expect(valuesIn(gaps)).toEqual(all.filter((value) => !onTime.includes(value) && !late.includes(value)));
      }),
    );
  });
});
