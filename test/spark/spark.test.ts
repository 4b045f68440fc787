import { beforeAll, expect, test } from "vitest";
import { sharedSpark } from "../support/spark.js";
import { newWorld, withServers } from "../support/world.js";
import { onBothEngines, QUOTED_AND_RETYPED, SAMPLES, STEPS } from "./comparing.js";

withServers(["minio", "spark"], "a cluster of two workers gives the local engine's result", () => {
  let spark;
  beforeAll(async () => {
    spark = await sharedSpark();
  });
  const openWorld = async () => ({ world: await newWorld("minio-prefix", spark) });

  test.each(Object.keys(SAMPLES))("for %s, with steps", async (format) => {
    const [files, source] = SAMPLES[format];
    const changes = { ...STEPS, source, output: { part_size: "15KB" } };
    const { errors, counts } = await onBothEngines(openWorld, format, files, changes);
    expect(errors).toEqual([]);
    expect(Math.min(counts.written, counts.rejected, counts.skipped)).toBeGreaterThan(0);
  });

  test("for a quoted line break across a range's edge, and a late value that retypes a column", async () => {
    const { lines } = await onBothEngines(openWorld, "csv", { "it's $(a) `b`.csv": QUOTED_AND_RETYPED });
    expect(JSON.parse(lines[1]).code).toBe("1");
  });
});
