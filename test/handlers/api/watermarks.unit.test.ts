import { describe, expect, test } from "vitest";
import { CursorRules, isBefore, spellTime } from "../../../src/handlers/api/cursor.js";

const CURSOR_INVALID = expect.objectContaining({ code: "CURSOR_INVALID" });
const rulesOf = (options = {}) => new CursorRules({ cursor_path: "updated", ...options });

describe("the order of cursors", () => {
  test.each([
    ["numbers", "9", "10"],
    ["numbers in quotes", '"9"', '"10"'],
    ["numbers that round to the same double", "9007199254740992", "9007199254740993"],
    ["times in different zones", '"2026-03-01T12:00:00+02:00"', '"2026-03-01T11:00:00Z"'],
    ["times a nanosecond apart", '"2026-03-01T12:00:00.000000001Z"', '"2026-03-01T12:00:00.000000002Z"'],
    ["text", '"10"', '"9"', "text"],
  ])("holds for %s", (_, earlier, later, cursor_format = undefined) => {
    const rules = rulesOf({ cursor_format });
    expect(isBefore(rules.read(earlier), rules.read(later))).toBe(true);
    expect(isBefore(rules.read(later), rules.read(earlier))).toBe(false);
    expect(isBefore(rules.read(later), rules.read(later))).toBe(false);
  });

  test.each(['"03/04/2026"', '"abc"'])("is not guessed for %s", (cursor) => {
    expect(() => rulesOf().read(cursor)).toThrow(CURSOR_INVALID);
  });

  test("is not guessed between a number and a time", () => {
    const rules = rulesOf();
    expect(() => isBefore(rules.read("5"), rules.read('"2026-03-01"'))).toThrow(CURSOR_INVALID);
  });
});

describe("the low watermark", () => {
  function lowWatermark(highest, options) {
    const rules = rulesOf(options);
    return rules.floorOf(rules.read(highest)).leaf;
  }

  test.each([
    ["100", {}, "100"],
    ["9007199254740995", { lookback: 2 }, "9007199254740993"],
    ['"100"', { lookback: 10 }, '"90"'],
    ['"2026-03-01T00:02:00.250+02:00"', { lookback: "5m" }, '"2026-02-28T23:57:00.250+02:00"'],
    ['"2026-03-01 10:00:00"', { lookback: "1h" }, '"2026-03-01 09:00:00"'],
    ["1772359200", { lookback: "1m", cursor_format: "unix" }, "1772359140"],
  ])("of %s with %j is %s, in the source's spelling", (highest, options, expected) => {
    expect(lowWatermark(highest, options)).toBe(expected);
  });

  test("needs a lookback of the cursor's kind", () => {
    expect(() => lowWatermark("100", { lookback: "5m" })).toThrow(CURSOR_INVALID);
    expect(() => lowWatermark('"2026-03-01"', { lookback: 5 })).toThrow(CURSOR_INVALID);
  });

  test("is rounded down for a coarser format, so that no record is passed over", () => {
    expect(spellTime(rulesOf().read('"1970-01-01T00:01:40.999Z"'), "unix")).toBe("100");
  });
});
