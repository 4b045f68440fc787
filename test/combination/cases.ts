import { test } from "vitest";
import { seededRandom, withServers } from "../support/world.js";
import { describeCase, pairwiseCases, randomCase } from "./features.js";
import { play, serversOf } from "./play.js";

const SEED = Number(process.env.SEED ?? 2026);
/** `CASES` adds this many random cases to those that hold every pair. */
const random = seededRandom(SEED + 1);
const extraCases = Array.from({ length: Number(process.env.CASES ?? 0) }, () => randomCase(random));
const KILLED_WITH_TARGET = {
  source: "very-large-file",
  spark: false,
  publish: "taken",
  kill: true,
  cancel: false,
  enrich: false,
  threads: false,
  transform: false,
  retry: false,
};
const ON_SPARK = {
  source: "very-large-file",
  spark: true,
  enrich: false,
  zip: false,
  lineage: true,
  badRecords: true,
  kill: true,
  cancel: true,
  stall: true,
  retry: true,
  erase: true,
  remove: true,
  rebuild: true,
};
const FOR_ANALYSTS = { output: "parquet", partition: true, lineage: true, kill: true, expire: false };
/** Each needs more than a pair of features to go wrong, and is a way in which rows can be lost. */
const hardCases = [
  // A target's error is committed between two parts of a file, and then the run is killed.
  ...["csv", "jsonl", "parquet"].map((format) => ({ ...KILLED_WITH_TARGET, format })),
  // The reader's rejects lie among the slices in which a retry's records are enriched.
  { source: "file", format: "csv", enrich: true, badRecords: true, retry: true, replace: false },
  // Tasks on Spark, which `enrich` would keep from it, meet every fault and operation.
  { ...ON_SPARK, format: "csv", output: "parquet", partition: true },
  { ...ON_SPARK, format: "jsonl", output: "json", partition: false },
  { ...ON_SPARK, format: "parquet", output: "parquet", partition: false },
  // A stream's compacted files are erased from, widened and rebuilt.
  ...["database", "kafka"].map((source) => ({
    ...FOR_ANALYSTS,
    source,
    compact: true,
    publish: "taken",
    backfill: false,
    erase: true,
    remove: false,
    rebuild: true,
  })),
  // A target that lags gets the Parquet of a replaced upload from the copies that were kept.
  { ...FOR_ANALYSTS, source: "file", publish: "refused", replace: true, rebuild: true },
  // Each item has windows of its own, and some of those are open while all else happens.
  {
    source: "api",
    items: true,
    windows: true,
    format: "json",
    explode: true,
    kill: true,
    backfill: true,
    erase: true,
    rebuild: true,
    remove: false,
    expire: false,
  },
].map((given, i) => randomCase(seededRandom(SEED + i), given));
export const cases = [...hardCases, ...pairwiseCases(SEED, hardCases), ...extraCases];

/** The even and the odd cases have a test file each, so that they run side by side. */
export function testCases(parity) {
  for (const [number, features] of cases.entries()) {
    if (number % 2 !== parity) continue;
    withServers(serversOf(features), `case ${number}:`, () => {
      test(describeCase(features), () => play(features, Math.imul(SEED + number, 2654435761)));
    });
  }
}
