import { expect, test } from "vitest";
import { formatBytes } from "../../src/lib/units.js";

test.each([
  [0, "0 B"],
  [999, "999 B"],
  [1000, "1.0 kB"],
  [999_949, "999.9 kB"],
  [999_974, "1.0 MB"],
  [999_999_900, "1.0 GB"],
])("%i bytes are shown as %s", (bytes, shown) => {
  expect(formatBytes(bytes)).toBe(shown);
});
