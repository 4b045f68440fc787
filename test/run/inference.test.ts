import { describe, expect, test } from "vitest";
import { readingFingerprint } from "../../src/run/fingerprint.js";
import { inferredUnder, storedInferenceOf } from "../../src/run/new-read-context.js";
import { csv, read } from "../support/read.js";

const configOf = (source) => ({ id: "test", source: { type: "file", format: "csv", ...source } });
const afterEdit = (inferred, before, now) =>
  inferredUnder(configOf(now), { inference: storedInferenceOf(configOf(before), inferred) });

const EARLIER = "Zip;Day;Größe\n01067;13/02/2026;1,5\n";
const LATER = "zip;day;größe\n10115;01/02/2026;1.250\n";

describe("an edit forgets only what it bears on", () => {
  test.each([
    [{ encoding: "utf-8" }, { Zip: "10115", Day: "2026-02-01", Größe: 1250 }],
    [{ csv: { delimiter: ";", header: true, trim: true } }, { Zip: "10115", Day: "2026-02-01", Größe: 1250 }],
    [{ csv: { decimal: "." } }, { Zip: "10115", Day: "2026-02-01", Größe: 1.25 }],
    [{ columns: { Day: { type: "date" } } }, { Zip: "10115", Day: "2026-02-01", Größe: 1250 }],
    [{ csv: { null_values: ["-"] } }, { Zip: 10115, Day: "2026-02-01", Größe: 1250 }],
    [{ csv: { skip_rows: 0 } }, { zip: 10115, day: "2026-02-01", größe: 1250 }],
  ])("after adding %j, a later file gives %j", async (edit, record) => {
    const inferred = afterEdit((await csv(EARLIER)).inferred, {}, edit);
    expect((await csv(LATER, { ...edit, inferred })).records).toEqual([record]);
  });

  test.each([
    [{ columns: { zip: { type: "string" } } }, { Zip: 10115, Day: "2026-02-01", Größe: 1250 }],
    [{ csv: { date_order: "dmy" } }, { Zip: "10115", Day: "2026-02-01", Größe: 1250 }],
    [{ encoding: "windows-1252" }, { zip: 10115, day: "2026-02-01", größe: "1.250" }],
  ])("after removing %j, a later file gives %j", async (before, record) => {
    // Only this name reads as it did under the code page.
    const { inferred } = await csv(before.encoding ? EARLIER.replace("Größe", "GrÃ¶ÃŸe") : EARLIER, {
      ...before,
      encoding: undefined,
    });
    expect((await csv(LATER, { inferred: afterEdit(inferred, before, {}) })).records).toEqual([record]);
  });

  test("the code page and the partitions' types outlive any edit", () => {
    const kept = { encoding: "windows-1250", partitions: [{ name: "day", type: "string" }] };
    expect(afterEdit({ ...kept, columns: [{ name: "a" }] }, {}, { format: "parquet" })).toEqual(kept);
  });

  test("XML's lists outlive a new encoding, and a declared list goes with its setting", async () => {
    const source = { format: "xml", records_path: "feed.entry" };
    const [one, two] = ["<tag>a</tag>", "<tag>a</tag><tag>b</tag>"].map(
      (tags) => `<feed><entry>${tags}</entry></feed>`,
    );
    const tagAfter = async (content, before, now) => {
      const { inferred } = await read("xml", content, before);
      return (await read("xml", one, { ...now, inferred: afterEdit(inferred, before, now) })).records[0].tag;
    };
    expect(await tagAfter(two, source, { ...source, encoding: "utf-8" })).toEqual(["a"]);
    expect(await tagAfter(one, { ...source, xml: { arrays: ["tag"] } }, source)).toBe("a");
  });
});

describe("a stored schema with only a digest of its settings", () => {
  const columns = [
    { name: "Zip", type: "string" },
    { name: "Day", type: "date", date_order: "dmy" },
    { name: "Größe", type: "number", decimal: "," },
  ];
  const inferred = { columns, header: true, delimiter: ";" };

  test.each([
    [{}, {}],
    [{}, { encoding: "utf-8" }],
    [{ csv: { trim: true } }, { csv: { trim: true, delimiter: ";" } }],
  ])("made under %j apply under %j", async (before, now) => {
    const inference = { settings: readingFingerprint(configOf(before)), learned: inferred };
    expect((await csv(LATER, { ...now, inferred: inferredUnder(configOf(now), { inference }) })).records).toEqual([
      { Zip: "10115", Day: "2026-02-01", Größe: 1250 },
    ]);
  });
});

describe("a stored schema that does not tell proofs from guesses", () => {
  const stored = (column, delimiter, source = {}) => ({
    settings: readingFingerprint(configOf(source)),
    learned: { columns: [{ name: "id" }, { name: "v", ...column }], header: true, delimiter },
  });

  test.each([
    [{ type: "number", decimal: "." }, "id,v\n1,2.750\n", 2.75, 'id,v\n2,"1.250,00"\n', 2750],
    [{ type: "number", decimal: "," }, "id,v\n1,2.750\n", 2750, "id,v\n2,0.5\n", 2.75],
    [{ type: "number", contested: true }, "id,v\n1,2.750\n", "2.750", 'id,v\n2,"1.250,00"\n', 2750],
    [{ type: "date", date_order: "dmy" }, "id;v\n1;03.04.2026\n", "2026-04-03", "id;v\n2;04.13.2026\n", "2026-03-04"],
  ])("%j reads %j as %j, until a proof comes", async (column, ambiguous, guessed, proof, proved) => {
    const first = await csv(ambiguous, {
      inferred: inferredUnder(configOf({}), { inference: stored(column, proof[2]) }),
    });
    expect(first.records[0].v).toBe(guessed);
    const { inferred } = await csv(proof, { inferred: afterEdit(first.inferred, {}, {}) });
    expect((await csv(ambiguous, { inferred })).records[0].v).toBe(proved);
  });

  test("outlive the setting that they were made under, with a notice", async () => {
    const inference = stored({ type: "number", decimal: "," }, ",", { csv: { decimal: "," } });
    expect(await csv("id,v\n1,2.750\n", { inferred: inferredUnder(configOf({}), { inference }) })).toMatchObject({
      records: [{ v: 2750 }],
      notices: [{ code: "COLUMN_READING_GUESSED" }],
    });
  });
});
