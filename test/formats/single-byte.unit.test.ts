import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test, vi } from "vitest";
import { readRecords } from "../../src/formats/read.js";
import * as singleByte from "../../src/formats/single-byte.js";
import { check } from "../support/fuzz.js";
import { collect, csv, inputOf } from "../support/read.js";

const { singleByteTranscoder } = singleByte;

function byLibrary(bytes, encoding) {
  try {
    return Buffer.from(iconv.decode(bytes, encoding, { fatal: true }));
  } catch {
    return undefined;
  }
}

test("every encoding that gets a transcoder gives iconv-lite's bytes, and fails where that does", () => {
  const encodings = iconv.getEncodings().filter((encoding) => singleByteTranscoder(encoding));
  expect(encodings).toEqual(expect.arrayContaining(["windows1252", "windows1251", "iso88592"]));
  const run = fc.oneof(fc.string({ maxLength: 40 }), fc.nat(255).map(String.fromCharCode));
  return check(
    fc.property(fc.constantFrom(...encodings), fc.array(run), (encoding, runs) => {
      const bytes = Buffer.from(runs.join(""), "latin1");
      const pieces = singleByteTranscoder(encoding)(bytes);
      expect(pieces && Buffer.concat(pieces)).toEqual(byLibrary(bytes, encoding));
    }),
  );
});

test.each(["shift_jis", "gb18030", "big5", "euc-kr", "utf-16le", "utf-7"])("%s is left to iconv-lite", (encoding) => {
  expect(singleByteTranscoder(encoding)).toBeUndefined();
});

test("a chunk that grows to three times its size comes out whole", () => {
  const bytes = Buffer.alloc(1 << 20, 0x80);
  expect(Buffer.concat(singleByteTranscoder("windows-1252")(bytes)).equals(Buffer.alloc(3 << 20, "€"))).toBe(true);
});

test("a large file takes the transcoder unless the fast path is off, and gives the same records", async () => {
  const content = iconv.encode(`id,town\n${`1,${"Köln – 5 € ".repeat(100)}x\n`.repeat(2500)}`, "windows-1252");
  const made = vi.spyOn(singleByte, "singleByteTranscoder");
  const reference = await csv(content, { encoding: "windows-1252", tuning: { fastPath: false } });
  expect(made).not.toHaveBeenCalled();
  expect((await csv(content, { encoding: "windows-1252" })).lines).toEqual(reference.lines);
  expect(made).toHaveLastReturnedWith(expect.any(Function));
});

test("a transcoded file of short rows goes on from a resume token with the records and the notices that were left", async () => {
  const rows = Array.from({ length: 3000 }, (_, i) => `${i},${"Köln ".repeat(200)}€${i % 2 ? "" : ",x"}\n`);
  const input = inputOf(iconv.encode(`id,town,note\n${rows.join("")}`, "windows-1252"));
  const options = { encoding: "windows-1252" };
  const tokens = [];
  const whole = await collect("csv", options, async function* (readContext) {
    for await (const block of readRecords(input, readContext)) {
      tokens.push(JSON.parse(JSON.stringify(block.bookmark)));
      yield block;
    }
  });
  const bookmark = tokens[3];
  const resumed = await collect("csv", options, (readContext) => readRecords(input, { ...readContext, bookmark }));
  expect(bookmark.decoded).toBeGreaterThan(1500);
  expect(resumed.lines).toEqual(whole.lines.slice(bookmark.decoded));
  expect(resumed.notices).toEqual(whole.notices);
  expect(whole.said).toContain("1,500 short rows");
});
