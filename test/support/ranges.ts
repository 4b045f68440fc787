import { linesOf } from "../../src/formats/ascii.js";
import { readRecords } from "../../src/formats/read.js";
import { DEFAULT_TUNING, StartOver } from "../../src/formats/read-context.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { shiftedByLines } from "../../src/schema/stored/reject.js";
import { convertInRanges } from "../../src/spark/ranges.js";
import { compileSteps } from "../../src/steps/apply-steps.js";
import { inputOf } from "./read.js";

const overTheWire = (value) => JSON.parse(JSON.stringify(value));

/**
 * Reads content once from start to end, and once in ranges. `split` is undefined if it had to be one task. `tasks` are
 * the ranges that were run, `rounds` how often some were started together, `ownBytes` what the run itself has read,
 * and `taskBytes` what the tasks have.
 */
export async function readBothWays(format, content, rangeBytes, options = {}) {
  const { fields, contract, inferred = {}, name = "sample", tuning, ...source } = options;
  const config = { id: "test", source: { type: "file", format, ...source }, fields, contract };
  const input = inputOf(content, name);
  const steps = compileSteps(config, {});
  const contextOf = (notices, how) =>
    newReadContext(config, name, inferred, (notice) => notices.push(notice), {
      tuning: { ...DEFAULT_TUNING, ...tuning },
      mayStartOver: true,
      ...how,
    });

  async function convert(readContext, from = input) {
    const blocks = [];
    const rejects = [];
    for await (const block of steps(readRecords(from, readContext), readContext)) {
      blocks.push(linesOf(block.lines));
      rejects.push(...block.rejects);
    }
    return { lines: blocks.flat(), rejects, decoded: readContext.decoded };
  }

  async function readWhole(bookmark) {
    const notices = [];
    const readContext = contextOf(notices, { bookmark });
    try {
      return { ...(await convert(readContext)), ...foundIn(readContext), notices };
    } catch (error) {
      if (error instanceof StartOver) return readWhole(error.bookmark);
      throw error;
    }
  }

  const work = { tasks: [], rounds: 0, ownBytes: 0, taskBytes: 0 };
  let running = 0;
  async function run(range) {
    work.tasks.push(range);
    if (running++ === 0) work.rounds++;
    try {
      const readContext = contextOf([], { range: overTheWire(range) });
      return overTheWire({
        ...(await convert(readContext, counted("taskBytes"))),
        rangeFindings: readContext.rangeFindings,
      });
    } finally {
      running--;
    }
  }

  function counted(counter) {
    async function* bytes(start, end) {
      for await (const chunk of input.bytes(start, end)) {
        work[counter] += chunk.length;
        yield chunk;
      }
    }
    return { ...input, bytes };
  }

  async function readSplit() {
    const notices = [];
    const readContext = contextOf(notices);
    const sourceFile = { records: (context) => readRecords(counted("ownBytes"), context) };
    const converted = await convertInRanges(sourceFile, readContext, { rangeBytes, run });
    if (!converted)
      return notices.length > 0 || readContext.inferred !== inferred ? { leftBehind: notices } : undefined;
    return {
      lines: converted.flatMap(({ report }) => report.lines),
      rejects: converted.flatMap(({ report, lineShift }) =>
        report.rejects.map((reject) => shiftedByLines(reject, lineShift)),
      ),
      decoded: converted.reduce((sum, { report }) => sum + report.decoded, 0),
      ...foundIn(readContext),
      notices,
    };
  }

  const whole = await readWhole().catch(failure);
  const split = await readSplit().catch(failure);
  return { whole, split, ...work };
}

function foundIn({ inferred, table, assumptions }) {
  return { inferred, table, assumptions };
}

function failure(error) {
  if (!error.code) throw error;
  return { code: error.code, message: error.message };
}
