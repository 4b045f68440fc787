import { linesOf } from "../../src/formats/ascii.js";
import { readRecords } from "../../src/formats/read.js";
import { DEFAULT_TUNING, StartOver } from "../../src/formats/read-context.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { validateConfig } from "../../src/schema/config/validate.js";
import { compileSteps } from "../../src/steps/apply-steps.js";

export function inputOf(content, name = "sample", chunkSize = 1 << 20) {
  const bytes = Buffer.from(content);
  return {
    name,
    size: bytes.length,
    async *bytes(start = 0, end = bytes.length) {
      for (let at = start; at < end; at += chunkSize) yield bytes.subarray(at, Math.min(end, at + chunkSize));
    },
  };
}

/** Text that arrives in pieces of these sizes, in turn. A small file would otherwise be read in one. */
export function textInChunks(content, sizes) {
  const bytes = Buffer.from(content);
  return {
    head: { bytes, complete: true },
    size: bytes.length,
    encoding: () => undefined,
    *chunks(from) {
      for (let at = from?.offset ?? 0, turn = 0; at < bytes.length; turn++)
        yield bytes.subarray(at, (at += sizes[turn % sizes.length]));
    },
  };
}

export async function collect(
  format,
  { fields, explode, contract, inferred = {}, name = "sample", tuning, ...source },
  blocksOf,
) {
  const config = { id: "test", source: { type: "file", format, ...source }, fields, explode, contract };
  const validation = validateConfig(JSON.parse(JSON.stringify(config)));
  if (!validation.ok) throw new Error(validation.problems[0].message);
  let notices, reading, blocks, rejects;
  for (let bookmark, done = false; !done;) {
    [notices, blocks, rejects] = [[], [], []];
    const how = { mayStartOver: true, bookmark, tuning: { ...DEFAULT_TUNING, ...tuning } };
    reading = newReadContext(config, name, inferred, (notice) => notices.push(notice), how);
    try {
      for await (const block of compileSteps(config, {})(blocksOf(reading), reading)) {
        blocks.push(linesOf(block.lines));
        rejects.push(...block.rejects);
      }
      done = true;
    } catch (error) {
      if (!(error instanceof StartOver) || bookmark) throw error;
      bookmark = error.bookmark;
    }
  }
  const lines = blocks.flat();
  return {
    lines,
    get records() {
      return lines.map((line) => JSON.parse(line));
    },
    rejects,
    notices,
    codes: notices.map(({ code }) => code),
    said: notices.map(({ message }) => message).join("\n"),
    inferred: reading.inferred,
  };
}

/** Reads content as a run would, with these source keys and `fields`, `contract`, `inferred` or `name`. */
export function read(format, content, options = {}) {
  return collect(format, options, (reading) => readRecords(inputOf(content, options.name), reading));
}

export const csv = (content, options) => read("csv", content, options);
