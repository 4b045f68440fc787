import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { parse as parseJsonc } from "jsonc-parser";
import { describe, expect, test } from "vitest";
import { validateConfig } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { StoreError } from "../../src/lib/problem.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { harvester } from "../support/cli.js";
import { ANNA, erase } from "../support/erasing.js";
import { crashAtEveryWrite, gatedStore } from "../support/faults.js";
import { LOSSY, REBUILD } from "../support/rebuilding.js";
import { expectSound, operate, removalEvents, uploadsOf } from "../support/removal.js";
import { sftpWorld } from "../support/sftp.js";
import {
  codes,
  csvOf,
  hoursLater,
  newWorld,
  onBothStores,
  scratchFile,
  scratchFolder,
  withServers,
} from "../support/world.js";
import { zipOf } from "../support/zip.js";

const [A, B, C] = [csvOf(1, "a"), csvOf(2, "b"), csvOf(3, "c")];
const outputs = async (world) => Object.keys(await world.harvest());
const failures = ({ errors }) => Object.fromEntries(errors.map(({ source, code }) => [source, code]));
const healthOf = async (world) => (await statusOf(world.store, world.id)).health.state;

const halfFull = () => zipOf(Array(25_000).fill(["a", "", { method: 0 }]));

/** It starts in the middle of a stored member, and its end record has the number of its disk. */
function lastPart() {
  const part = zipOf([["b.csv", csvOf(2000), { method: 0 }]]).subarray(100);
  part.writeUInt16LE(1, part.length - 18);
  return part;
}

async function worldWith(files, kind) {
  const world = await newWorld(kind);
  await world.upload("june.zip", zipOf(files));
  return world;
}

onBothStores("a ZIP", (kind) => {
  test("gives each member a file, and its next version replaces, keeps and retires them", async () => {
    const clutter = { "__MACOSX/._a.csv": "x", ".DS_Store": "x", "deep/": "" };
    const world = await worldWith({ "a.csv": A, "deep/b.csv.gz": gzipSync(B), "c.csv": C, ...clutter }, kind);
    const key = (name) => `harvest/${world.id}/june.zip/${name}.json`;
    const first = await world.run();
    expect(first).toMatchObject({ state: "completed", notices: [], counts: { read: 6, written: 6 } });
    expect(first.files.map((file) => file.key)).toEqual([key("a.csv"), key("c.csv"), key("deep/b.csv.gz")]);

    const store = gatedStore(world.settings, () => undefined);
    const read = store.read.bind(store);
    const reads = [];
    store.read = (object, ...range) => (reads.push(object.key), read(object, ...range));
    expect(codes((await world.run({}, { store })).notices)).toEqual(["NOTHING_NEW"]);
    expect(reads.filter((name) => name.startsWith("upload/"))).toEqual([]);

    await world.upload("june.zip", zipOf({ "a.csv": A, "deep/b.csv.gz": gzipSync(csvOf(5)), "renamed.csv": C }));
    const { removed, onEvent } = removalEvents();
    const second = await world.run({}, { onEvent });
    expect(second.files.map((file) => file.key)).toEqual([key("deep/b.csv.gz"), key("renamed.csv")]);
    expect(codes(second.notices)).toEqual(["MEMBERS_RETIRED"]);
    expect(removed).toEqual([[key("c.csv"), "replaced"]]);
    expect(await world.lines()).toHaveLength(9);
    await expectSound(world);
  });

  test("takes a plain file's place and gives it back, and is kept whole under the format other", async () => {
    const world = await newWorld(kind);
    const archive = zipOf({ "a.csv": A, "in.zip": zipOf({ "b.csv": B }) });
    for (const [content, format, records] of [
      [C, "csv", 3],
      [archive, "csv", 3],
      [zipOf({ "in.zip": A }), "csv", 1],
      [zipOf({ "in.zip": zipOf({ "b.csv": B }) }), "csv", 2],
      [C, "csv", 3],
    ]) {
      await world.upload("drop", content);
      expect((await world.run({ source: { format } })).errors).toEqual([]);
      expect(await world.lines()).toHaveLength(records);
    }
    await world.upload("drop", archive);
    await world.run({ source: { format: "other" } });
    expect(await outputs(world)).toEqual([expect.stringMatching(/^drop[^/]*$/)]);
    expect((await world.run()).errors).toEqual([]);
    expect(await world.lines()).toHaveLength(3);
    await expectSound(world);
  });
});

