import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { harvester } from "../../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, pdfOf, sample, zipOf } from "../../support/documents.js";
import { tcpProxy } from "../../support/faults.js";
import { startServer } from "../../support/service.js";
import { everythingIn, IS_MAIL, REDACT, ruleOf, SSN, TRACES } from "../../support/workflows.js";
import { codes, scratchFile, serverSettings, withServers } from "../../support/world.js";

withServers(DOCUMENT_SERVERS, "a workflow", () => {
  test("that redacts a mail redacts its members and their names too, and takes no copy from another pipeline's text", async () => {
    const world = await documentWorld();
    const attachments = {
      [`tax ${SSN}.zip`]: zipOf({ "note.txt": "The number 078051120 again." }),
      "form.pdf": await pdfOf([`First ${SSN}`, "Second turbine"]),
    };
    await world.add({ "a.eml": mailOf("My SSN is 078051120.", attachments, SSN) });
    const workflow = { rules: [{ name: "mail", when: IS_MAIL, actions: [REDACT] }] };
    const receipt = await world.run({ workflow });
    expect([receipt.state, await world.found("ssn")]).toEqual([
      "completed",
      ["a.eml", "a.eml/form.pdf", "a.eml/tax [SSN].zip", "a.eml/tax [SSN].zip/note.txt"],
    ]);
    expect([(await world.search("turbine")).hits[0].page, await world.found("078051120 OR 1120")]).toEqual([2, []]);
    expect(await everythingIn(world)).not.toMatch(TRACES);
    expect((await world.byName())["a.eml/form.pdf"].trace[2]).toMatchObject({
      rule: "mail",
      why: "it ran on the file that holds this one",
      note: "1 ssn",
    });

    // Only the member shows what its name is.
    await world.add({ "b.zip": zipOf({ "219099999.txt": "SSN: 219099999", "a@example.com.txt": "word" }) });
    await world.run({ workflow: ruleOf(REDACT) });
    expect([await world.found("word OR 219099999"), await everythingIn(world)]).toEqual([
      ["b.zip/[EMAIL].txt"],
      expect.not.stringContaining("219099999"),
    ]);

    // A redacted text must not stand in for the same file elsewhere.
    await world.add({ "form.pdf": attachments["form.pdf"] });
    await world.run({ workflow });
    expect(await world.found("1120")).toEqual(["form.pdf"]);
  });

  test("whose redaction fails keeps and indexes nothing of the document", async () => {
    const world = await documentWorld();
    await world.add({ "a.txt": `turbine ${SSN} ${"x".repeat(1_000_001)}`, "b.txt": "turbine" });
    const receipt = await world.run({
      workflow: ruleOf({ type: "entities" }, { ...REDACT, patterns: [{ name: "x", pattern: "x" }] }),
    });
    expect([receipt.state, codes(receipt.errors), await world.found("turbine")]).toEqual([
      "partial",
      ["ACTION_FAILED"],
      ["b.txt"],
    ]);
    expect((await world.byName())["a.txt"].trace.at(-1)).toMatchObject({ action: "entities", outcome: "failed" });
    expect(await everythingIn(world)).not.toMatch(TRACES);
  });

  test("may drop before extraction, leave out OCR, index only some, and set fields to search by", async () => {
    const world = await documentWorld();
    await world.add({
      "a.tmp": zipOf({ "in.txt": "word" }),
      "draft.txt": "word draft",
      "final.txt": "word",
      "scan.pdf": sample("scanned.pdf"),
    });
    const workflow = ruleOf(
      ...[
        { type: "drop", when: { field: "attrs.extension", equals: "tmp" } },
        { type: "extract" },
        { type: "ocr", when: { field: "attrs.size", less_than: 1 } },
      ],
      ...[
        { type: "set-field", field: "kind", from: "attrs.extension" },
        { type: "index", when: { not: { field: "content", contains: "draft" } } },
      ],
    );
    expect(await world.run({ workflow })).toMatchObject({
      state: "partial",
      errors: [{ code: "OCR_NEEDED", source: "scan.pdf" }],
      documents: { searchable: 2, skipped: 2 },
    });
    expect([
      await world.found("", { field: ["kind=txt"] }),
      await world.found("insulator"),
      (await world.records()).map(({ document }) => Boolean(document)),
    ]).toEqual([["final.txt"], [], [false, true, true, true]]);
    await world.add({ "copy.pdf": sample("scanned.pdf") });
    await world.run();
    expect(await world.found("insulator")).toEqual(["copy.pdf"]);
  });

  test("is versioned: a document ends on the version that it began on, and is reprocessed under a new one", async () => {
    const world = await documentWorld();
    const put = async (...actions) =>
      (await world.cli("workflow", "put", "w", scratchFile("w.json", ruleOf(...actions)))).stdout;
    const documents = { workflow: "w" };
    const long = `${SSN} T-17 ${"filler ".repeat(1_250_000)}`;
    await world.add({ "a.zip": zipOf({ [`${SSN}.txt`]: long }) });
    expect(codes((await world.run(documents)).errors)).toEqual(["WORKFLOW_UNKNOWN"]);
    expect([await put({ type: "language" }), await put({ type: "language" })]).toEqual(
      Array(2).fill("workflow w is at version 1\n"),
    );
    const away = Object.assign(await tcpProxy(serverSettings.HARVESTER_TIKA_URL), { down: true });
    expect((await world.runWith({ HARVESTER_TIKA_URL: away.url, HARVESTER_OUTAGE_WAIT: "0s" }, documents)).state).toBe(
      "failed",
    );

    await world.cli("tag", "put", "legal");
    await put(REDACT, { type: "boilerplate", tags: ["legal"], mode: "remove" });
    await world.add({ "b.txt": `${SSN} T-17` });
    await world.run(documents);
    const versions = async () => (await world.records()).map(({ workflow }) => workflow.version);
    expect([
      await versions(),
      (await world.found("1120")).length,
      Object.keys(await world.contents(`state/${world.id}/texts/`)).length,
    ]).toEqual([[1, 1, 2], 2, 1]);

    const reprocess = async () =>
      JSON.parse((await world.cli("documents", "reprocess", world.id, "--json")).stdout).documents.searchable;
    expect([await reprocess(), await reprocess(), await versions(), await world.found("17")]).toEqual([
      2,
      0,
      [2, 2, 2],
      ["a.zip/[SSN].txt", "b.txt"],
    ]);
    expect(await everythingIn(world)).not.toMatch(TRACES);
    // A new expression needs no change to the workflow.
    await world.cli("expression", "put", "ticket", "T-\\d+", "--tag", "legal");
    expect([await reprocess(), await versions(), await world.found("17")]).toEqual([3, [2, 2, 2], []]);
    expect([
      (await world.cli("expression", "delete", "ticket")).stderr,
      (await world.cli("workflow", "show", "w", "--at", "1")).stdout,
    ]).toEqual([expect.stringContaining("STILL_IN_USE"), expect.stringContaining("language")]);
  });

  test("that redacts takes the names from the past states of a replaced file's members", async () => {
    const world = await documentWorld();
    for (const name of [SSN, "plain"]) {
      await world.add({ "a.zip": zipOf({ [`${name}.txt`]: "word" }) });
      await world.run();
    }
    expect(await everythingIn(world)).toMatch(TRACES);
    await world.cli("documents", "reprocess", world.id, "--config", world.configFile({ workflow: ruleOf(REDACT) }));
    expect([await world.found("word"), await everythingIn(world)]).toEqual([
      ["a.zip/plain.txt"],
      expect.not.stringMatching(TRACES),
    ]);
  });

  test("that no longer reads a member takes its name too, and one that lacks a server begins no document", async () => {
    const world = await documentWorld();
    await world.add({ "a.zip": zipOf({ [`${SSN}.txt`]: "word" }) });
    expect([codes((await world.run({ workflow: ruleOf({ type: "speech" }) })).errors), await world.records()]).toEqual([
      ["SETTING_MISSING"],
      [],
    ]);
    await world.run();
    await world.cli(
      "documents",
      "reprocess",
      world.id,
      "--config",
      world.configFile({ workflow: ruleOf(REDACT, { type: "drop" }) }),
    );
    expect([await world.found("word"), await everythingIn(world)]).toEqual([[], expect.not.stringMatching(TRACES)]);
  });

  test("is tried on a file with nothing stored, from the command line and over REST", async () => {
    const world = await documentWorld();
    const [workflow, file] = ["config/examples/workflows/mailroom.json", "config/examples/data/refund.eml"];
    const { HARVESTER_STORE, HARVESTER_TIKA_URL } = world.env;
    const { status, stdout } = await harvester(["workflow", "test", workflow, file], {
      HARVESTER_STORE,
      HARVESTER_TIKA_URL,
    });
    expect([status, stdout, await world.contents("")]).toEqual([
      0,
      expect.stringMatching(
        /desk +"translation"[^]*privacy +entities +ran +[\d.]+ ms +always: 1 iban, 1 phone[^]*auf das Konto \[IBAN\]\.\s*$/,
      ),
      {},
    ]);

    const { ok, call, finished } = await startServer(world.env);
    const named = ruleOf({ type: "boilerplate", tags: ["legal"], mode: "replace" });
    expect((await call("PUT /v1/workflows/w", named)).json.detail).toContain("tag legal, which is not stored");
    expect((await call("PUT /v1/expressions/e", { pattern: "(" })).json.errors).toMatchObject([{ path: "pattern" }]);
    await ok("PUT /v1/expressions/e", { pattern: "Zähler" });
    await ok("PUT /v1/tags/legal", { expressions: ["e"] });
    await ok("PUT /v1/workflows/w", readFileSync(workflow));
    await ok(`PUT /v1/pipelines/${world.id}`, world.config({ workflow: "w" }));
    await finished((await ok(`POST /v1/pipelines/${world.id}/documents/a.eml`, readFileSync(file))).run_id);
    expect((await ok("GET /v1/search?field=language=de&field=desk=translation")).total).toBe(1);
    expect((await ok("PUT /v1/workflows/w", named)).version).toBe(2);
    expect((await ok("POST /v1/workflows/w/test", readFileSync(file))).documents[0].document.content).toContain(
      "der [E] wurde",
    );
    await finished((await ok(`POST /v1/pipelines/${world.id}/reprocess`)).run_id);
    expect((await ok("GET /v1/documents")).items[0].workflow).toMatchObject({ name: "w", version: 2 });
    await ok("DELETE /v1/workflows/w");
    expect([
      (await ok("GET /v1/workflows")).items,
      (await call("GET /v1/workflows/w")).status,
      (await ok("GET /v1/workflows/w?version=1")).version,
    ]).toEqual([[], 404, 1]);
  });
});
