import { expect, test } from "vitest";
import { linesOf } from "../../src/formats/ascii.js";
import { MAX_BLOCK_REJECTS } from "../../src/formats/blocks/text-job.js";
import { readMessages } from "../../src/formats/messages/read-messages.js";
import { writeSlice } from "../../src/formats/messages/slices.js";
import { readRecords } from "../../src/formats/read.js";
import { DEFAULT_TUNING } from "../../src/formats/read-context.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { compileSteps } from "../../src/steps/apply-steps.js";
import { OutputBuffer } from "../../src/workers/output-buffer.js";
import { harvester } from "../support/cli.js";
import { inputOf } from "../support/read.js";
import { newWorld } from "../support/world.js";

const GROUPS = 10;
const BAD_A_GROUP = 3000;
const THREADED = { threads: 1, threadedBytes: 0 };

/** Groups of one good record, whose id is the group's number, and many bad ones. */
const groups = (good, bad) => Array.from({ length: GROUPS }, (_, id) => good(id) + bad.repeat(BAD_A_GROUP)).join("");
const jsonLines = (bad) => groups((id) => `{"id":${id}}\n`, `${bad}\n`);
const elements = `{"a":[${groups((id) => `{"b":[{"id":${id}}]},`, "12345,")}{"b":[]}]}`;
const byElements = { source: { format: "json", records_path: "a[].b" } };
const pinned = { columns: { id: { type: "integer" } } };

/** The flood must come in small blocks, with every record and reject once and in order. */
async function expectSmallBlocks(config, tuning, blocksOf) {
  const readContext = newReadContext(config, "a", {}, () => undefined, { tuning: { ...DEFAULT_TUNING, ...tuning } });
  const ids = [];
  const places = [];
  for await (const { lines, rejects } of compileSteps(config, {})(blocksOf(readContext), readContext)) {
    expect(rejects.length).toBeLessThan(2.5 * MAX_BLOCK_REJECTS);
    ids.push(...linesOf(lines).map((line) => Number(JSON.parse(line).id)));
    places.push(...rejects.map(({ position }) => position.record ?? position.line ?? position.offset));
  }
  expect(ids).toEqual([...Array(GROUPS).keys()]);
  expect(places).toEqual(places.toSorted((a, b) => a - b));
  expect([places.length, readContext.decoded]).toEqual([GROUPS * BAD_A_GROUP, GROUPS * (BAD_A_GROUP + 1)]);
  return places;
}

test.each([
  ["broken lines", { source: { format: "json" } }, jsonLines("x"), THREADED],
  ["a document's elements", byElements, elements, {}],
  ["one line's elements", byElements, `{"a":[]}\n${elements}\n{"a":[]}\n`, THREADED],
  [
    "CSV rows",
    { source: { format: "csv", ...pinned, csv: { header: true, one_table: true } } },
    `id,n\n${groups((id) => `${id},1\n`, "x,1\n")}`,
    {},
  ],
  ["source.columns", { source: { format: "json", ...pinned } }, jsonLines('{"id":"x"}'), THREADED],
  ["a slow contract", { source: { format: "json" }, contract: { minProperties: 1 } }, jsonLines("{}"), {}],
  [
    "a contract on XML",
    { source: { format: "xml", records_path: "r.a" }, contract: { required: ["id"] } },
    `<r>${groups((id) => `<a><id>${id}</id></a>`, "<a/>")}</r>`,
    {},
  ],
])("a flood of rejects from %s comes in small blocks", async (name, keys, content, tuning) => {
  const config = { id: "test", ...keys, source: { type: "file", ...keys.source } };
  const places = await expectSmallBlocks(config, tuning, (context) => readRecords(inputOf(content), context));
  expect(new Set(places).size).toBe(name === "one line's elements" ? 1 : places.length);
});

test("a flood of broken messages comes in small blocks", async () => {
  const messageOf = (value) => [2 * (6 + value.length), 0, 0, 0, 1, 2 * value.length, ...Buffer.from(value), 0];
  const out = new OutputBuffer();
  let messageBytes = 0;
  for (const [baseOffset, value] of linesOf(Buffer.from(jsonLines("x"))).entries()) {
    const records = Buffer.from(messageOf(value));
    writeSlice({ partition: 0, baseOffset, nextOffset: baseOffset + 1, baseTime: 0, records }, out);
    messageBytes += records.length;
  }
  const chunks = { sizes: [out.length], messageBytes, read: async (_, into) => out.contents().copy(into) };
  const config = { id: "test", source: { type: "kafka", topic: "t", format: "json" } };
  const places = await expectSmallBlocks(config, THREADED, (context) =>
    readMessages(chunks, context, false, () => undefined),
  );
  expect(new Set(places).size).toBe(places.length);
});

test("a file of broken lines fails with its full count, in a heap that could not hold its rejects", async () => {
  const world = await newWorld();
  await world.upload("a.jsonl", '{"id":1}\n'.repeat(60) + "x\n".repeat(1_000_000));
  const capped = { nodeFlags: ["--max-old-space-size=64"] };
  const config = world.configFile({ source: { format: "json" } });
  const { errors } = JSON.parse((await harvester(["run", config, "--json"], world.env, capped)).stdout);
  expect(errors).toMatchObject([{ code: "TOO_MANY_REJECTS" }]);
  expect(errors[0].message).toContain("1,000,000 records rejected, more than max_rejects (10% of 1000060)");
});

test("a file that starts with a flood and ends within max_rejects keeps every record and reject", async () => {
  const world = await newWorld();
  await world.upload("a.jsonl", "{}\n".repeat(60) + "x\n".repeat(120_000) + "{}\n".repeat(130_000));
  const receipt = await world.run({ source: { format: "json" }, max_rejects: "50%" });
  expect(receipt).toMatchObject({ state: "partial", counts: { read: 250_060, written: 130_060, rejected: 120_000 } });
  const lines = (await world.rejects()).map(({ position }) => position.line);
  expect(lines.findIndex((line, i) => line !== 61 + i)).toBe(-1);
  expect([lines.length, (await world.lines()).length]).toEqual([120_000, 130_060]);
});
