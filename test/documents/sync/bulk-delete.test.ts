import { expect, test } from "vitest";
import { editLabels } from "../../../src/documents/sync/labelling.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, zipOf } from "../../support/documents.js";
import { scratchFile, scratchFolder, withServers } from "../../support/world.js";

withServers(DOCUMENT_SERVERS, "a delete by a query", () => {
  const names = async (world) => Object.keys(await world.byName());

  test("says what it takes until it is confirmed, and spares a file of which only a part matches", async () => {
    const world = await documentWorld();
    await world.add({
      "a.txt": "an obsolete draft",
      "b.txt": "a final report",
      "c.zip": zipOf({ "obsolete.txt": "obsolete too", "kept.txt": "a contract" }),
      "d.eml": mailOf("obsolete mail", { "1.txt": "obsolete attachment" }),
    });
    await world.cli("run", world.configFile());
    const all = await names(world);
    const remove = (...args) => world.cli("documents", "delete-matching", world.id, ...args);

    const asked = await remove("obsolete");
    expect(asked).toMatchObject({
      status: 2,
      stdout: expect.stringMatching(/delete .*a\.txt\ndelete .*d\.eml.*\nspare .*c\.zip/),
    });
    const dry = await remove("obsolete", "--dry-run", "--yes", "--json");
    expect([dry.status, JSON.parse(dry.stdout)]).toMatchObject([0, { files: 2, documents: 3, spared_files: 1 }]);
    for (const args of [[], ["*"], ["--author", ""]]) expect((await remove(...args, "--yes")).status).toBe(2);
    expect(await world.search("obsolete final contract")).toMatchObject({ match: "some" });
    expect((await remove("obsolete final contract", "--yes")).stdout).toContain("deletes 0 files");
    expect(await names(world)).toEqual(all);

    expect((await remove("obsolete -xylophone", "--yes")).stdout).toContain("3 deleted");
    expect(await names(world)).toEqual(["b.txt", "c.zip", "c.zip/kept.txt", "c.zip/obsolete.txt"]);
    expect(JSON.stringify(await world.contents(""))).not.toContain("xylophone");
    await remove("contract", "--whole-files", "--yes");
    await world.run();
    expect([await names(world), Object.keys(await world.contents(`upload/${world.id}/`))]).toEqual([
      ["b.txt"],
      ["b.txt"],
    ]);
  });

  test("leaves a file whose tag is removed, while the index still has that tag", async () => {
    const world = await documentWorld();
    const files = ["a.txt", "b.txt"].map((name) => scratchFile(name, "word"));
    await world.cli("run", world.configFile(), ...files, "--tag", "old");
    await editLabels(world.store, world.id, "a.txt", { remove_tags: ["old"] });
    const { stderr } = await world.cli("documents", "delete-matching", world.id, "--tag", "old", "--yes");
    expect(stderr).toContain("It leaves 1 file");
    expect(await names(world)).toEqual(["a.txt"]);
  });

  test("takes more than a page of hits in a few commits", async () => {
    const world = await documentWorld();
    const folder = scratchFolder();
    for (let i = 0; i < 1100; i++) scratchFile(`${i}.txt`, "word", folder);
    await world.add({ "kept.txt": "word" });
    await world.cli("run", world.configFile(), folder, "--tag", "old");
    const entries = (await world.log()).length;
    const { stdout } = await world.cli("documents", "delete-matching", world.id, "--tag", "old", "--yes", "--json");
    expect(JSON.parse(stdout)).toMatchObject({ state: "completed", documents: { deleted: 1100 } });
    expect(await world.found("word")).toEqual(["kept.txt"]);
    expect((await world.log()).length - entries).toBeLessThan(30);
  });
});
