import { test } from "vitest";
import { withServers } from "../support/world.js";
import { FEATURES } from "./features.js";
import { playStallingAtEveryWrite } from "./play.js";

const PLAIN = Object.fromEntries(Object.entries(FEATURES).map(([name, values]) => [name, values[0]]));
const WITH_STEPS = { ...PLAIN, format: "csv", filter: "compiled", contract: true, badRecords: true, gzip: true };

test.each([
  ["backfill", "api"],
  ["rebuild", "api"],
  ["rebuild", "file"],
  ["erase", "api"],
  ["erase", "file"],
  ["expire", "api"],
  ["remove", "file"],
  ["purge", "file"],
])("%s of the source %s holds, whichever write it stalls at", (operation, source) =>
  playStallingAtEveryWrite({ ...WITH_STEPS, source, [operation]: true }, operation),
);

test.each(["backfill", "rebuild"])("%s of items in windows holds, whichever write it stalls at", (operation) =>
  playStallingAtEveryWrite({ ...PLAIN, source: "api", items: true, windows: true, [operation]: true }, operation),
);

withServers(["rabbitmq"], "with a target that lags", () => {
  const output = { output: "parquet", partition: true, lineage: true, compact: true };
  const features = { ...PLAIN, ...output, source: "api", format: "json", publish: "taken" };

  test("a compaction of Parquet in partitions holds, whichever write it is killed at", () =>
    playStallingAtEveryWrite(features, "compact", "kill"));
});

withServers(["minio", "postgres"], "on MinIO", () => {
  test("erase of a table holds, whichever write it stalls at", () =>
    playStallingAtEveryWrite({ ...PLAIN, source: "database", store: "minio", erase: true }, "erase"));
});
