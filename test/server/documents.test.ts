import { once } from "node:events";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { until } from "../support/cli.js";
import { DOCUMENT_SERVERS, documentWorld, zipOf } from "../support/documents.js";
import { FILE_SOURCE, listen, serviceWorld, startServer, TOKEN } from "../support/service.js";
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
      const adds = await Promise.all([1, 2, 3].map(() => call(`POST ${at}/documents/a.zip?correlation_id=add`, zip)));
      expect(adds.map(({ status }) => status).sort()).toEqual([202, 409, 409]);
      await finished(adds.find(({ status }) => status === 202).json.run_id);
      expect((await call(`POST ${at}/documents/a.zip`, "other")).json.code).toBe("DOCUMENT_EXISTS");

      const listed = Object.fromEntries((await allPages("/v1/documents", 2)).map((one) => [one.file_name, one]));
      const [root, member] = [listed["a.zip"].id, listed["a.zip/1.txt"].id];
      expect([Object.keys(listed).length, (await allPages(`/v1/documents?parent=${root}`, 1)).length]).toEqual([3, 2]);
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
      for (const request of [`GET /v1/documents/${member}/original`, `DELETE /v1/documents/${member}`])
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