describe("a ZIP", () => {
  test("loses no member to an odd name", async () => {
    const names = ["../a.csv", "/b.csv", "b.csv", "x\\c.csv", "d.csv", "d.csv", "d~2.csv", "é.csv", "x", "\n"];
    const files = [...names, Buffer.from("\x81.csv", "latin1")].map((name, i) => [name, csvOf(1, `t${i}`)]);
    const world = await worldWith([...files, ["link.csv", "b.csv", { mode: 0o120777 }]]);
    expect(await world.run()).toMatchObject({ state: "completed", notices: [{ code: "LINKS_NOT_FOLLOWED" }] });
    const stored = "_/a.csv b.csv b~2.csv x/c.csv d.csv d~2.csv d~3.csv é.csv x~2 _~2 ü.csv".split(" ");
    expect((await outputs(world)).sort()).toEqual(stored.map((name) => `june.zip/${name}.json`).sort());
  });

  test("names each member that cannot be read, and is due until it is corrected", async () => {
    const world = await worldWith([
      ["good.csv", A],
      ["crc.csv", B, { crc: 1 }],
      ["long.csv", B, { size: 5 }],
      ["locked.csv", B, { flags: 1 }],
      ["lzma.csv", B, { method: 14 }],
      ["letter", zipOf({ "[Content_Types].xml": "<Types/>", "word/document.xml": "<w/>" })],
      ["2.zip", zipOf({ "3.zip": zipOf({ "ok.csv": C, "4.zip": zipOf({ "a.csv": B }) }) })],
    ]);
    const expected = {
      "june.zip/crc.csv": "FILE_DAMAGED",
      "june.zip/long.csv": "FILE_DAMAGED",
      "june.zip/locked.csv": "ZIP_LOCKED",
      "june.zip/lzma.csv": "ZIP_UNSUPPORTED",
      "june.zip/letter": "FORMAT_MISMATCH",
      "june.zip/2.zip/3.zip/4.zip": "ZIP_TOO_DEEP",
    };
    for (const written of [4, 0]) {
      const receipt = await world.run();
      expect(failures(receipt)).toEqual(expected);
      expect(receipt.counts.written).toBe(written);
    }
    expect(await healthOf(world)).not.toBe("ok");
    await world.upload("june.zip", zipOf({ "good.csv": A }));
    await world.run({}, { only: "june.zip" });
    expect(await outputs(world)).toEqual(["june.zip/good.csv.json"]);
    expect(await healthOf(world)).toBe("ok");
  });

  test.each([
    ["a bomb", () => zipOf([["a.csv", A, { size: 4e9 }]]), "ZIP_TOO_LARGE"],
    ["too many members", () => zipOf(Array(50_001).fill(["a", "", { method: 0 }])), "ZIP_TOO_LARGE"],
    ["a cut one", () => zipOf({ "b.csv": B }).subarray(0, -30), "FILE_TRUNCATED"],
    ["the last part of a split one", lastPart, "ZIP_UNSUPPORTED"],
    ["an empty one", () => zipOf({}), "FILE_EMPTY"],
    ["one of only clutter", () => zipOf({ "__MACOSX/._a.csv": "x", ".~lock.a.csv#": ",me,pc;" }), "FILE_EMPTY"],
    [
      "one with overlapping members",
      () =>
        zipOf([
          ["b.csv", B],
          ["c.csv", B, { offset: 0 }],
        ]),
      "FILE_DAMAGED",
    ],
    ["one with data after its end", () => Buffer.concat([zipOf({ "b.csv": B }), Buffer.from(C)]), "FILE_DAMAGED"],
    [
      "a split one",
      () => Buffer.concat([Buffer.from("PK\x07\x08"), zipOf({ "b.csv": B }).subarray(0, 40)]),
      "ZIP_UNSUPPORTED",
    ],
    [
      "one with too many inner members",
      () => zipOf({ "b.csv": B, "x.zip": halfFull(), "y.zip": halfFull() }),
      "ZIP_TOO_LARGE",
    ],
  ])("keeps its output when %s takes its name", async (_, bytes, code) => {
    const world = await worldWith({ "a.csv": A });
    await world.run();
    await world.upload("june.zip", bytes());
    expect(failures(await world.run())).toEqual({ "june.zip": code });
    expect(await outputs(world)).toEqual(["june.zip/a.csv.json"]);
  });

  test.each(["\r\n", "\0".repeat(10_240)])("is read with padding after its end (%#)", async (padding) => {
    const world = await newWorld();
    await world.upload("june.zip", Buffer.concat([zipOf({ "b.csv": B }), Buffer.from(padding)]));
    expect(await world.run()).toMatchObject({ state: "completed", counts: { written: 2 } });
  });

  test("says what to do about a member that is no data, and about other packing", async () => {
    const world = await worldWith({ "a.csv": A, "empty.csv": "", "notes.pdf": "%PDF-1.4" });
    await world.upload("z.zip.gz", gzipSync(zipOf({ "b.csv": B })));
    expect((await world.run()).errors).toMatchObject([
      { code: "FILE_EMPTY", hint: expect.stringContaining("source.exclude") },
      { code: "FORMAT_MISMATCH", hint: expect.stringContaining("source.exclude") },
      { code: "FORMAT_MISMATCH", hint: expect.stringContaining("Send its content unpacked") },
    ]);
  });

  test("shares its limit on expansion among the archives and gzip files in it", async () => {
    const inner = zipOf([["a.csv", A, { size: 200e6 }]]);
    const rows = gzipSync(`id\n${"1\n".repeat(4e6)}`);
    const world = await worldWith({ "1.zip": inner, "2.csv.gz": rows, "pad.bin": randomBytes(50_000) });
    expect(failures(await world.run({ source: { exclude: "*.bin" } }))).toEqual({
      "june.zip/1.zip": "ZIP_TOO_LARGE",
      "june.zip/2.csv.gz": "GZIP_TOO_LARGE",
    });
  });

  test("is finished by the run after a kill at any write", async () => {
    await crashAtEveryWrite(async (dying) => {
      const world = await worldWith({ "a.csv": A, "b.csv": B });
      await world.run();
      await world.upload("june.zip", zipOf({ "a.csv": C, "c.csv": A }));
      await world.run({}, { store: dying(world) });
      await world.run({}, { clock: hoursLater(1) });
      expect(await outputs(world)).toEqual(["june.zip/a.csv.json", "june.zip/c.csv.json"]);
      expect(await world.lines()).toHaveLength(4);
      await expectSound(world);
    });
  });

  test("resumes inside a large member", async () => {
    const text = `id,name\n${Array.from({ length: 5000 }, (_, i) => `${i},${randomBytes(500).toString("hex")}x\n`).join("")}`;
    const world = await worldWith({ "a.csv": A, "big.csv": text });
    const config = { source: { type: "very-large-file" }, output: { part_size: "1MB" } };
    const pendingParts = async () => (await world.log()).flatMap((entry) => entry.parts ?? []);
    const store = gatedStore(world.settings, async () => {
      if ((await pendingParts()).length >= 3) throw new StoreError("CRASH", "the process is dead", "");
    });
    await world.run(config, { store });
    const [kept] = await pendingParts();
    expect((await world.run(config, { clock: hoursLater(1) })).counts.written).toBe(5000);
    const committed = (await world.log()).flatMap(({ changes = [] }) => changes.flatMap(({ files }) => files));
    expect(committed.map(({ staged }) => staged)).toContain(kept.staged);
    expect((await world.lines()).slice(1).map((line) => JSON.parse(line).id)).toEqual([...Array(5000).keys()]);
  });

  test("reads small and large Parquet members, with their partitions", async () => {
    const parquetOf = (rows) => {
      const data = Array.from({ length: rows }, () => randomBytes(1000).toString("hex"));
      return Buffer.from(parquetWriteBuffer({ columnData: [{ name: "text", data }], codec: "UNCOMPRESSED" }));
    };
    const world = await newWorld();
    await world.upload("day=1.zip", zipOf({ "site=a/x.parquet": parquetOf(2500), "site=7/x.parquet": parquetOf(1) }));
    expect((await world.run({ source: { format: "parquet" } })).counts.written).toBe(2501);
    expect(JSON.parse((await world.lines())[0])).toEqual({ text: expect.any(String), site: "7" });
  });

  test("is opened again for an ambiguous member, in the same run or a later one", async () => {
    const [unclear, proof] = ["day\n01/02/2026\n", "day\n02/13/2026\n"];
    const together = await worldWith({ "a.csv": unclear, "b.csv": "day\n13/02/2026\n" });
    expect((await together.run()).errors).toEqual([]);
    expect(await together.lines()).toContain('{"day":"2026-02-01"}');
    const apart = await worldWith({ "in.zip": zipOf({ "a.csv": unclear }) });
    await apart.run();
    await apart.upload("z.csv", proof);
    expect((await apart.run()).errors).toEqual([]);
    expect(await apart.lines()).toContain('{"day":"2026-01-02"}');
  });
});

