import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { SearchIndex } from "../../../src/documents/search/search-index.js";

/** The first replies have the `statuses`. */
async function indexThatAnswers(body, statuses = []) {
  const server = createServer((request, response) =>
    request
      .resume()
      .on("end", () => response.writeHead(statuses.shift() ?? 200, { "content-type": "application/json" }).end(body)),
  );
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
