import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { expect, test } from "vitest";
import { kcat } from "../../../scripts/services/kafka.js";
import { produce } from "../../../src/clients/kafka/producer.js";
import { apiServer } from "../../support/api.js";
import { DOCUMENT_SERVERS, documentWorld, sample, zipOf } from "../../support/documents.js";
import { listen, startServer } from "../../support/service.js";
import { sftpWorld } from "../../support/sftp.js";
import { ruleOf, through } from "../../support/workflows.js";
import { codes, scratchFile, serverSettings, withServers } from "../../support/world.js";

const REDACT = { type: "entities", mode: "redact" };
const workflow = ruleOf(REDACT);
const SECRETS = /219\D?09\D?9999|078\D?05\D?1120|jane\.doe|713\D555/;

/** All that MongoDB, the index and the stored receipts hold. */
async function reportedBy(world) {
  const index = await fetch(`${world.env.HARVESTER_ELASTICSEARCH_URL}/${world.id}/_search?size=1000`);
  const receipts = await world.contents(`state/${world.id}/receipts/`);
  return JSON.stringify([await world.records(), await world.states(), await index.json(), receipts]);
}

/** A server whose tokens come from a stand-in for an identity provider. */
async function signedOnServer(world) {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const issuer = await apiServer(async ({ path }) =>
    path === "/keys" ? { keys: [await exportJWK(publicKey)] } : { issuer: issuer.url, jwks_uri: `${issuer.url}/keys` },
  );
  const callerWith = async (scope) => ({
    token: await new SignJWT({ iss: issuer.url, aud: "harvester", sub: scope, scope })
      .setProtectedHeader({ alg: "ES256" })
      .setExpirationTime("1h")
      .sign(privateKey),
  });
  const server = await startServer({
    ...world.env,
    HARVESTER_OIDC_ISSUER: issuer.url,
    HARVESTER_RATE_LIMIT: "1000000",
  });
  return { server, viewer: await callerWith("harvester:read"), manager: await callerWith("harvester:write") };
}

