import fc from "fast-check";
import { expect, test } from "vitest";
import { countLineEnds } from "../../src/formats/line-ends.js";
import { OUTPUT_FORMATS } from "../../src/outputs/output-formats.js";

async function encodeAsArray(blocks) {
  const chunks = [];
  const bytes = blocks.map((lines) => Buffer.from(lines.map((line) => `${line}\n`).join("")));
  // The encoder reuses its memory, so each chunk is copied.
  for await (const chunk of OUTPUT_FORMATS.json.encode(bytes)) chunks.push(Buffer.from(chunk));
  return Buffer.concat(chunks);
}

const line = fc.oneof(
  fc.constant("1"),
  fc.nat(70).map((length) => JSON.stringify("é".repeat(length))),
);
const block = fc
  .tuple(fc.array(line), fc.constantFrom(1, 2, 5000))
  .map(([lines, repeats]) => Array(repeats).fill(lines).flat());

test("a JSON array has each record on a line of its own, whatever the sizes of records and blocks", async () => {
  const property = fc.asyncProperty(fc.array(block, { maxLength: 4 }), async (blocks) => {
    const lines = blocks.flat();
    const file = await encodeAsArray(blocks);
    expect(file.toString()).toBe(lines.length === 0 ? "[]\n" : `[\n${lines.join(",\n")}\n]\n`);
    expect(OUTPUT_FORMATS.json.recordsOnLines(countLineEnds(file))).toBe(lines.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
