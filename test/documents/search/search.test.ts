import { connect } from "node:net";
import { once } from "node:events";
import { createServer } from "node:tls";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { entryOf } from "../../../src/documents/search/index-entry.js";
import { DOCUMENT_SERVERS, documentWorld, pdfOf, sample } from "../../support/documents.js";
import { certificate } from "../../support/tls.js";
import { codes, serverSettings, withServers } from "../../support/world.js";

withServers(DOCUMENT_SERVERS, "search", () => {
  test("words, phrases, exclusions, OR, prefixes and filters find what they say", async () => {
    const world = await documentWorld();
    await world.add({
      "a.pdf": await pdfOf(["The red turbine ends with a serial", "number that is on the next page, near a valve."], {
        author: "Grid Office",
        created: "2025-03-01T12:00:00Z",
      }),
      "b.pdf": await pdfOf(["A turbine in red, as a draft."], {
        author: "Harbour Works",
        created: "2026-03-01T12:00:00Z",
      }),
      "june_report.txt": "Transformers: ΟΔΌΣ Ωμέγα, Cafe\u0301 and Straße. The number is serial. Write to e-mail.",
      "letter.docx": sample("letter.docx"),
    });
    await world.run();
    const cases = [
      ["TURBINE valve", ["a.pdf"]],
      ['"red turbine"', ["a.pdf"]],
      ['"serial number"', ["a.pdf"]],
      ["turbine -valve", ["b.pdf"]],
      ['turbine -"in red"', ["a.pdf"]],
      ["turbine valve OR draft", ["a.pdf", "b.pdf"]],
      ["TRÄNS* OR rheo*", ["june_report.txt", "letter.docx"]],
      ["zurich CAFÉ", ["letter.docx"]],
      ["οδος ωμεγα cafe strasse e-mail", ["june_report.txt"]],
      ["report", ["june_report.txt"]],
      ["-turbine", ["june_report.txt", "letter.docx"]],
      ["?!", []],
      ["turbine", ["b.pdf"], { author: "harbour" }],
      ["turbine", ["b.pdf"], { since: "2026-01-01", until: "2026-03-01" }],
      ["turbine", ["a.pdf"], { until: "2026-02-28" }],
      ["number", ["a.pdf"], { type: "PDF" }],
      ["number", ["june_report.txt"], { type: "text/plain" }],
      ["turbine", [], { pipelines: ["another"] }],
    ];
    for (const [query, names, options] of cases)
      expect([query, await world.found(query, options)]).toEqual([query, names]);

    const { stdout } = await world.cli("search", "valve", "--json", "--pipeline", world.id);
    expect(JSON.parse(stdout)).toMatchObject({
      total: 1,
      hits: [
        {
          id: (await world.byName())["a.pdf"]._id,
          pipeline: world.id,
          file_name: "a.pdf",
          page: 2,
          snippets: [expect.stringContaining("<mark>valve</mark>")],
        },
      ],
    });
    expect((await world.cli("search", "number", "--type", "pdf")).stdout).toMatch(
      /page 2: \[number\] that[^]*1 document; by type: 1 application\/pdf, 1 text\/plain/,
    );

    const piece = fc.oneof(
      fc.constantFrom(...'"*-\\/:()[]{}^~+!?<>=&| \t\0\ud800', "OR", " OR ", "AND", "a", "語", "😀", "text:"),
      fc.string({ unit: "binary", maxLength: 3 }),
    );
    const queries = fc.array(piece, { maxLength: 25 }).map((pieces) => pieces.join(""));
    const longest = [
      "語".repeat(299) + "*",
      "a-".repeat(149) + "*",
      `"${"a ".repeat(149)}"`,
      "a* OR ".repeat(32),
      "a".repeat(299) + "*",
      "a".repeat(4000),
      "語".repeat(400),
      "a-".repeat(400),
      Array.from({ length: 400 }, (_, i) => `w${i}`).join(" "),
      Array.from({ length: 32 }, (_, i) => `wörd-${i}x`).join(" "),
    ];
    const property = fc.asyncProperty(
      queries,
      async (query) => (await world.search(query, { author: query, type: query })).total <= 4,
    );
    await fc.assert(property, {
      seed: Number(process.env.SEED ?? 1),
      numRuns: 300,
      examples: longest.map((query) => [query]),
    });
    expect(await world.cli("search", `${"a".repeat(301)}*`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("QUERY_TOO_LONG"),
    });
  });

  test("paging goes past 10,000 hits, and a reindex keeps answering, with what changes meanwhile", async () => {
    const world = await documentWorld();
    await world.add({ "a.txt": "common word", "gone.txt": "common fleeting" });
    await world.run();
    const { _id, ...model } = (await world.byName())["a.txt"];
    const copies = Array.from({ length: 10_500 }, (_, i) => ({
      ...model,
      _id: i.toString(16).padStart(24, "0"),
      pipeline: "copies",
    }));
    await world.db.collection("processed_files").insertMany(copies);

    const totals = new Set();
    let isDone = false;
    const rebuild = world.cli("reindex").finally(() => (isDone = true));
    await world.add({ "new.txt": "common novel" });
    const changes = world.run().then(() => world.cli("documents", "delete", world.id, "gone.txt"));
    while (!isDone) totals.add((await world.search("word")).total);
    expect([
      (await rebuild).status,
      (await changes).status,
      [...totals].filter((total) => total !== 1 && total !== 10_501),
    ]).toEqual([0, 0, []]);
    expect(await world.found("novel OR fleeting")).toEqual(["new.txt"]);

    const ids = new Set();
    for (
      let page = await world.search("common", { limit: 1000 });
      ;
      page = await world.search("common", { limit: 1000, after: page.next })
    ) {
      for (const { id } of page.hits) ids.add(id);
      if (!page.next) break;
    }
    expect(ids.size).toBe(10_502);
  });

  test("an index or a catalog that was lost is filled again by the next run, and a late write revives nothing", async () => {
    const world = await documentWorld();
    await world.add({ "a.txt": "word", "b.txt": "word too" });
    await world.run();
    await fetch(`${world.env.HARVESTER_ELASTICSEARCH_URL}/${world.id}-format-2`, { method: "DELETE" });
    expect((await world.search("word")).total).toBe(0);
    await expect(world.index.ensure(() => Promise.reject(new Error("crash")))).rejects.toThrow("crash");
    await world.run();
    expect((await world.search("word")).total).toBe(2);
    await world.db.dropDatabase();
    expect((await world.run()).documents.searchable).toBe(2);
    const old = (await world.byName())["a.txt"];
    await world.cli("documents", "delete", old._id);
    await world.index.write([{ id: old._id, revision: old.revision, json: JSON.stringify(entryOf(old, "word")) }]);
    await world.index.refresh();
    expect(await world.found("word")).toEqual(["b.txt"]);
  });

  test("both servers take credentials and a private CA, and no password is shown", async () => {
    const world = await documentWorld();
    const { cert, key, certFile } = certificate();
    let heard = "";
    const front = createServer({ cert, key }, (client) => {
      const upstream = connect(new URL(world.env.HARVESTER_ELASTICSEARCH_URL).port, "127.0.0.1").on("error", () => {});
      client
        .on("error", () => {})
        .on("data", (data) => (heard += data))
        .pipe(upstream)
        .pipe(client);
    });
    await once(front.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void front.close());
    await world.db.command({ createUser: "me", pwd: "hush", roles: ["readWrite"] });
    const mongoAs = (password) =>
      `${world.env.HARVESTER_MONGO_URL.replace("//", `//me:${password}@`)}?tls=true&tlsCAFile=${serverSettings.TEST_MONGO_CA}`;
    const env = {
      HARVESTER_MONGO_URL: mongoAs("hush"),
      HARVESTER_ELASTICSEARCH_URL: `https://me:hush@127.0.0.1:${front.address().port}`,
    };
    await world.add({ "a.txt": "word" });
    const refused = [
      await world.runWith({ ...env, HARVESTER_MONGO_URL: mongoAs("hush-not") }),
      await world.runWith(env),
    ];
    expect(refused.flatMap(({ errors }) => codes(errors))).toEqual(["MONGO_REFUSED", "SEARCH_REFUSED"]);
    expect((await world.runWith({ ...env, HARVESTER_ELASTICSEARCH_CA: certFile })).state).toBe("completed");
    expect([await world.found("word"), heard.includes(`Basic ${btoa("me:hush")}`)]).toEqual([["a.txt"], true]);
    expect(JSON.stringify([refused, await world.contents("")])).not.toContain("hush");
    expect((await world.cli("doctor")).stdout).toMatch(/ok +tika .* with OCR\nok +mongo[^]*ok +search .* OpenSearch/);
  });
});