describe("the lifecycle of a ZIP", () => {
  test("a removed member stays out of later versions, and a removed archive goes whole", async () => {
    const world = await worldWith({ "a.csv": A, "b.csv": B });
    await world.run();
    await operate(world, { type: "remove", names: ["june.zip/a.csv"] });
    const next = zipOf({ "a.csv": A, "b.csv": B, "c.csv": C });
    await world.upload("june.zip", next);
    await world.run({ fields: ["id"] });
    expect(await outputs(world)).toEqual(["june.zip/b.csv.json", "june.zip/c.csv.json"]);
    await operate(world, { type: "remove", names: ["june.zip"] });
    expect({ outputs: await outputs(world), uploads: await uploadsOf(world) }).toEqual({ outputs: [], uploads: [] });
    await world.upload("june.zip", next);
    expect((await world.run()).counts.written).toBe(6);
    await expectSound(world);
  });

  test("an inner archive is removed by its name, and stays out", async () => {
    const world = await worldWith({ "a.csv": A, "in.zip": zipOf({ "b.csv": B, "c.csv": C }) });
    await world.run();
    expect((await operate(world, { type: "remove", names: ["june.zip/in.zip"] })).errors).toEqual([]);
    await world.run({ fields: ["id"] });
    expect(await outputs(world)).toEqual(["june.zip/a.csv.json"]);
    await expectSound(world);
  });

  test("expired members do not return with a version that has more", async () => {
    const world = await worldWith({ "a.csv": A });
    const config = { retention: { max_age: "1d" } };
    await world.run(config);
    await world.upload("june.zip", zipOf({ "a.csv": A, "b.csv": B }));
    await world.run(config, { clock: hoursLater(48) });
    expect(await outputs(world)).toEqual(["june.zip/b.csv.json"]);
  });

  test("erase names each archive that holds the value, harvested or not", async () => {
    const holding = { "a.csv": `id,mail\n1,${ANNA}\n2,${"b".repeat(100)}\n` };
    const world = await worldWith(holding);
    await world.run();
    await world.upload("new.zip", zipOf({ "in.zip": zipOf(holding) }));
    await world.upload("clean.zip", zipOf({ "a.csv": A }));
    await world.upload("named.zip", zipOf({ [`${ANNA}.csv`]: A }));
    await world.upload("packed.zip.gz", gzipSync(zipOf(holding)));
    const large = zipOf({ "a.bin": randomBytes(5e6), ...holding });
    await world.upload("wide.zip", zipOf([["in.zip", large, { method: 0 }]]));
    const uploads = ["june.zip", "named.zip", "new.zip", "packed.zip.gz", "wide.zip"];
    expect((await erase(world, "mail", [ANNA])).erased).toMatchObject({ records: 1, uploads });
  });

  test("a member's rejects are retried, and leave with it", async () => {
    const world = await worldWith({ "a.csv": A, "b.csv": B });
    await world.run({ contract: { properties: { id: { maximum: 1 } } }, max_rejects: "100%" });
    expect((await retryRejects(world.config(), { settings: world.settings })).counts.written).toBe(1);
    await world.upload("june.zip", zipOf({ "a.csv": A }));
    await world.run();
    expect(await outputs(world)).toEqual(["june.zip/a.csv.json"]);
  });

  test("a rebuild reads every member, and gives one up only if allowed", async () => {
    const world = await worldWith({ "a.csv": A, "b.csv": B });
    const rebuild = (operation) => operate(world, operation, { config: world.config() });
    await world.run();
    expect(await rebuild(REBUILD)).toMatchObject({ state: "completed", counts: { written: 3 } });
    await world.upload("june.zip", zipOf({ "a.csv": A }));
    expect(codes((await rebuild(REBUILD)).errors)).toEqual(["REBUILD_WOULD_LOSE"]);
    await rebuild(LOSSY);
    expect(await outputs(world)).toEqual(["june.zip/a.csv.json"]);
    expect(codes((await world.run()).notices)).toEqual(["NOTHING_NEW"]);
    await expectSound(world);
  });
});

