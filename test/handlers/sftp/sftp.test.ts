import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { systemClock } from "../../../src/lib/clock.js";
import { harvester, until } from "../../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld } from "../../support/documents.js";
import { crashAtEveryWrite, gatedStore, tcpProxy } from "../../support/faults.js";
import { sftpWorld } from "../../support/sftp.js";
import { codes, csvOf, hoursLater, scratchFolder, serverSettings, withServers } from "../../support/world.js";

const { TEST_SFTP_PORT, TEST_SFTP_KEYS } = serverSettings;

withServers(["sftp"], "the sftp source", () => {
  test("takes each file once, an older newcomer too, and a changed one again", async () => {
    const world = await sftpWorld();
    for (const name of ["a.CSV", "deep/ü b.csv", "c.txt", "d.csv.part", ".e.csv"]) world.put(name, csvOf(2));
    const source = { pattern: "*.csv", recursive: true };
    expect(
      (await harvester(["preview", world.configFile({ ...source, after: "delete" })], world.env)).stdout
        .trim()
        .split("\n"),
    ).toHaveLength(4);
    expect((await world.run(source)).counts.written).toBe(4);
    expect(codes((await world.run(source)).notices)).toEqual(["FILES_LEFT_OUT", "NOTHING_NEW"]);
    world.put("old.csv", csvOf(1), 1);
    world.put("a.CSV", csvOf(3), 2);
    expect((await world.run(source)).counts.written).toBe(4);
    expect([await world.outputs(), (await world.lines()).length]).toEqual([
      ["a.CSV.json", "deep/ü b.csv.json", "old.csv.json"],
      6,
    ]);
  });

  test("leaves a file that is still being written", async () => {
    const world = await sftpWorld();
    world.put("a.csv", csvOf(1));
    const clock = { ...systemClock, sleep: async () => appendFileSync(join(world.directory, "a.csv"), "2,r2\n") };
    expect([codes((await world.run({ after: "delete" }, { clock })).notices)[0], await world.outputs()]).toEqual([
      "FILE_STILL_WRITTEN",
      [],
    ]);
    expect((await world.run()).counts.written).toBe(2);
  });

  test("checks the host key, by its text or its fingerprint", async () => {
    const world = await sftpWorld();
    const fingerprint = /SHA256:\S+/.exec(execFileSync("ssh-keygen", ["-lf", join(TEST_SFTP_KEYS, "host_key.pub")]))[0];
    const { errors } = await world.run({ host_key: readFileSync(join(TEST_SFTP_KEYS, "user_key.pub"), "utf8") });
    expect(errors).toMatchObject([{ code: "SFTP_HOST_KEY_DIFFERS", message: expect.stringContaining(fingerprint) }]);
    expect((await world.run({ host_key: fingerprint })).state).toBe("completed");
    expect(codes((await world.run({ private_key: undefined, password: "hush" })).errors)).toEqual(["SFTP_FAILED"]);
    expect(JSON.stringify(await world.contents(""))).not.toContain("hush");
  });

  test("moves a file only after its commit, leaves one that failed, and keeps each delivery of one name", async () => {
    const world = await sftpWorld();
    const source = { after: "move", recursive: true };
    world.put("broken.csv", "%PDF-1.4");
    for (const [day, rows] of [
      [1, 1],
      [2, 2],
      [3, 2],
    ]) {
      world.put("export.csv", csvOf(rows), day);
      expect(codes((await world.run(source)).errors)).toEqual(["FORMAT_MISMATCH"]);
    }
    expect(await world.outputs()).toEqual(["export.csv.json", "export~2.csv.json"]);
    expect(readdirSync(world.directory, { recursive: true }).sort()).toEqual([
      "broken.csv",
      "harvested",
      "harvested/export.csv",
      "harvested/export~2.csv",
      "harvested/export~3.csv",
    ]);
  });

  test("loses no delivery and reads no archive when after or directory changes", async () => {
    const world = await sftpWorld();
    const run = (source) => world.run(source, {}, { on_change: "continue" });
    const deliver = (name, rows, source) => (world.put(name, csvOf(rows), rows), run(source));
    await deliver("a.csv", 1, { after: "move", recursive: true });
    await deliver("a.csv", 2, { after: "delete", recursive: true });
    expect(codes((await deliver("a.csv", 3, { recursive: true })).notices)).toEqual(["NAME_TAKEN"]);
    await deliver("new/a.csv", 4, { directory: join(world.directory, "new") });
    await deliver("new/a.csv", 5, { directory: join(world.directory, "new") });
    expect(codes((await run()).notices)).toEqual(["CONFIG_CONTINUED", "NOTHING_NEW"]);
    const sizes = Object.entries(await world.harvest()).map(([name, text]) => [name, JSON.parse(text).length]);
    expect(Object.fromEntries(sizes)).toEqual({
      "a.csv.json": 1,
      "a~2.csv.json": 2,
      "a~3.csv.json": 3,
      "a~4.csv.json": 5,
    });
    expect(readdirSync(join(world.directory, "harvested"))).toEqual(["a.csv"]);
  });

  test("gives a file its own name when one with its numbered name came first", async () => {
    const world = await sftpWorld();
    for (const name of ["a~2.csv", "a.csv"]) {
      world.put(name, csvOf(1));
      await world.run();
    }
    expect(await world.outputs()).toEqual(["a.csv.json", "a~2.csv.json"]);
  });

  test("keeps a second delivery apart from a file that has its numbered name", async () => {
    const world = await sftpWorld();
    world.put("a.csv", csvOf(1));
    await world.run({ after: "delete" });
    world.put("a.csv", csvOf(2));
    world.put("a~2.csv", csvOf(3));
    await world.run({ after: "delete" });
    expect(await world.lines()).toHaveLength(6);
  });

  test("reads a second delivery that has the name, size and time of the first", async () => {
    const world = await sftpWorld();
    for (const tag of ["a", "b"]) {
      world.put("export.csv", csvOf(1, tag));
      await world.run({ after: "delete" });
    }
    expect([await world.outputs(), readdirSync(world.directory)]).toEqual([
      ["export.csv.json", "export~2.csv.json"],
      [],
    ]);
  });

  test("has no name in TMPDIR for a file that it is reading, so a kill leaves nothing there", async () => {
    const [world, folder] = [await sftpWorld(), scratchFolder()];
    vi.stubEnv("TMPDIR", folder);
    world.put("a.csv", csvOf(2));
    const seen = [];
    const store = gatedStore(
      world.settings,
      (step) => step.startsWith("after stage") && seen.push(readdirSync(folder)),
    );
    expect([(await world.run({}, { store })).state, seen]).toEqual(["completed", [[]]]);
  });

  test("deletes nothing that is not stored, whichever write a crash comes at", async () => {
    await crashAtEveryWrite(async (dyingStore) => {
      const world = await sftpWorld();
      world.put("a.csv", csvOf(2));
      await world.run({ after: "delete" }, { store: dyingStore(world) });
      await world.run({ after: "delete" }, { clock: hoursLater(1) });
      expect([(await world.lines()).length, readdirSync(world.directory)]).toEqual([2, []]);
    });
  });
});

