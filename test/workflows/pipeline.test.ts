import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Services } from "../../scripts/services/services.js";
import { espeak } from "../../scripts/services/whisper.js";
import { apiServer, reply } from "../support/api.js";
import { harvester, start, until } from "../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, pdfOf, sample, zipOf } from "../support/documents.js";
import { tcpProxy } from "../support/faults.js";
import { rabbitBackend, startProcess, startServer } from "../support/service.js";
import { ruleOf } from "../support/workflows.js";
import { codes, scratchFile, scratchFolder, serverSettings, withServers } from "../support/world.js";

const SSN = "078-05-1120";
const TRACES = /078\D?05\D?1120|MDc4LTA1/;
const REDACT = { type: "entities", entities: ["email", "ssn"], mode: "redact" };
const IS_MAIL = { field: "attrs.mime_type", equals: "message/rfc822" };
const WAV = Buffer.concat([
  Buffer.from(
    "RIFF\x24\x08\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\0\x08\0\0",
    "latin1",
  ),
  Buffer.alloc(2048, 128),
]);

/** All that MongoDB, the index and the store hold, but for the originals. */
async function everythingIn(world) {
  const index = await fetch(`${world.env.HARVESTER_ELASTICSEARCH_URL}/${world.id}/_search?size=1000`);
  return JSON.stringify([
    await world.records(),
    await world.states(),
    await index.json(),
    await world.contents("state/"),
    await world.contents("staging/"),
  ]);
}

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
      state: "completed",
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

  test("with speech sends audio to a transcription server, and tells a bad file from a bad server", async () => {
    const words = [{ word: "Hello", start: 0, end: 0.5 }];
    const replies = [
      reply(503),
      reply(500),
      { text: "Hello turbine", language: "english", words },
      reply(400, { error: { message: "bad audio" } }),
      reply(401),
    ];
    const server = await apiServer((_, n) => replies[n - 1]);
    const world = await documentWorld({
      env: { HARVESTER_SPEECH_URL: `${server.url}/v1`, HARVESTER_SPEECH_API_KEY: "key" },
    });
    const receipts = [];
    for (const name of ["a", "b", "c"]) {
      await world.add({ [`${name}.wav`]: WAV, [`${name}.txt`]: "not audio" });
      receipts.push(await world.run({ workflow: ruleOf({ type: "speech", word_times: true, language: "en" }) }));
    }
    expect(receipts.map(({ errors }) => codes(errors))).toEqual([[], ["DOCUMENT_UNREADABLE"], ["SPEECH_REFUSED"]]);
    expect([await world.found("turbine"), (await world.byName())["a.wav"].fields]).toEqual([
      ["a.wav"],
      { speech: { language: "english", words } },
    ]);
    expect(server.requests[0]).toMatchObject({
      ...{ path: "/v1/audio/transcriptions", headers: { authorization: "Bearer key" } },
      body: expect.stringMatching(
        /filename="audio.wav"[^]*whisper-1[^]*verbose_json[^]*timestamp_granularities\[\]"\s+word/,
      ),
    });
  });
});

withServers([...DOCUMENT_SERVERS, "speech"], "a real Whisper model", () => {
  test("transcribes synthesised speech, with word times", async () => {
    const services = new Services(scratchFolder(), true);
    onTestFinished(() => services.down("speech"));
    await services.up("speech");
    const world = await documentWorld({ env: services.settings() });
    await world.add({
      "call.wav": readFileSync(synthesised("It is cold today. Please call the office in the morning.")),
    });
    await world.run({ workflow: ruleOf({ type: "speech", word_times: true, language: "en" }, { type: "language" }) });
    const [{ fields }] = await world.records();
    expect([await world.found('"it is cold today" "please call" "office in the morning"'), fields.language]).toEqual([
      ["call.wav"],
      "en",
    ]);
    const [call, office] = ["call", "office"].map((word) => fields.speech.words.find((one) => one.word === word));
    expect([call.start > 0, call.end <= office.start, office.end < fields.speech.duration]).toEqual([true, true, true]);
  });
});