describe("pattern and exclude", () => {
  const TOP = ["a.CSV", "b.txt", "old/c.csv"];
  const MEMBERS = ["june.zip/d.csv", "june.zip/e.txt"];
  async function filledWorld() {
    const world = await worldWith({ "d.csv": csvOf(1, "d"), "e.txt": csvOf(1, "e") });
    for (const name of TOP) await world.upload(name, csvOf(1, name));
    return world;
  }

  test.each([
    [{ pattern: "*.csv" }, ["a.CSV", "june.zip/d.csv", "old/c.csv"]],
    [{ pattern: "*.zip" }, MEMBERS],
    [{ pattern: ["*.zip/*.txt", "?.csv"], exclude: "old/**" }, ["a.CSV", ...MEMBERS]],
    [{ pattern: "**/old/*" }, ["old/c.csv"]],
    [{ pattern: "old/" }, ["old/c.csv"]],
    [{ exclude: "old" }, ["a.CSV", "b.txt", ...MEMBERS]],
    [{ exclude: "./old/" }, ["a.CSV", "b.txt", ...MEMBERS]],
    [{ exclude: ["*.zip", "a.*"] }, ["b.txt", "old/c.csv"]],
  ])("%j takes %j", async (source, names) => {
    const world = await filledWorld();
    expect((await world.run({ source })).state).toBe("completed");
    expect(await outputs(world)).toEqual(names.map((name) => `${name}.json`));
  });

  test("match a name as macOS spells it", async () => {
    const world = await worldWith({ "cafe\u0301.csv": A, "e\u0301te\u0301/b.csv": B, "c.csv": C });
    const receipt = await world.run({ source: { pattern: ["caf\u00e9.csv", "*.zip/\u00e9t\u00e9/*"] } });
    expect(receipt.files.map(({ records }) => records)).toEqual([1, 2]);
  });

  test.each(["*.{csv,tsv}", "day-[0-9].csv", "drafts\\*"])("refuse %s, which would be taken literally", (glob) => {
    const checked = validateConfig({ id: "a", source: { type: "file", format: "csv", exclude: ["*.txt", glob] } });
    expect(checked.problems).toMatchObject([{ message: expect.stringContaining("only *, ** and ? are wildcards") }]);
  });

  test("count what they leave out, and an edit converts no stored file again", async () => {
    const world = await filledWorld();
    const { notices } = await world.run({ source: { pattern: "*.csv" } });
    expect(notices.map(({ message }) => message)).toEqual([
      'june.zip: source.pattern or source.exclude left out 1 file: "e.txt".',
      'source.pattern or source.exclude left out 1 file: "b.txt".',
    ]);
    expect((await world.run()).counts.read).toBe(2);
    const narrower = await world.run({ source: { exclude: "*.txt" } });
    expect(narrower.notices.at(-1).message).toBe("Everything was already harvested.");
    expect(await outputs(world)).toHaveLength(5);
  });
});