withServers(DOCUMENT_SERVERS, "an upload's name", () => {
  test("is redacted in records, states, the index, events, progress and the receipt", async () => {
    const world = await documentWorld();
    await world.add({
      "jane.doe@example.com/tax_219_09_9999.txt": "word",
      "jane.doe@example.com.zip": zipOf({ "Roe-713-555-0142.txt": "word" }),
      "locked 219-09-9999.pdf": sample("locked.pdf"),
      "empty 219-09-9999.txt": "",
      // Only the text shows what these numbers are. In the archive, it is that of its last member.
      "078051120.txt": "SSN: 078051120, word",
      "219099999.zip": zipOf({ "a.txt": "word", "b.txt": "SSN: 219099999" }),
      "invoice 471100012.txt": "word",
      "IMG_20260613_120000.txt": "word",
    });
    const told = [];
    const tell = (one) => told.push(one);
    const copying = ruleOf({ type: "set-field", field: "name", from: "attrs.name" }, REDACT);
    const receipt = await world.run({ workflow: copying }, { onEvent: tell, onProgress: tell });

    expect(await world.found("word")).toEqual([
      "IMG_20260613_120000.txt",
      "[EMAIL].zip/Roe-[PHONE].txt",
      "[EMAIL]/tax_[SSN].txt",
      "[SSN].txt",
      "[SSN].zip/a.txt",
      "invoice 471100012.txt",
    ]);
    expect(await world.found("9999 OR 078051120 OR 219099999 OR jane OR 0142")).toEqual([]);
    expect(receipt).toMatchObject({
      errors: [{ code: "DOCUMENT_LOCKED", source: "locked [SSN].pdf" }],
      notices: [
        { code: "DUPLICATE_UPLOAD", source: "invoice [SSN].txt" },
        { code: "DUPLICATE_UPLOAD", source: "[EMAIL]/tax_[SSN].txt" },
        { code: "DOCUMENT_SKIPPED", source: "empty [SSN].txt" },
      ],
    });
    expect(receipt.files.map(({ key }) => key)).toContain(`harvest/${world.id}/IMG_20260613_120000.txt`);
    const { _id, attrs } = (await world.byName())["[SSN].txt"];
    expect(told.find(({ data }) => data?.source === "[SSN].txt" && data.key).data.key).toBe(attrs.location);
    expect(attrs.location).toBe(`harvest/${world.id}/${_id}/[SSN].txt`);
    expect(JSON.stringify([receipt, told])).not.toMatch(SECRETS);
    expect(await reportedBy(world)).not.toMatch(SECRETS);
    expect(await world.run({ workflow: copying })).toMatchObject({ documents: { searchable: 0, deleted: 0 } });
  });

  test("is read as it is by conditions, also on a retry", async () => {
    const world = await documentWorld();
    await world.add({ "falcon.txt": "The falcon flies." });
    const words = [{ name: "code", words: ["falcon"] }];
    await world.run({ workflow: ruleOf({ ...REDACT, words, when: { field: "file_name", contains: "falcon" } }) });
    expect((await world.cli("documents", "retry", world.id, "falcon.txt")).status).toBe(0);
    expect(await world.records()).toMatchObject([
      { file_name: "[CODE].txt", document: { content: "The [CODE] flies." } },
    ]);
  });

  test("still leads the command line to its document, among others that are shown alike", async () => {
    const world = await documentWorld();
    const config = world.configFile({ workflow });
    const files = [scratchFile("219-09-9999.txt", "first"), scratchFile("078-05-1120.txt", "second")];
    const outputs = [await world.cli("run", config, ...files), await world.cli("documents", "list")];
    const documents = async (...args) => {
      outputs.push(await world.cli("documents", ...args));
      return outputs.at(-1);
    };
    expect((await documents("show", world.id, "219-09-9999.txt")).stdout).toContain("first");
    expect((await documents("show", world.id, "[SSN].txt")).stderr).toContain("Several documents");
    expect((await documents("retry", world.id, "078-05-1120.txt")).stdout).toContain("1 searchable");

    await world.add({ "219-09-9999.txt": "third" });
    outputs.push(await world.run({ workflow }, { onEvent: (event) => outputs.push(event) }));
    expect(await world.found("first OR second OR third")).toEqual(["[SSN].txt", "[SSN].txt"]);
    await documents("delete", (await world.search("second")).hits[0].id);
    expect((await documents("delete", world.id, "[SSN].txt")).stderr).toContain("no upload's true name");
    expect(await world.found("third")).toEqual(["[SSN].txt"]);
    await documents("delete", world.id, "219-09-9999.txt");
    expect([await world.records(), await world.harvest()]).toEqual([[], {}]);
    expect(JSON.stringify(outputs)).not.toMatch(SECRETS);
  });

  test("stays out of the reason for a damaged original", async () => {
    const world = await documentWorld();
    await world.add({ "219-09-9999.txt": "word" });
    await world.run({ workflow });
    await world.store.remove(`harvest/${world.id}/219-09-9999.txt`);
    await world.cli("documents", "retry", world.id, "[SSN].txt");
    expect(await world.records()).toMatchObject([{ reason: { code: "ORIGINAL_DAMAGED" } }]);
    expect(await reportedBy(world)).not.toMatch(SECRETS);
  });

  test("is redacted over REST, from before the redaction too, and a manager can still download and delete", async () => {
    const world = await documentWorld();
    const { server, viewer, manager } = await signedOnServer(world);
    const at = `/v1/pipelines/${world.id}`;
    const manage = (request, body) => server.ok(request, body, manager);
    const carryOut = async (request, body) => server.finished((await manage(request, body)).run_id, manager);
    const named = async (name, caller) =>
      (await server.ok(`GET /v1/documents?pipeline=${world.id}&name=${name}`, undefined, caller)).items;

    await manage(`PUT ${at}`, world.config());
    await carryOut(`POST ${at}/documents/gone-078-05-1120.zip`, zipOf({ "a.txt": "word" }));
    await carryOut(`DELETE /v1/documents/${(await named("gone-078-05-1120.zip", manager))[0].id}`);
    const early = await carryOut(`POST ${at}/documents/219-09-9999.zip`, zipOf({ "a.txt": "word" }));
    await manage(`PUT ${at}`, world.config({ workflow }));
    const heard = await listen(server.url, ["/topic/runs", "/topic/documents"], viewer.token);
    await carryOut(`POST ${at}/reprocess`);
    const late = await carryOut(`POST ${at}/documents/jane.doe@example.com.txt`, "word");

    const lists = ["/v1/documents", "/v1/document-states", "/v1/search", `${at}/runs`, `${at}/files`, `${at}/uploads`];
    for (const path of [...lists, `/v1/runs/${early.run_id}`])
      expect(JSON.stringify(await server.ok(`GET ${path}`, undefined, viewer)), path).not.toMatch(SECRETS);
    for (const path of [`${at}/files`, `${at}/uploads`]) {
      const first = await server.ok(`GET ${path}?limit=1`, undefined, viewer);
      const second = await server.ok(`GET ${path}?after=${encodeURIComponent(first.next)}`, undefined, viewer);
      expect(first.next).not.toMatch(SECRETS);
      expect(second.items).toMatchObject([{ name: expect.stringContaining("[EMAIL].txt") }]);
      expect((await server.call(`GET ${path}?after=3:219`, undefined, viewer)).status).toBe(400);
    }
    expect(heard.events.map(({ type }) => type)).toContain("file.ready");
    expect(heard.bodies.join()).not.toMatch(SECRETS);
    expect(await named("jane.doe@example.com.txt", viewer)).toEqual([]);

    expect((await manage(`GET ${at}/uploads`)).items).toMatchObject([
      { name: "219-09-9999.zip" },
      { name: "jane.doe@example.com.txt" },
    ]);
    const [{ id }] = await named("jane.doe@example.com.txt", manager);
    const inReceipt = late.files[0].key.replace(`harvest/${world.id}/`, "");
    for (const path of [
      `/v1/documents/${id}/original`,
      `${at}/files/${inReceipt}`,
      `${at}/files/jane.doe@example.com.txt`,
    ]) {
      const { text, headers } = await server.call(`GET ${path}`, undefined, manager);
      expect([text, headers.get("content-disposition")]).toEqual([
        "word",
        "attachment; filename*=UTF-8''%5BEMAIL%5D.txt",
      ]);
      expect((await server.call(`GET ${path}`, undefined, viewer)).status).toBe(403);
    }
    await carryOut(`DELETE /v1/documents/${id}`);
    expect(await world.found("word")).toEqual(["[SSN].zip/a.txt"]);
  });
});

