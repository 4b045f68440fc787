import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { PartWriter } from "../../src/run/part-writer.js";
import { checkBalance } from "../../src/storage/log/balance.js";

const lineOf = (n) => `{"n":${String(n).padStart(3)}}\n`;
const LINE_BYTES = lineOf(1).length;

/** Blocks of ten records each. Every seventh record is a reject, and every tenth is skipped. */
async function* blocksFrom(first, count) {
  for (let number = first; number < count; number++) {
    const records = Array.from({ length: 9 }, (_, i) => 10 * number + i + 1);
    const passing = records.filter((n) => n % 7 !== 0);
    const rejects = records.filter((n) => n % 7 === 0).map((n) => ({ position: { record: n }, raw: String(n) }));
    const lines = Buffer.from(passing.map(lineOf).join(""));
    yield { lines, count: passing.length, rejects, skipped: 1, bookmark: number };
  }
}

function memoryStage() {
  const files = new Map();
  async function stage(chunks) {
    const bytes = await buffer(chunks);
    const staged = `file-${files.size}`;
    files.set(staged, String(bytes));
    return { staged, bytes: bytes.length, sha256: "" };
  }
  return { stage, textsOf: (parts) => parts.map(({ staged }) => files.get(staged)) };
}

const optionsOf = (stage, partBytes, format = "jsonl") => ({
  stage,
  output: { format, compression: "none", partBytes },
  toStored: (reject, index) => ({ index, raw: reject.raw }),
});

test.each(["jsonl", "json"])("parts of %s are as full as their size allows, and cover the source", async (format) => {
  const { stage } = memoryStage();
  const writer = new PartWriter(blocksFrom(0, 5), optionsOf(stage, 100, format));
  await writer.write();

  const { parts, counts } = writer.result({ decoded: 50, addedByExplode: 0 });
  expect(counts).toEqual({ read: 50, written: 38, rejected: 7, skipped: 5 });
  for (const { bytes } of parts.slice(0, -1)) expect(100 - bytes).toSatisfy((room) => room >= 0 && room <= LINE_BYTES);
  expect(() => checkBalance({ counts, files: parts })).not.toThrow();
  expect(() => checkBalance({ counts, files: parts.slice(1) })).toThrow(/records 1 to \d+ are missing/);
});

test("a record that is larger than a part gets one to itself", async () => {
  const writer = new PartWriter(blocksFrom(0, 1), optionsOf(memoryStage().stage, 3));
  await writer.write();
  expect(writer.parts.map(({ records }) => records)).toEqual(Array(8).fill(1));
});

test("with no records it stages no file", async () => {
  const writer = new PartWriter(blocksFrom(0, 0), optionsOf(memoryStage().stage));
  await writer.write();
  expect(writer.result({ decoded: 0, addedByExplode: 0 })).toMatchObject({ parts: [], rejects: [] });
});

test("a stream's parts end after the blocks that it chooses", async () => {
  const endOfPart = () => (block) => block.bookmark % 2 === 1;
  const writer = new PartWriter(blocksFrom(0, 5), { ...optionsOf(memoryStage().stage), endOfPart });
  await writer.write();
  expect(writer.parts.map(({ records }) => records)).toEqual([16, 15, 7]);
});

test("resumed after any part, it gives the same files and counts", async () => {
  const { stage, textsOf } = memoryStage();
  const options = optionsOf(stage, 35);
  const whole = new PartWriter(blocksFrom(0, 5), options);
  const stops = [];
  await whole.write(async () => {
    const { parts, rejects, covered, resumePoint } = whole;
    stops.push({ parts: [...parts], rejects: [...rejects], read: covered, resume: resumePoint });
  });
  expect(stops).toHaveLength(12);

  for (const resumed of stops) {
    const { bookmark } = resumed.resume;
    const writer = new PartWriter(blocksFrom(bookmark, 5), options, { bookmark, resumed });
    await writer.write();
    expect(textsOf(writer.parts)).toEqual(textsOf(whole.parts));
    expect(textsOf(writer.rejects)).toEqual(textsOf(whole.rejects));
    expect(writer.result({ decoded: 50, addedByExplode: 0 }).counts).toEqual(
      whole.result({ decoded: 50, addedByExplode: 0 }).counts,
    );
    expect(writer.parts.map(({ covers }) => covers)).toEqual(whole.parts.map(({ covers }) => covers));
  }
});