withServers(["sftp"], "on an SFTP server", () => {
  test("a ZIP is deleted only once all its members are committed, and each delivery is kept", async () => {
    const world = await sftpWorld();
    const source = { after: "delete", pattern: "export.zip" };
    world.put("export.zip", zipOf({ "a.csv": A, "b.pdf": "%PDF-1.4" }));
    expect(failures(await world.run(source))).toEqual({ "export.zip/b.pdf": "FORMAT_MISMATCH" });
    expect(readdirSync(world.directory)).toEqual(["export.zip"]);
    expect((await world.run({ ...source, exclude: "*.pdf" })).counts.written).toBe(0);
    expect(readdirSync(world.directory)).toEqual([]);
    world.put("export.zip", zipOf({ "c.csv": C }));
    await world.run(source);
    expect(await world.outputs()).toEqual(["export.zip/a.csv.json", "export~2.zip/c.csv.json"]);
    expect(readdirSync(world.directory)).toEqual([]);
  });

  test.each([
    ["has the stored members is its correction", { "a.csv": A, "in.zip": zipOf({ "b.csv": B }) }, "export.zip", 6],
    ["lacks a stored member is another delivery", { "a.csv": A }, "export~2.zip", 7],
  ])("after a ZIP that was stored in part, one that %s", async (_, members, name, records) => {
    const world = await sftpWorld();
    world.put("export.zip", zipOf({ "a.csv": A, "in.zip": zipOf({ "b.csv": B }), "c.csv": "" }));
    expect((await world.run({ after: "delete" })).state).toBe("partial");
    world.put("export.zip", zipOf({ ...members, "c.csv": C }), 16);
    expect((await world.run({ after: "delete" })).state).toBe("completed");
    expect(await world.outputs()).toContain(`${name}/c.csv.json`);
    expect(await world.lines()).toHaveLength(records);
    expect(readdirSync(world.directory)).toEqual([]);
  });

  test("a ZIP of which nothing was taken is not deleted", async () => {
    const world = await sftpWorld();
    world.put("export.zip", zipOf({ "b.tsv": B }));
    await world.run({ after: "delete", pattern: "*.zip/*.csv" });
    expect(readdirSync(world.directory)).toEqual(["export.zip"]);
    await world.run({ after: "delete", pattern: "*.zip/*.tsv" });
    expect(await world.outputs()).toEqual(["export.zip/b.tsv.json"]);
    expect(readdirSync(world.directory)).toEqual([]);
  });

  test("a ZIP that no pattern names is not touched, and links that are not read are named", async () => {
    const world = await sftpWorld();
    world.put("backup.zip", zipOf({ "a.csv": A }));
    world.put("b[1].csv", B);
    mkdirSync(join(world.directory, "deep"));
    symlinkSync(world.directory, join(world.directory, "deep/loop"));
    symlinkSync("nowhere", join(world.directory, "gone.csv"));
    const { notices } = await world.run({ pattern: "*[1].csv", after: "delete", recursive: true });
    expect(notices).toMatchObject([
      { code: "LINKS_NOT_FOLLOWED", message: expect.stringContaining('"deep/loop"') },
      { code: "LINKS_NOT_FOLLOWED", message: expect.stringContaining('1 broken link not read: "gone.csv"') },
      { code: "FILES_LEFT_OUT", message: expect.stringContaining('"backup.zip". To read the files in a ZIP') },
    ]);
    expect(await world.outputs()).toEqual(["b[1].csv.json"]);
  });
});

test.each(["folder", "ZIP"])("init drafts a config from a %s, and preview reads it", async (kind) => {
  const files = {
    "a.csv": "id,code\n1,5\n",
    "more/b.csv": "id,code\n2,x\n",
    "README.txt": "Hello",
    "c.pdf": "%PDF-1.4",
  };
  const folder = join(scratchFolder(), "june");
  for (const [name, text] of Object.entries(files)) scratchFile(name, text, folder);
  const path = kind === "ZIP" ? scratchFile("june.zip", zipOf(files)) : folder;
  const { env } = await newWorld();
  const config = parseJsonc((await harvester(["init", path], env)).stdout);
  const columns = { id: { type: "number", strict: true }, code: {} };
  expect(config).toEqual({ id: "june", source: { type: "file", format: "csv", columns, exclude: ["*.txt", "*.pdf"] } });
  const { stdout } = await harvester(["preview", scratchFile("config.json", config), path], env);
  expect(stdout.match(/"id":\d/g)).toEqual(['"id":1', '"id":2']);
});
