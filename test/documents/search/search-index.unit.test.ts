import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { SearchIndex } from "../../../src/documents/search/search-index.js";

/** The first replies have the `statuses`. */
async function indexThatAnswers(body, statuses = []) {
  const server = createServer((request, response) =>
    request
      .resume()
      .on("end", () => response.writeHead(statuses.shift() ?? 200, { "content-type": "application/json" }).end(body)),
  );
  return indexAt(server);
}

/** Refuses a bulk above `limit` bytes by its header, as real servers do, and lists the ids of the others. */
async function indexWithLimit(limit) {
  const written = [];
  const server = createServer(async (request, response) => {
    if (Number(request.headers["content-length"]) > limit) return response.writeHead(413).end("<h1>Too large</h1>");
    const ids = [...(await text(request)).matchAll(/"_id":"(\w+)"/g)].map(([, id]) => id);
    written.push(...ids);
    const items = ids.map((_id) => ({ index: { _id, status: 201 } }));
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ items }));
  });
  return { index: await indexAt(server), written };
}

async function indexAt(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const index = new SearchIndex({ url: `http://127.0.0.1:${server.address().port}`, index: "documents" });
  onTestFinished(() => index.close().then(() => void server.close()));
  return index;
}

const CHANGES = [{ id: "a", revision: 1, json: "{}" }];

test("an empty reply from the search server is an outage in every kind of call", async () => {
  const index = await indexThatAnswers("");
  const results = await Promise.allSettled([
    index.describe(),
    index.ensure(),
    index.write(CHANGES),
    index.refresh(),
    index.search({}),
    index.rebuild(async () => {}),
  ]);
  expect(results.map(({ reason }) => reason?.code)).toEqual(Array(6).fill("SERVER_UNAVAILABLE"));
});

test.each(["", "{}", '{"items":[]}'])("a bulk reply of %j, which leaves an entry out, is an outage", async (body) => {
  const index = await indexThatAnswers(body);
  await expect(index.write(CHANGES, "documents-first")).rejects.toMatchObject({ code: "SERVER_UNAVAILABLE" });
});

test("a search outlasts the moment in which a rebuild has removed its index", async () => {
  const index = await indexThatAnswers('{"took":1}', [503, 404, 503, 404]);
  expect(await index.search({})).toEqual({ took: 1 });
});

test("a search is repeated if its index was closed under it, and not if its query is refused", async () => {
  const refusal = (reason) => JSON.stringify({ error: { type: "query_shard_exception", root_cause: [{ reason }] } });
  const closed = await indexThatAnswers(refusal("failed to create query: this Analyzer is closed"), [400]);
  await expect(closed.search({})).resolves.toBeDefined();
  const refused = await indexThatAnswers(refusal("too many clauses"), [400]);
  await expect(refused.search({})).rejects.toMatchObject({ code: "SEARCH_REFUSED" });
});

test.each([1000, 2_000_000])(
  "a 413 above %i bytes splits the bulk, and refuses only what is too large alone",
  async (limit) => {
    const { index, written } = await indexWithLimit(limit);
    const entry = (id, share) => ({ id, revision: 1, json: JSON.stringify({ text: "x".repeat(limit * share) }) });
    const changes = [entry("a", 0.6), entry("b", 0.6), entry("huge", 8), { id: "gone", revision: 1 }, entry("c", 0.6)];
    const refusals = await index.write(changes, "documents-first");
    expect(written).toEqual(["a", "b", "gone", "c"]);
    expect(Object.fromEntries(refusals)).toEqual({ huge: expect.stringContaining("HTTP 413") });
  },
);

test("a removal that gets a 413 fails the write", async () => {
  const { index } = await indexWithLimit(0);
  const writing = index.write([{ id: "gone", revision: 1 }], "documents-first");
  await expect(writing).rejects.toMatchObject({ code: "SEARCH_REFUSED" });
});

test("a bulk reply that is cut short is an outage", async () => {
  const server = createServer((_, response) => response.write('{"items":', () => response.destroy()));
  const index = await indexAt(server);
  await expect(index.write(CHANGES, "documents-first")).rejects.toMatchObject({ code: "SERVER_UNAVAILABLE" });
});
