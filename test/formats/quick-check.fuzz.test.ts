import { isAscii } from "node:buffer";
import fc from "fast-check";
import { expect, test } from "vitest";
import { DOUBTFUL, NOT_ASCII, QuickCheck, SPACED } from "../../src/formats/json/quick-check.js";
import { copyCompact } from "../../src/formats/json/scanner.js";
import { check } from "../support/fuzz.js";

const PIECES = [...'{}[]:,"\\ \t\n\0\x1f-+.eE019abfnrtu/é', "true", "false", "null", '"a"', '"k":', "\\u00e9", "\\u12"];
const spelled = fc
  .tuple(fc.jsonValue({ stringUnit: "binary", maxDepth: 4 }), fc.constantFrom(0, 0, 1, "\t"))
  .map(([value, space]) => JSON.stringify(value, undefined, space));
const edit = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom("", ...PIECES));
const texts = fc.oneof(
  fc.array(fc.constantFrom(...PIECES), { maxLength: 6 }).map((pieces) => pieces.join("")),
  fc
    .tuple(spelled, fc.array(edit, { maxLength: 2 }))
    .map(([text, edits]) =>
      edits.reduce(
        (now, [at, cut, piece]) =>
          now.slice(0, at % (now.length + 1)) + piece + now.slice((at % (now.length + 1)) + cut),
        text,
      ),
    ),
);

function parses(text) {
  try {
    return (JSON.parse(text), true);
  } catch {
    return false;
  }
}

test("the kernel agrees with JSON.parse, whatever follows the text, and changes no byte", () => {
  const quick = new QuickCheck();
  const property = fc.property(texts, fc.constantFrom(...PIECES), (text, next) => {
    const [bytes, whole] = [Buffer.from(text), Buffer.from(text + next)];
    const loaded = quick.load(whole);
    const isSpaced = () => copyCompact(bytes, 0, bytes.length, Buffer.alloc(bytes.length), 0) < bytes.length;
    const expected = parses(String(bytes)) ? (isSpaced() ? SPACED : 0) | (isAscii(bytes) ? 0 : NOT_ASCII) : DOUBTFUL;
    return quick.flagsOf(loaded.subarray(0, bytes.length)) === expected && loaded.equals(whole);
  });
  check(property, 30_000);
});

test("deep nesting is left to the scanner", () => {
  const quick = new QuickCheck();
  const flagsAt = (depth, closer = "}") =>
    quick.flagsOf(quick.load(Buffer.from(`{"a":${"[".repeat(depth - 1)}1${"]".repeat(depth - 1)}${closer}`)));
  expect([flagsAt(64), flagsAt(64, "]"), flagsAt(65)]).toEqual([0, DOUBTFUL, DOUBTFUL]);
});