function synthesised(text) {
  const file = scratchFile("speech.wav", "");
  execFileSync(espeak(), ["-s", "140", "-w", file, text]);
  return file;
}

withServers([...DOCUMENT_SERVERS, "rabbitmq", "minio"], "with workers on RabbitMQ", () => {
  async function queueWorld(options) {
    const world = await documentWorld(options);
    const backend = await rabbitBackend(world.id);
    const env = { ...world.env, HARVESTER_RABBITMQ_URL: backend.url };
    const worker = (actions, more) => startProcess(["worker", "--actions", actions], { ...env, ...more });
    const run = (workflow) =>
      start(["run", world.configFile({ workflow }), "--json"], env).done.then(({ stdout }) => JSON.parse(stdout));
    async function drained(queue) {
      const bodies = [];
      for (let message; (message = await backend.channel.get(queue, { noAck: true }));)
        bodies.push(String(message.content));
      return bodies;
    }
    return { ...world, backend, worker, drained, run };
  }
  const done = (worker) => worker.log().match(/action\.finished/g)?.length ?? 0;

  test("a mailbox in three languages lands once through a kill, as it does with no queue, and a redacted number is nowhere", async () => {
    const bodies = {
      en: `The engineers replaced the transformer before the storm arrived. My number for the form is ${SSN}, as you asked.\n\nBest regards,\nField Service`,
      de: `Die Techniker haben den Transformator vor dem Sturm ausgetauscht. Meine Nummer für das Formular lautet ${SSN}.\n\nViele Grüße\nDepot Nord`,
      fr: `Les techniciens ont remplacé le transformateur avant la tempête. Mon numéro pour le formulaire est le ${SSN}.\n\nCordialement,\nService Client`,
    };
    const mails = [];
    for (let i = 0; i < 24; i++) {
      const attachments = {
        [`form ${SSN}.pdf`]: await pdfOf([`Form ${i} for ${SSN}`]),
        "more.zip": zipOf({ "note.txt": `Note ${i}: SSN ${SSN}` }),
      };
      mails.push(
        `From office@example.com Sat Jun 13 08:00:00 2026\n${mailOf(Object.values(bodies)[i % 3], attachments, `${SSN} ${i}`)}`,
      );
    }
    const files = Object.fromEntries(
      [0, 1, 2, 3].map((box) => [`${box}.mbox`, mails.slice(6 * box, 6 * box + 6).join("\n")]),
    );
    const rules = [
      { name: "privacy", actions: [REDACT] },
      {
        name: "mail",
        when: IS_MAIL,
        actions: [{ type: "boilerplate", find: "signature", mode: "remove" }, { type: "language" }],
      },
    ];
    const world = await queueWorld({ kind: "minio" });
    await world.add(files);
    // A copy of every task, to look at afterwards.
    await world.backend.channel.assertQueue("all");
    await world.backend.channel.bindQueue("all", "amq.rabbitmq.trace", "publish.#");
    await world.backend.manage("PUT", `vhosts/${world.id}`, { tracing: true });
    const every = "extract,ocr,entities,boilerplate,language,send-to-queue,index";
    const [doomed, second, third] = await Promise.all([
      world.worker(every),
      world.worker("extract,ocr"),
      world.worker("entities,language,send-to-queue"),
    ]);
    const running = world.run({
      rules: [...rules, { when: IS_MAIL, actions: [{ type: "send-to-queue", queue: "review" }] }],
    });
    await until(() => done(doomed) > 100);
    await doomed.stop("SIGKILL");
    expect(await running).toMatchObject({ state: "completed", documents: { searchable: 100, failed: 0 } });
    expect([done(second) > 0, done(third) > 0]).toEqual([true, true]);

    const records = await world.records();
    expect((await world.search("", { limit: 1000 })).hits.map(({ id }) => id).sort()).toEqual(
      records.map(({ _id }) => _id).sort(),
    );
    for (const code of Object.keys(bodies))
      expect([code, (await world.found("ssn", { field: [`language=${code}`] })).length]).toEqual([code, 8]);
    expect(await world.found("regards OR grüße OR cordialement OR 1120")).toEqual([]);
    const [sent, traced] = [await world.drained("review"), await world.drained("all")];
    expect([
      new Set(sent.map((body) => JSON.parse(body).id)).size,
      traced.some((body) => body.includes("parcel")),
    ]).toEqual([24, true]);
    expect(
      [await everythingIn(world), sent, traced, ...[doomed, second, third].map(({ log }) => log())].join(),
    ).not.toMatch(TRACES);
    expect([await world.contents(`state/${world.id}/tasks/`), await world.drained("harvester.actions.dead")]).toEqual([
      {},
      [],
    ]);

    const alone = await documentWorld();
    await alone.add(files);
    await alone.run({ workflow: { rules } });
    const resultOf = ({ file_name, file_state, attrs, metadata, fields, document, trace }) => ({
      ...{
        file_name,
        file_state,
        metadata,
        fields,
        type: attrs.mime_type,
        content: document.content,
        pages: document.page_starts,
      },
      trace: trace.filter(({ action }) => action !== "send-to-queue").map(({ ms, ...entry }) => entry),
    });
    expect(records.map(resultOf)).toEqual((await alone.records()).map(resultOf));
  });

  test("a task that keeps failing, or whose workers keep dying, is dead-lettered, and its document fails alone", async () => {
    const speech = await apiServer(() => reply(500, { error: "out of memory" }));
    const world = await queueWorld();
    await world.add({ "a.wav": WAV, "b.txt": "word" });
    await world.worker("speech", { HARVESTER_SPEECH_URL: speech.url });
    const workflow = ruleOf({ type: "speech" });
    expect([(await world.run(workflow)).errors, speech.requests.length]).toMatchObject([
      [{ code: "ACTION_FAILED", message: expect.stringContaining("out of memory") }],
      3,
    ]);

    // This consumer passes the task on as it is after its fifth redelivery.
    const { channel } = world.backend;
    const taking = channel.consume(
      "harvester.actions.extract",
      (message) => {
        channel.ack(message);
        const task = JSON.parse(message.content);
        void channel
          .cancel("poison")
          .then(() =>
            channel.sendToQueue("harvester.actions.extract", Buffer.from(JSON.stringify({ ...task, deaths: 5 }))),
          );
      },
      { consumerTag: "poison", priority: 9 },
    );
    await Promise.all([taking, world.worker("extract")]);
    await world.add({ "c.txt": "other word" });
    expect((await world.run(workflow)).errors[0].message).toContain("5 workers died");
    const { "a.wav": audio, "c.txt": text } = await world.byName();
    expect([audio.file_state, text.file_state, await world.found("word")]).toEqual(["FAILED", "FAILED", ["b.txt"]]);
    expect((await world.drained("harvester.actions.dead")).map((body) => JSON.parse(body))).toMatchObject([
      { document_id: audio._id, action: "speech" },
      { document_id: text._id, action: "extract" },
    ]);
  });

  test("a worker on another store holds nothing up, and one that lacks its server does not start", async () => {
    const world = await queueWorld();
    await world.worker("extract", { HARVESTER_STORE: scratchFolder() });
    await world.add({ "a.txt": "word" });
    expect([(await world.run(ruleOf({ type: "language" }))).state, await world.found("word")]).toEqual([
      "completed",
      ["a.txt"],
    ]);
    const refusal = async (actions) =>
      (await harvester(["worker", "--actions", actions], { HARVESTER_RABBITMQ_URL: world.backend.url })).stderr;
    expect([await refusal("speech"), await refusal("ocr,speach")]).toEqual([
      expect.stringContaining("HARVESTER_SPEECH_URL"),
      expect.stringContaining("not an action"),
    ]);
  });
});
