import { once } from "node:events";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { until } from "../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, zipOf } from "../support/documents.js";
import { FILE_SOURCE, listen, serviceWorld, startServer, TOKEN } from "../support/service.js";
import { tokenIssuer } from "../support/tokens.js";
import { withServers } from "../support/world.js";

withServers([...DOCUMENT_SERVERS, "minio"], "a document over REST", () => {
  test.each(["folder", "minio"])(
    "on a %s store is added once, found, read, downloaded and deleted, with live and past states",
    async (kind) => {
      const world = await documentWorld({ kind, env: { HARVESTER_RATE_LIMIT: "1000000" } });
      const { ok, call, finished, allPages, url } = await startServer(world.env);
      const at = `/v1/pipelines/${world.id}`;
      const heard = await listen(url, [`/topic/documents/${world.id}`]);
      await ok(`PUT ${at}`, world.config());
      const zip = zipOf({ "1.txt": "first turbine", "2.txt": "second turbine" });
      const adds = await Promise.all(
        [0, 1, 2].map((n) => call(`POST ${at}/documents/a.zip?correlation_id=add&tag=try-${n}`, zip)),
      );
      expect(adds.map(({ status }) => status).sort()).toEqual([202, 409, 409]);
      await finished(adds.find(({ status }) => status === 202).json.run_id);
      expect((await call(`POST ${at}/documents/a.zip`, "other")).json.code).toBe("DOCUMENT_EXISTS");

      const listed = Object.fromEntries((await allPages("/v1/documents", 2)).map((one) => [one.file_name, one]));
      const [root, member] = [listed["a.zip"].id, listed["a.zip/1.txt"].id];
      expect([Object.keys(listed).length, (await allPages(`/v1/documents?parent=${root}`, 1)).length]).toEqual([3, 2]);
      expect(listed["a.zip/1.txt"].tags).toEqual([`try-${adds.findIndex(({ status }) => status === 202)}`]);
      const found = await ok("GET /v1/search?q=turbine&limit=1");
      expect([found.total, (await ok(`GET /v1/search?q=turbine&after=${found.next}`)).hits.length]).toEqual([2, 1]);
      expect(await ok(`GET /v1/documents/${member}`)).toMatchObject({
        file_state: "SAVED",
        document: { content: expect.stringContaining("first turbine") },
      });
      const original = await fetch(`${url}/v1/documents/${root}/original`, {
        headers: { authorization: `Bearer ${TOKEN}` },
      });
      expect(Buffer.from(await original.arrayBuffer())).toEqual(zip);
      expect(await ok(`GET /v1/documents/${member}/original`)).toBe("first turbine");
      for (const request of [`PUT /v1/documents/${member}/original`, `DELETE /v1/documents/${member}`])
        expect((await call(request)).json.code).toBe("DOCUMENT_IS_MEMBER");

      await finished((await ok(`DELETE /v1/documents/${root}`)).run_id);
      expect([
        (await call(`GET /v1/documents/${root}`)).status,
        (await ok("GET /v1/search")).total,
        await world.contents("upload/"),
      ]).toEqual([404, 0, {}]);
      const past = await allPages(`/v1/document-states?document_id=${root}`, 1);
      expect(past.map(({ file_state }) => file_state)).toEqual(["PROCESSED", "SAVED", "DELETED"]);
      expect(past[1].correlation_id).toBe("add");
      await until(() => heard.events.filter(({ data }) => data.document_id === root).length === 3);
      expect(heard.events.filter(({ data }) => data.document_id === root).map(({ data }) => data)).toEqual(
        past.map(({ id, ...change }) => change),
      );
      expect((await finished((await ok(`POST ${at}/documents/a.zip`, zip)).run_id)).documents.searchable).toBe(3);
    },
  );

  test("is tagged, replaced, listed, exported and deleted by a query", async () => {
    const world = await documentWorld({ kind: "minio", env: { HARVESTER_RATE_LIMIT: "1000000" } });
    const { ok, call, finished, allPages, url } = await startServer(world.env);
    const at = `/v1/pipelines/${world.id}`;
    const done = async (...request) => finished((await ok(...request)).run_id);
    const names = async (query) => (await allPages(`/v1/documents?${query}`, 2)).map(({ file_name }) => file_name);
    const named = async (name) => (await ok(`GET /v1/documents?name=${name}`)).items[0];
    await ok(`PUT ${at}`, world.config({ max_members: 2 }));
    await done(`POST ${at}/documents/b.txt?tag=open&field=room%3D7&modified_at=2020-02-03T04:05:06Z`, "first draft");
    const nested = zipOf({ "in.eml": mailOf("see attached", { "1.txt": "final text", "2.txt": "unread" }) });
    await done(`PUT ${at}/documents/a.zip?modified_at=2019-01-01`, nested);
    for (const query of ["modified_at=yesterday", "tag=", "field=a.b%3D1"])
      expect((await call(`POST ${at}/documents/c.txt?${query}`, "word")).status).toBe(400);

    const first = await named("b.txt");
    expect(first).toMatchObject({ tags: ["open"], attrs: { modified_at: "2020-02-03T04:05:06.000Z" } });
    const edits = [{ tags: ["x"] }, { tags: ["y"], remove_tags: ["open"] }, { fields: { floor: "2" } }];
    await Promise.all(edits.map((edit) => done(`POST /v1/documents/${first.id}/labels`, edit)));
    expect((await call(`POST /v1/documents/${first.id}/labels`, {})).json.code).toBe("LABEL_INVALID");
    await done(`PUT /v1/documents/${first.id}/original?tag=z&modified_at=2021-01-01`, "final text");
    const second = await named("b.txt");
    expect(second).toMatchObject({ tags: ["x", "y", "z"], user_fields: { room: "7", floor: "2" }, copies: 1 });
    expect([await world.found("draft"), (await call(`GET /v1/documents/${first.id}`)).status]).toEqual([[], 404]);

    const member = "a.zip/in.eml/1.txt";
    expect(await names("")).toEqual(["a.zip", "a.zip/in.eml", member, "b.txt"]);
    expect((await names("sort=date")).slice(-2)).toEqual(["b.txt", "a.zip"]);
    expect((await names("sort=added"))[0]).toBe("b.txt");
    expect([await names("partial=true"), await names("tag=x&tag=z"), await names(`copies_of=${second.id}`)]).toEqual([
      ["a.zip/in.eml"],
      ["b.txt"],
      [member],
    ]);
    expect(await ok(`GET /v1/documents/${(await named(member)).id}/original`)).toBe("final text");
    const exported = await fetch(`${url}${at}/export?tag=x`, { headers: { authorization: `Bearer ${TOKEN}` } });
    expect(await exported.json()).toMatchObject({ id: second.id, pages: [{ text: expect.stringContaining("final") }] });

    const removal = `POST ${at}/delete-matching?q=final`;
    expect((await call(removal)).json.code).toBe("CONFIRMATION_NEEDED");
    expect((await call(`POST ${at}/delete-matching?yes=true`)).status).toBe(400);
    expect(await ok(`${removal}&dry_run=true`)).toMatchObject({
      deleted: [{ file_name: "b.txt" }],
      spared: [{ file_name: "a.zip", documents: 3, matching: 1 }],
    });
    expect((await done(`${removal}&yes=true`)).documents.deleted).toBe(1);
    expect(await names("")).toEqual(["a.zip", "a.zip/in.eml", member]);
  });

  test("keeps to each caller's rights and pipelines, and every act is audited", async () => {
    const world = await documentWorld();
    const { env, callerWith } = await tokenIssuer();
    const server = await startServer({ ...world.env, ...env });
    const [own, other] = [world.id, `${world.id}-other`];
    const manager = await callerWith({ scope: "harvester:write", sub: "manager" });
    const scanner = await callerWith({ scope: "harvester:upload", sub: "scanner" });
    const viewer = await callerWith({ scope: "harvester:read", sub: "viewer", pipelines: [own] });
    const ok = (request, body, caller = manager) => server.ok(request, body, caller);
    const done = async (...request) => server.finished((await ok(...request)).run_id, manager);
    const status = async (request, caller) => (await server.call(request, undefined, caller)).status;
    const workflow = { rules: [{ actions: [{ type: "entities", mode: "redact" }] }] };
    const zip = zipOf({ "1.txt": "Ask jane@example.com" });
    for (const id of [own, other]) {
      await ok(`PUT /v1/pipelines/${id}`, { ...world.config({ workflow }), id });
      await done(`POST /v1/pipelines/${id}/documents/a.zip?tag=jane@example.com`, zip, scanner);
    }
    const listed = async (caller) => (await ok(`GET /v1/documents?pipeline=${own}`, undefined, caller)).items;
    const [file, member] = await listed(manager);
    expect(file).toMatchObject({ copies: 1, tags: ["[EMAIL]"] });
    expect((await listed(viewer)).map(({ copies }) => copies)).toEqual([undefined, undefined]);
    expect(await ok(`GET /v1/documents?copies_of=${file.id}`, undefined, viewer)).toEqual({ items: [] });
    const exported = await fetch(`${server.url}/v1/pipelines/${own}/export`, {
      headers: { authorization: `Bearer ${viewer.token}` },
    });
    expect((await exported.text()).match(/jane|\[EMAIL\]/g).join()).toMatch(/^(\[EMAIL\],?){3,}$/);
    expect(await status(`GET /v1/documents/${member.id}/original`, viewer)).toBe(403);
    for (const request of [`PUT /v1/pipelines/${own}/documents/a.zip`, `POST /v1/documents/${file.id}/labels`])
      expect(await status(request, scanner)).toBe(403);

    await ok(`GET /v1/documents/${member.id}/original`);
    await done(`POST /v1/documents/${file.id}/labels`, { tags: ["old"] });
    await done(`POST /v1/documents/${file.id}/retry`);
    await done(`POST /v1/pipelines/${own}/reprocess`);
    await done(`PUT /v1/pipelines/${own}/documents/a.zip`, zipOf({ "2.txt": "word" }));
    await done(`POST /v1/pipelines/${own}/delete-matching?tag=old&yes=true`);
    const { items } = await ok(`GET /v1/audit?pipeline=${own}`);
    const acts = items.filter(({ via }) => via === "rest").map(({ actor, action }) => `${actor} ${action}`);
    expect(acts.reverse()).toEqual([
      "manager configure",
      "scanner upload",
      "viewer export",
      ...["download", "tag", "retry", "reprocess", "replace", "delete"].map((action) => `manager ${action}`),
    ]);
  });
});

