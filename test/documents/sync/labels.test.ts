import { execFileSync } from "node:child_process";
import { mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync, zipSync } from "fflate";
import { expect, test } from "vitest";
import { LabelStore } from "../../../src/documents/catalog/label-store.js";
import { editLabels } from "../../../src/documents/sync/labelling.js";
import { runPipeline } from "../../../src/index.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, zipOf } from "../../support/documents.js";
import { crashAtEveryWrite, gatedStore } from "../../support/faults.js";
import { hoursLater, newWorld, onBothStores, scratchFile, scratchFolder, withServers } from "../../support/world.js";

const ZIP = zipOf({ "1.txt": "first word" });
const REDACTING = { workflow: { rules: [{ actions: [{ type: "entities", mode: "redact" }] }] } };

const labelsOf = async (world) =>
  Object.fromEntries(
    (await world.records()).map(({ file_name, tags, user_fields }) => [file_name, { tags, user_fields }]),
  );
const stored = async (world) => JSON.stringify(await world.contents("state/"));
const upload = (world, name, content, labels, options, documents) =>
  world.run(documents, { files: [scratchFile(name, content)], labels, ...options });

onBothStores("labels in the store", (kind) => {
  test("lose none of many edits at once, and keep one version", async () => {
    const { store, id } = await newWorld(kind);
    await store.prepare();
    const tags = Array.from({ length: 12 }, (_, i) => `tag-${String(i).padStart(2, "0")}`);
    await Promise.all(tags.map((tag) => editLabels(store, id, "a.txt", { tags: [tag] })));
    expect((await new LabelStore(store, id).get(["a.txt"])).get("a.txt").tags).toEqual(tags);
    expect(await store.list(`state/${id}/labels/`)).toHaveLength(1);
  });

  test("keep the edit of a process that was paused while its version was used and freed", async () => {
    const { store, id, settings } = await newWorld(kind);
    await store.prepare();
    const others = ["b", "c"];
    const paused = gatedStore(settings, async (step) => {
      if (step.startsWith("before"))
        for (const tag of others.splice(0)) await editLabels(store, id, "a.txt", { tags: [tag] });
    });
    await editLabels(paused, id, "a.txt", { tags: ["a"] });
    expect((await new LabelStore(store, id).get(["a.txt"])).get("a.txt").tags).toEqual(["a", "b", "c"]);
  });
});

