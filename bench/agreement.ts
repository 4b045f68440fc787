import assert from "node:assert/strict";
import { createReadStream } from "node:fs";
import { wholeLines } from "../src/outputs/output.js";

export interface Sample {
  count: number;
  records: unknown[];
}

const EVERY = 499;

/** Counts all lines, and parses one in every few hundred. */
export async function sampleOf(paths: string[]): Promise<Sample> {
  const sample: Sample = { count: 0, records: [] };
  for (const path of paths) {
    for await (const lines of wholeLines(createReadStream(path, { highWaterMark: 1 << 20 }))) {
      for (let at = 0, end; at < lines.length; at = end + 1) {
        end = lines.indexOf(10, at);
        if (sample.count++ % EVERY === 0) sample.records.push(JSON.parse(lines.toString("utf8", at, end), comparable));
      }
    }
  }
  return sample;
}

/** The tools spell the same time differently, and some round a double's last digits. */
function comparable(_: string, value: unknown): unknown {
  if (typeof value === "number") return Number(value.toPrecision(12));
  if (typeof value !== "string") return value;
  return value.replace(/^(\d{4}-\d\d-\d\d)[T ]([\d:]{8})(?:\.0+)?$/, "$1T$2").replace(/T00:00:00$/, "");
}

export function assertAgree(ours: Sample, theirs: Sample, peer: string): void {
  assert.equal(theirs.count, ours.count, `${peer} wrote another number of records`);
  ours.records.forEach((record, i) => assert.deepEqual(theirs.records[i], record));
}