test("STOMP frames may be cut anywhere or joined, and a client that misbehaves is told why and dropped", async () => {
  const { ok, run, url, at, id } = await serviceWorld();
  async function session(...messages) {
    const socket = new WebSocket(`${url.replace("http", "ws")}/v1/events`, "v12.stomp");
    const frames = [];
    socket.on("message", (data) => frames.push(String(data)));
    await once(socket, "open");
    for (const message of messages) socket.send(message);
    return { socket, frames };
  }
  const connect = `CONNECT\r\naccept-version:1.2\r\npasscode:${TOKEN}\r\n\r\n\0`;
  const subscribe = (name, more = "") => `SUBSCRIBE\nid:${name}\ndestination:/topic/runs\n${more}\n\0`;
  const sound = await session(...connect, `\n${subscribe("a\\cb")}${subscribe("c")}UNSUBSCRIBE\nid:c\nreceipt:r\n\n\0`);
  await until(() => sound.frames.length === 2);
  await ok(`PUT ${at}`, { source: FILE_SOURCE });
  await run(id);
  await until(() => sound.frames.length === 4);
  expect(sound.frames.map((frame) => frame.split("\n", 2).join(" "))).toEqual([
    "CONNECTED version:1.2",
    "RECEIPT receipt-id:r",
    ...Array(2).fill("MESSAGE subscription:a\\cb"),
  ]);
  sound.socket.close();

  for (const [messages, told] of [
    [[subscribe("a")], "must be CONNECT"],
    [[connect, "SEND\ndestination:/topic/runs\n\n{}\0"], "not supported"],
    [[connect, "SUBSCRIBE\nid:a\ndestination:/queue/x\n\n\0"], "not a destination"],
    [Array(70).fill("x".repeat(1000)), "too large"],
  ]) {
    const { socket, frames } = await session(...messages);
    await once(socket, "close");
    expect(frames.at(-1)).toMatch(new RegExp(`^ERROR\\nmessage:.*${told}`));
  }
});