withServers(DOCUMENT_SERVERS, "tags and fields", () => {
  test("are given at upload and changed afterwards, with no reading, state or count", async () => {
    const world = await documentWorld();
    const run = ["run", world.configFile(), scratchFile("a.zip", ZIP), "--tag", "open", "--tag", "Zürich 2"];
    expect((await world.cli(...run, "--field", "customer=A=B", "--field", "room=7")).status).toBe(0);
    const given = { tags: ["Zürich 2", "open"], user_fields: { customer: "A=B", room: "7" } };
    expect(await labelsOf(world)).toEqual({ "a.zip": given, "a.zip/1.txt": given });
    const [before, states] = [await world.records(), await world.states()];

    const edit = ["--tag", "paid", "--remove-tag", "open", "--remove-field", "room", "--json"];
    const { stdout } = await world.cli("documents", "tag", world.id, "a.zip", ...edit);
    expect(JSON.parse(stdout)).toMatchObject({ state: "completed", documents: { searchable: 0 }, files: [] });
    const changed = { tags: ["Zürich 2", "paid"], user_fields: { customer: "A=B" } };
    expect(await labelsOf(world)).toEqual({ "a.zip": changed, "a.zip/1.txt": changed });
    expect(await world.states()).toEqual(states);
    expect((await world.records()).map(({ document, due }) => [document, due])).toEqual(
      before.map(({ document }) => [document, undefined]),
    );
    expect(await world.found("", { tag: ["paid"], field: ["customer=A=B"] })).toEqual(["a.zip", "a.zip/1.txt"]);
    expect(await world.found("", { tag: ["open"] })).toEqual([]);

    await world.cli("documents", "tag", before[0]._id, "--clear");
    expect(await labelsOf(world)).toEqual({ "a.zip": {}, "a.zip/1.txt": {} });
    expect((await world.cli("documents", "tag", before[1]._id, "--tag", "x")).stderr).toContain("DOCUMENT_IS_MEMBER");
  });

  test("are refused past their limits, and nothing is stored", async () => {
    const world = await documentWorld();
    const file = scratchFile("a.txt", "word");
    const many = Array.from({ length: 51 }, (_, i) => ["--tag", `t${i}`]).flat();
    for (const flags of [["--tag", ""], ["--field", "$set=1"], ["--field", "bare"], many]) {
      const { status, stderr } = await world.cli("run", world.configFile(), file, ...flags);
      expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining("LABEL_INVALID") });
    }
    expect(await world.contents("upload/")).toEqual({});
    await world.cli("run", world.configFile(), file, ...many.slice(2));
    expect((await world.cli("documents", "tag", world.id, "a.txt", "--tag", "more")).stderr).toContain("at most 50");
    expect((await world.records())[0].tags).toHaveLength(50);
  });

  test("outlast a retry, a reprocess, a new version of the file and a lost MongoDB", async () => {
    const world = await documentWorld();
    await world.cli("run", world.configFile(), scratchFile("a.zip", ZIP), "--tag", "first");
    for (const tag of ["x", "y", "z"])
      await editLabels(world.store, world.id, "a.zip", { fields: { last: tag } }).then(() => world.run());
    const kept = { tags: ["first"], user_fields: { last: "z" } };
    async function expectKept(member) {
      expect(await labelsOf(world)).toEqual({ "a.zip": kept, [member]: kept });
      expect(await world.found("", { tag: ["first"], field: ["last=z"] })).toEqual(["a.zip", member]);
    }
    expect((await world.cli("documents", "retry", world.id, "a.zip")).stdout).toContain("2 searchable");
    await expectKept("a.zip/1.txt");
    const other = world.configFile({ workflow: { rules: [{ actions: [{ type: "language" }] }] } });
    expect((await world.cli("documents", "reprocess", world.id, "--config", other)).stdout).toContain("2 searchable");
    await expectKept("a.zip/1.txt");
    await world.add({ "a.zip": zipOf({ "2.txt": "second word" }) });
    await world.run();
    await expectKept("a.zip/2.txt");
    await world.db.dropDatabase();
    await world.run();
    await expectKept("a.zip/2.txt");
  });

  test.each(["delete", "remove", "retention", "purge"])("leave the store with a %s, and do not return", async (way) => {
    const world = await documentWorld();
    await world.cli("run", world.configFile(), scratchFile("a.txt", "word"), "--tag", "plum", "--field", "k=quince");
    expect(await stored(world)).toMatch(/plum.*quince/);
    if (way === "delete") await world.cli("documents", "delete", world.id, "a.txt");
    if (way === "remove") await world.cli("remove", world.id, "a.txt");
    if (way === "purge") await world.cli("purge", world.id, "--yes");
    if (way === "retention") {
      const config = { ...world.config(), retention: { max_age: "1h" } };
      await runPipeline(config, { settings: world.settings, clock: hoursLater(2) });
    }
    expect(await world.records()).toEqual([]);
    expect(await stored(world)).not.toMatch(/plum|quince/);
    await world.add({ "a.txt": "new word" });
    await world.run();
    expect(await labelsOf(world)).toEqual({ "a.txt": {} });
  });

  test("are on every file that a crashed run has uploaded", async () => {
    await crashAtEveryWrite(async (dyingStore) => {
      const world = await documentWorld();
      await upload(world, "a.txt", "word", { tags: ["plum"] }, { store: dyingStore(world) });
      await world.run({}, { clock: hoursLater(1) });
      const isUploaded = Object.keys(await world.contents("upload/")).length > 0;
      expect(await labelsOf(world)).toEqual(isUploaded ? { "a.txt": { tags: ["plum"] } } : {});
      expect((await stored(world)).includes("plum")).toBe(isUploaded);
    }, 2);
  });

  test("are redacted in MongoDB, the index and the export, also if the redaction comes later", async () => {
    const world = await documentWorld();
    const labels = { tags: ["jane.doe@example.com", "kept"], fields: { ssn: "078-05-1120", tel_2025550143: "x" } };
    const everywhere = async () =>
      JSON.stringify([
        await world.records(),
        await world.states(),
        await world.index.search({ size: 100 }),
        await world.cli("documents", "export", world.id),
      ]);
    const SECRETS = /jane\.doe|078-05-1120|2025550143|john@/;
    await upload(world, "a.zip", zipOf({ "1.txt": "Write to jane.doe@example.com" }), labels);
    expect(await everywhere()).toMatch(SECRETS);
    expect((await world.run(REDACTING)).notices).toContainEqual(
      expect.objectContaining({ code: "REPROCESS_NEEDED", message: expect.stringContaining("2 documents") }),
    );
    await world.cli("documents", "reprocess", world.id, "--config", world.configFile(REDACTING));
    await upload(world, "b.txt", "word", labels, {}, REDACTING);
    await editLabels(world.store, world.id, "b.txt", { fields: { owner: "john@example.com" } });
    expect(JSON.stringify((await world.run(REDACTING)).notices)).not.toContain("REPROCESS_NEEDED");
    expect(await everywhere()).not.toMatch(SECRETS);
    expect(await labelsOf(world)).toMatchObject({
      "a.zip/1.txt": { tags: ["[EMAIL]", "kept"], user_fields: { ssn: "[SSN]" } },
      "b.txt": { tags: ["[EMAIL]", "kept"], user_fields: { owner: "[EMAIL]" } },
    });

    // A document that was read under a redaction keeps it until it is reprocessed.
    await editLabels(world.store, world.id, "b.txt", { tags: ["more"] });
    await world.run();
    expect((await labelsOf(world))["b.txt"].tags).toEqual(["[EMAIL]", "kept", "more"]);
  });

  test("are removed by their redacted values too, and fields whose names become equal both stay", async () => {
    const world = await documentWorld();
    const fields = { "n_219-09-9999": "x", "n_219-09-9998": "y" };
    await upload(world, "a.txt", "word", { tags: ["jane.doe@example.com", "kept"], fields }, {}, REDACTING);
    expect((await labelsOf(world))["a.txt"].user_fields).toEqual({ "n_[SSN]": "x", "n_[SSN]_2": "y" });
    const removal = ["--remove-tag", "[EMAIL]", "--remove-field", "n_[SSN]", "--config", world.configFile(REDACTING)];
    const { stdout } = await world.cli("documents", "tag", world.id, "a.txt", ...removal);
    expect(stdout).toContain("Tags: kept\nFields: n_[SSN]=y");
    expect((await world.cli("audit", world.id, "--action", "tag", "--json")).stdout).toContain(
      "remove 1 tag, remove 1 field",
    );
  });
});

