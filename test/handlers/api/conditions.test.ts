import { expect, test } from "vitest";
import { validateConfig } from "../../../src/schema/config/validate.js";
import { apiWorld, reply, rows } from "../../support/api.js";

const xml = (status, body) => reply(status, body, { "content-type": "text/xml" });
const acknowledgement = (status, text) =>
  xml(status, `<Acknowledgement xmlns="urn:a"><Reason><code>999</code><text>${text}</text></Reason></Acknowledgement>`);
const errorsOf = ({ errors }) => errors.map(({ code, message }) => `${code}: ${message}`).join();

test.each([200, 400])("one envelope under a %i moves the window for no data, and not for an outage", async (status) => {
  let answer = xml(200, "<Prices><Series><id>1</id></Series></Prices>");
  const world = await apiWorld(() => answer);
  const source = {
    query: { from: "${window.start}", to: "${window.end}" },
    window_start: "2020-01-01",
    records_path: "Prices.Series",
    empty_when: "$contains(Acknowledgement.Reason.text, 'No matching data')",
    error_when: "$contains(Acknowledgement.Reason.text, 'unavailable')",
  };
  const runWith = (next) => {
    answer = next;
    world.clock.time += 3_600_000;
    return world.run(source);
  };
  await world.run(source);
  expect(await runWith(acknowledgement(status, "No matching data found"))).toMatchObject({ state: "completed" });
  expect(errorsOf(await runWith(acknowledgement(status, "Service unavailable")))).toMatch(
    /^API_ERROR.*Service unavailable/,
  );
  expect(await runWith(acknowledgement(status, "Bad zone"))).toMatchObject({ state: "failed" });
  expect(await runWith(xml(200, "<Prices><Series><id>2</id></Series></Prices>"))).toMatchObject({ state: "completed" });
  const [first, empty, outage, unknown, last] = world.requests.map(({ query }) => query);
  expect(empty.from).toBe(first.to);
  expect([outage.from, unknown.from, last.from]).toEqual([empty.to, empty.to, empty.to]);
  expect(await world.ids()).toEqual(["1", "2"]);
});

test.each([
  [{ error: "keine Daten" }, { empty_when: "error = 'keine Daten'", error_path: "error" }],
  [[{ note: "nichts" }], { empty_when: "note = 'nichts'" }],
  [reply(404), { empty_when: "$status = 404" }],
  [reply(404, "<html>gone</html>", { "content-type": "text/html" }), { empty_when: "$status = 404" }],
  [reply(422, { code: 7 }), { empty_when: "$status = 422 and code = 7", records_path: "data" }],
  [acknowledgement(200, "none"), { empty_when: "$exists(Acknowledgement)", format: "csv" }],
  [reply(200, "Nichts.\n", { "content-type": "text/plain" }), { empty_when: "$ = 'Nichts.'" }],
  [reply(200, "Nichts da", { "content-type": "text/csv" }), { empty_when: "$contains($, 'Nichts')" }],
  [{ total: 0 }, { empty_when: "$count(data) = 0", records_path: "data" }],
])("%j means no data under %j", async (answer, source) => {
  const world = await apiWorld(() => answer);
  expect(await world.run(source)).toMatchObject({ state: "completed", counts: { read: 0 } });
});

test.each([
  [reply(401, { none: true }), { empty_when: "none" }, "HTTP_UNAUTHORIZED"],
  [reply(429, { none: true }), { empty_when: "none" }, "HTTP_RATE_LIMITED"],
  [reply(500, { none: true }), { empty_when: "none" }, "HTTP_STATUS"],
  [reply(400, { error: "bad date" }), { empty_when: "$count(data) = 0" }, "HTTP_STATUS"],
  [
    reply(200, "<html>Sign in</html>", { "content-type": "text/html" }),
    { empty_when: "$count(data) = 0" },
    "FORMAT_MISMATCH",
  ],
  [{ none: true, data: rows(1) }, { empty_when: "none", records_path: "data" }, "API_CONDITION_FAILED.*1 record"],
  [{ none: true, bad: true }, { empty_when: "none", error_when: "bad" }, "API_ERROR"],
  [{ bad: true, data: rows(2) }, { error_when: "bad", records_path: "data" }, "API_ERROR"],
  [{ code: "7" }, { empty_when: "code" }, "API_CONDITION_FAILED.*gives a text"],
  [{ code: "x" }, { error_when: "code > 3" }, "API_CONDITION_FAILED.*error_when fails"],
])("%j fails under %j", async (answer, source, error) => {
  const world = await apiWorld(() => answer);
  const receipt = await world.run(source);
  expect(receipt).toMatchObject({ state: "failed", counts: { written: 0 } });
  expect(errorsOf(receipt)).toMatch(new RegExp(`^${error}`));
});

test("a refused sign-in is not the API's reply", async () => {
  const world = await apiWorld(() => reply(404));
  const auth = { type: "login", url: `${world.url}/login`, token_path: "token" };
  expect(await world.run({ auth, empty_when: "$status = 404" })).toMatchObject({ state: "failed" });
});

test("a 404 ends numbered pages, but not at a page that a cursor has promised", async () => {
  const world = await apiWorld(({ query }) =>
    query.page > 1 || query.cursor ? reply(404) : { data: rows(2), weiter: true, after: query.page ? undefined : "b" },
  );
  const source = { records_path: "data", empty_when: "$status = 404" };
  const cursor = { type: "cursor", cursor_path: "after" };
  expect(await world.run({ ...source, pagination: { type: "page" } })).toMatchObject({ state: "completed" });
  expect(await world.run({ ...source, pagination: { type: "page", has_more_path: "weiter" } })).toMatchObject({
    state: "failed",
  });
  expect(await world.run({ ...source, pagination: cursor })).toMatchObject({ state: "failed" });
  expect(await world.run({ ...source, pagination: { ...cursor, stop_on_empty: true } })).toMatchObject({
    state: "completed",
  });
});

test("a page with no data may still lead to one that has some", async () => {
  const world = await apiWorld(({ query }) => (query.cursor ? { data: rows(2) } : { error: "leer", next: "b" }));
  const pagination = { type: "cursor", cursor_path: "next" };
  const receipt = await world.run({ records_path: "data", empty_when: "error = 'leer'", pagination });
  expect(receipt).toMatchObject({ state: "completed", counts: { written: 2 } });
});

test("a wrong expression is refused with the config", () => {
  const { problems } = validateConfig({
    id: "a",
    source: { type: "api", url: "http://a.test", empty_when: "$code = 1" },
  });
  expect(problems[0].message).toContain("$code");
});
