import { expect, test } from "vitest";
import { apiServer, reply } from "../../support/api.js";
import { harvester, start, until } from "../../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, pdfOf, zipOf } from "../../support/documents.js";
import { rabbitBackend, startProcess } from "../../support/service.js";
import { everythingIn, IS_MAIL, REDACT, ruleOf, SSN, TRACES, WAV } from "../../support/workflows.js";
import { scratchFolder, withServers } from "../../support/world.js";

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
    // Anyone on the broker can send to the run's queue for replies.
    const early = await world.drained("all");
    const { reply_to } = JSON.parse(early.find((body) => body.includes("reply_to")));
    for (const junk of ["{", "null"]) world.backend.channel.sendToQueue(reply_to, Buffer.from(junk));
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
    const [sent, traced] = [await world.drained("review"), [...early, ...(await world.drained("all"))]];
    // A run that had lost its connection would have a new queue.
    expect(new Set(traced.join().match(/amq\.gen-[\w-]+/g))).toEqual(new Set([reply_to]));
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

  test("a worker that finishes a task which its run has given up leaves no parcel", async () => {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const speech = await apiServer(async () => {
      if (speech.requests.length === 1) await released;
      return reply(200, { text: "The turbine runs." });
    });
    const world = await queueWorld();
    await world.add({ "a.wav": WAV });
    const [slow, doomed] = await Promise.all([
      world.worker("speech", { HARVESTER_SPEECH_URL: speech.url }),
      world.worker("language"),
    ]);
    const running = world.run(ruleOf({ type: "speech" }, { type: "language" }));
    await until(() => speech.requests.length === 1);
    await doomed.stop("SIGKILL");
    expect(await running).toMatchObject({ documents: { searchable: 1 } });
    release();
    await until(() => done(slow) === 2);
    expect(await world.contents(`state/${world.id}/tasks/`)).toEqual({});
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