withServers(["sftp", ...DOCUMENT_SERVERS], "a polled folder of documents", () => {
  test("is searchable as files come, goes on after an outage, and takes a delete while it runs", async () => {
    const world = await sftpWorld(await documentWorld());
    const proxy = await tcpProxy(`tcp://127.0.0.1:${TEST_SFTP_PORT}`);
    const [source, rest] = [
      { format: "other", mode: "polling", interval: "200ms", port: Number(new URL(proxy.url).port) },
      { documents: {} },
    ];
    const [stop, errors] = [new AbortController(), []];
    world.put("a.txt", "first word");
    const running = world.run(
      source,
      { signal: stop.signal, onError: (problem) => errors.push(problem), configPath: world.configFile(source, rest) },
      rest,
    );
    try {
      await until(async () => (await world.byName())["a.txt"]?.file_state === "SAVED");
      expect((await world.byName())["a.txt"].attrs.modified_at).toEqual(new Date("2026-06-15"));
      proxy.down = true;
      await until(() => errors.length > 0);
      proxy.down = false;
      expect((await world.cli("documents", "delete", world.id, "a.txt")).stderr).toContain("has taken the request");
      world.put("b.txt", "second word");
      await until(async () => String(await world.found("word")) === "b.txt");
      expect(existsSync(join(world.directory, "a.txt"))).toBe(true);
    } finally {
      stop.abort();
      await running;
    }
  });
});
