import { MongoClient } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { Catalog } from "../../../src/documents/catalog/catalog.js";
import { listFilter, listPage, withCopies } from "../../../src/documents/catalog/listing.js";
import { unreadRecord } from "../../../src/documents/catalog/record.js";
import { digest } from "../../../src/lib/digest.js";
import { DOCUMENT_SERVERS, documentWorld, pdfOf, zipOf } from "../../support/documents.js";
import { scratchFile, seededRandom, serverSettings, withServers } from "../../support/world.js";

const linesOf = ({ stdout }) => stdout.split("\n").filter(Boolean);

withServers(["mongo"], "a list of documents", () => {
  const COUNT = 3000;
  const LONG = "\u{1F600}".repeat(3000);

  /** Many records share a name or a time, and some names are longer than a cursor. */
  async function filled() {
    const url = serverSettings.HARVESTER_MONGO_URL.replace(/harvester$/, `list-${digest(Math.random())}`);
    const [catalog, client] = [new Catalog(url), new MongoClient(url)];
    onTestFinished(() => Promise.all([catalog.close(), client.close()]));
    const random = seededRandom(7);
    const below = (count) => Math.floor(random() * count);
    const records = Array.from({ length: COUNT }, (_, i) =>
      unreadRecord(
        { _id: digest(i), pipeline: `p${i % 3}`, file_name: `${i % 10 ? "" : `x${LONG}`}${below(40)}`, revision: 1 },
        { sha256: `sha${i % 1000}`, modified_at: new Date(below(3) * 1e11), harvested_at: new Date(below(900)) },
      ),
    );
    await catalog.prepare();
    await catalog.register(records);
    return { catalog, records, db: client.db() };
  }

  test("has each once and in order, and no page reads more records than it needs", async () => {
    const { catalog, records, db } = await filled();
    const orders = {
      name: ({ file_name }) => file_name,
      date: ({ attrs }) => attrs.modified_at.toISOString(),
      added: ({ attrs }) => attrs.harvested_at.toISOString(),
    };
    await db.command({ profile: 2 });
    for (const [sort, keyOf] of Object.entries(orders)) {
      for (const pipelines of [undefined, ["p1"], ["p0", "p2"]]) {
        const ids = [];
        let after;
        do {
          const page = await listPage(catalog, listFilter({ pipelines }), { sort, after, limit: 130 });
          ids.push(...page.records.map(({ _id }) => _id));
          after = page.next;
          expect(after?.length ?? 0).toBeLessThan(1000);
        } while (after);
        const expected = records
          .filter(({ pipeline }) => pipelines?.includes(pipeline) ?? true)
          .map((record) => `${keyOf(record)} ${record._id}`)
          .sort()
          .map((line) => line.slice(-24));
        expect(ids).toEqual(sort === "name" ? expected : expected.reverse());
      }
    }
    const finds = await db
      .collection("system.profile")
      .find({ op: "query", ns: /processed_files$/ })
      .project({ docsExamined: 1 })
      .toArray();
    expect(finds.length).toBeGreaterThan(20);
    // An index across all pipelines may be chosen for some of them.
    expect(Math.max(...finds.map(({ docsExamined }) => docsExamined))).toBeLessThan(COUNT / 4);
    await expect(listPage(catalog, {}, { sort: "date", after: "name.a.YQ", limit: 1 })).rejects.toThrow("not a place");
  });

  test("counts copies only in the pipelines that are given", async () => {
    const { catalog, records } = await filled();
    const copiesIn = async (pipelines) => (await withCopies(catalog, [records[0]], pipelines))[0].copies;
    expect([await copiesIn(), await copiesIn(["p0", "p1"]), await copiesIn(["p0"])]).toEqual([2, 1, undefined]);
  });
});

withServers(DOCUMENT_SERVERS, "the commands", () => {
  test("a mistyped state and a name that two members share are refused", async () => {
    const world = await documentWorld();
    const zip = zipOf({ "a.txt": "first", "b.txt": "second" }).toString("latin1").replaceAll("b.txt", "a.txt");
    await world.add({ "box.zip": Buffer.from(zip, "latin1") });
    await world.run();
    for (const command of ["list", "export"])
      expect(await world.cli("documents", command, world.id, "--state", "SAVE")).toMatchObject({
        status: 2,
        stderr: expect.stringContaining("SAVED"),
      });
    const { stdout, stderr } = await world.cli("documents", "download", world.id, "box.zip/a.txt");
    const members = (await world.records()).filter(({ parent }) => parent);
    expect([stdout, ...members.map(({ _id }) => stderr.includes(_id))]).toEqual(["", true, true]);
  });

  test("list marks and filters what is partly read, tagged or stored twice, and download gives a member", async () => {
    const world = await documentWorld();
    const config = world.configFile({ max_members: 1 });
    await world.add({ "b.zip": zipOf({ "1.txt": "same word", "2.txt": "unread" }), "c.txt": "other" });
    await world.cli("run", config, scratchFile("a.txt", "same word"), "--tag", "plum");
    const list = async (...flags) => linesOf(await world.cli("documents", "list", world.id, ...flags));
    const shown = async (...flags) => (await list(...flags)).map((line) => line.split(`${world.id}  `)[1]);
    expect(await shown()).toEqual([
      "a.txt  [copies: 1]  #plum",
      expect.stringMatching(/^b\.zip {2}\[partial\] {2}\(MEMBERS_NOT_READ/),
      "b.zip/1.txt  [copies: 1]",
      "c.txt",
    ]);
    expect((await list("--partial", "--json")).map((line) => JSON.parse(line))).toMatchObject([
      { file_name: "b.zip", partial: true },
    ]);
    expect(await shown("--tag", "plum")).toEqual(["a.txt  [copies: 1]  #plum"]);
    const { _id } = (await world.byName())["a.txt"];
    expect(await shown("--copies-of", _id)).toEqual(["b.zip/1.txt  [copies: 1]"]);
    expect((await world.cli("documents", "show", _id)).stdout).toMatch(/tags +plum\ncopies +1/);
    expect((await world.cli("documents", "download", world.id, "b.zip/1.txt")).stdout).toBe("same word");
    expect((await world.cli("documents", "download", world.id, "c.txt")).stdout).toBe("other");
  });

  test("export gives every document with its text by page, however long", async () => {
    const world = await documentWorld();
    const long = "word ".repeat(1_800_000).trim();
    await world.add({
      "a.pdf": await pdfOf(["The first page", "The second page"]),
      "b.txt": long,
      "c.pdf": "%PDF-1.4\n",
    });
    await world.run();
    const [pdf, text, broken] = linesOf(await world.cli("documents", "export", world.id)).map((line) =>
      JSON.parse(line),
    );
    expect(pdf.pages.map(({ page, text }) => [page, text.trim()])).toEqual([
      [1, "The first page"],
      [2, "The second page"],
    ]);
    expect(text.pages.map(({ page, text }) => [page, text.trim() === long])).toEqual([[null, true]]);
    expect(broken).toMatchObject({ file_name: "c.pdf", file_state: "FAILED", reason: {}, pages: [] });
  });
});