withServers([...DOCUMENT_SERVERS, "sftp"], "the name of a file on an SFTP server", () => {
  test("is redacted in the error of a file that cannot be stored", async () => {
    const base = await documentWorld();
    const world = await sftpWorld(base);
    world.put("219-09-9999.txt", "word");
    world.put("078-05-1120\\ \\.txt", "word");
    const errors = [];
    const onError = (error) => errors.push(error);
    const receipt = await world.run({ format: "other" }, { onError }, { documents: { workflow } });
    expect(receipt.errors).toMatchObject([{ code: "NAME_INVALID", source: expect.stringContaining("[SSN]") }]);
    expect(JSON.stringify([receipt, errors, await reportedBy(base)])).not.toMatch(SECRETS);
  });
});

withServers([...DOCUMENT_SERVERS, "kafka"], "a redacted document on Kafka", () => {
  test("has its id for a key, and is deleted by that", async () => {
    const { HARVESTER_KAFKA_BROKERS } = serverSettings;
    const world = await documentWorld({ env: { HARVESTER_KAFKA_BROKERS } });
    await world.add({ "219-09-9999.txt": "word" });
    await world.run({ workflow });
    const [{ _id }] = await world.records();
    const messages = [{ file_name: "078-05-1120.txt" }, { document_id: _id }].map((names) => ({
      key: "k",
      value: JSON.stringify({ pipeline: world.id, ...names }),
    }));
    await produce(world.settings.kafka, "files-processed-operations", messages);
    const receipt = await world.run({ workflow });
    expect([codes(receipt.notices)[0], receipt.documents.deleted]).toEqual(["OPERATION_IGNORED", 1]);

    const consume = ["-C", "-e", "-q", "-K", " ", "-b", HARVESTER_KAFKA_BROKERS, "-t", "processed-files-state"];
    const { stdout } = await promisify(execFile)(kcat(), consume);
    const published = stdout.split("\n").filter((line) => line.startsWith(world.id));
    expect(published.map((line) => line.split(" ")[0])).toEqual(Array(3).fill(`${world.id}/${_id}`));
    expect(JSON.stringify([receipt, published])).not.toMatch(SECRETS);
  });
});

test("a message to a queue has the redacted name and key", async () => {
  const sent = [];
  await through(ruleOf(REDACT, { type: "send-to-queue", queue: "q" }), "word", {
    record: { file_name: "219-09-9999.txt", root: "d" },
    attrs: { name: "219-09-9999.txt", location: "harvest/p/219-09-9999.g2.txt", hdfs_path: "/p/219-09-9999.g2.txt" },
    tools: { send: async (queue, id, message) => sent.push(JSON.parse(message)) },
  });
  expect(sent).toMatchObject([{ file_name: "[SSN].txt", attrs: { location: "harvest/p/d/[SSN].txt" } }]);
  expect(JSON.stringify(sent)).not.toMatch(SECRETS);
});