withServers(DOCUMENT_SERVERS, "a file's own time", () => {
  test("is kept, can change without the file being stored again, and does not pass to other bytes", async () => {
    const world = await documentWorld();
    const mail = scratchFile("a.eml", mailOf("word", { "1.txt": "attached" }));
    const times = async () => (await world.records()).map(({ attrs }) => attrs.modified_at.toISOString());
    for (const [time, files] of [
      ["2019-03-04T05:06:07.000Z", 1],
      ["2021-01-01T00:00:00.000Z", 0],
    ]) {
      utimesSync(mail, new Date(time), new Date(time));
      const receipt = await world.run({}, { files: [mail] });
      expect(receipt).toMatchObject({ totals: { files }, documents: { searchable: 2 * files } });
      expect(await times()).toEqual([time, time]);
    }
    expect(await world.found("attached", { since: "2021-01-01", until: "2021-01-01" })).toEqual(["a.eml/1.txt"]);
    await world.add({ "a.eml": mailOf("other") });
    await world.run();
    const [{ attrs }] = await world.records();
    expect(attrs.modified_at).toEqual(attrs.harvested_at);
  });

  test("of a member comes from its ZIP, TAR or gzip header", async () => {
    const world = await documentWorld();
    const folder = scratchFolder();
    const long = `${"deep/".repeat(25)}ü.txt`;
    const [early, late] = [new Date("2015-06-07T08:09:10Z"), new Date("2018-01-02T03:04:06Z")];
    for (const [name, time] of [
      ["a.txt", early],
      [long, late],
    ]) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), `word ${name}`);
      utimesSync(join(folder, name), time, time);
    }
    const tarOf = (format) => execFileSync("tar", ["-c", `--format=${format}`, "-C", folder, "."]);
    const unixTime = Buffer.alloc(5, 1);
    unixTime.writeUInt32LE(late / 1000, 1);
    await world.add({
      ...Object.fromEntries(["gnu", "pax", "ustar"].map((format) => [`${format}.tar`, tarOf(format)])),
      "one.txt.gz": Buffer.from(gzipSync(Buffer.from("word"), { mtime: early, filename: "a.txt" })),
      "all.zip": Buffer.from(
        zipSync({
          // A DOS time is the wall clock's.
          "a.txt": [Buffer.from("one word"), { mtime: "2015-06-07T08:09:10" }],
          [long]: [Buffer.from("two words"), { extra: { 0x5455: unixTime } }],
        }),
      ),
    });
    await world.run();
    const members = (await world.records()).filter(({ parent }) => parent);
    expect(members).toHaveLength(9);
    expect(members.map(({ file_name, attrs }) => [file_name, attrs.modified_at])).toEqual(
      members.map(({ file_name }) => [file_name, file_name.endsWith("ü.txt") ? late : early]),
    );
  });
});
