import { describe, expect, test } from "vitest";
import { valueIn } from "../../../src/formats/json/lookup.js";
import { parseTree } from "../../../src/formats/json/tree.js";
import { firstToken, nextPage, pageRequest } from "../../../src/clients/replies/pagination.js";
import { pathKeys } from "../../../src/lib/path.js";

const DONE = { kind: "done" };
const next = (token) => ({ kind: "next", token });
const nextUrl = (url) => next(JSON.stringify(url));

/** What follows a reply with these records. `body` is the rest of the reply, as a value or as JSON text. */
function after(pagination, { token, records = [{ id: 1 }], body = {}, headers = {} }) {
  const tree = parseTree(typeof body === "string" ? body : JSON.stringify(body));
  const reply = {
    url: new URL("https://shop.example/v1/items"),
    headers,
    get: (path) => valueIn(tree, pathKeys(path)),
  };
  const lastRecord = () => parseTree(JSON.stringify(records.at(-1)));
  return nextPage(pagination, token, { reply, count: records.length, lastRecord });
}

describe("the request for a page", () => {
  test.each([
    [{ type: "page" }, "1"],
    [{ type: "page", start: 0 }, "0"],
    [{ type: "offset" }, "0"],
    [{ type: "cursor", cursor_path: "next" }, undefined],
  ])("%j starts at %s", (pagination, token) => {
    expect(firstToken(pagination)).toBe(token);
  });

  test("has the configured parameters, in the configured place", () => {
    const pagination = { type: "offset", offset_param: "skip", limit: 50, limit_param: "top", in: "body" };
    expect(pageRequest(pagination, "100").params).toEqual([
      { name: "skip", value: "100", inBody: true },
      { name: "top", value: "50", inBody: true },
    ]);
  });

  test("has no cursor for the first page", () => {
    expect(pageRequest({ type: "cursor", cursor_path: "next" }, undefined)).toEqual({ params: [] });
  });
});

describe("numbered pages", () => {
  test("go on after a short page, and end at an empty one", () => {
    expect(after({ type: "page", limit: 100 }, { token: "3" })).toEqual(next("4"));
    expect(after({ type: "page", limit: 100 }, { token: "4", records: [] })).toEqual(DONE);
  });

  test("move an offset by the records that came, not by the limit", () => {
    expect(after({ type: "offset", limit: 100 }, { token: "10", records: [{}, {}, {}] })).toEqual(next("13"));
  });

  test.each([false, "false", "no", 0, null])("end where has_more is %j", (more) => {
    expect(after({ type: "page", has_more_path: "more" }, { token: "1", body: { more } })).toEqual(DONE);
  });

  test("pass an empty page where has_more is true, which an offset cannot", () => {
    const reply = { token: "2", records: [], body: { more: true } };
    expect(after({ type: "page", has_more_path: "more" }, reply)).toEqual(next("3"));
    expect(after({ type: "offset", has_more_path: "more" }, reply)).toMatchObject({ kind: "stuck" });
  });
});

describe("cursors", () => {
  const cursor = { type: "cursor", cursor_path: "next" };

  test.each(["{}", '{"next":null}', '{"next":""}', '{"next":false}', '{"next":[]}'])("end at %s", (body) => {
    expect(after(cursor, { body })).toEqual(DONE);
  });

  test.each(["0", "9007199254740993", '"a b"'])("keep %s as it was sent", (value) => {
    expect(after(cursor, { body: `{"next":${value}}` })).toEqual(next(value));
  });

  test("pass an empty page, unless stop_on_empty is set", () => {
    const reply = { records: [], body: { next: "b" } };
    expect(after(cursor, reply)).toEqual(next('"b"'));
    expect(after({ ...cursor, stop_on_empty: true }, reply)).toEqual(DONE);
  });

  test("are stuck where more is promised and no cursor is given", () => {
    expect(after({ ...cursor, has_more_path: "more" }, { body: { more: true } })).toMatchObject({ kind: "stuck" });
  });

  test("of a keyset come from the last record, and are stuck if it has none", () => {
    const keyset = { type: "keyset", cursor_path: "id", cursor_param: "after" };
    expect(after(keyset, { records: [{ id: 4 }, { id: 9 }] })).toEqual(next("9"));
    expect(after(keyset, { records: [{ id: 4 }, {}] })).toMatchObject({ kind: "stuck" });
    expect(after(keyset, { records: [] })).toEqual(DONE);
  });
});

describe("links", () => {
  const PAGE_2 = "https://shop.example/v1/items?page=2";
  const byUrl = { type: "next-url", next_path: "next" };

  test.each([
    ["a relative address", "?page=2"],
    ["the same host over plain HTTP", "http://shop.example/v1/items?page=2"],
    ["a link object", { href: PAGE_2 }],
    [
      "a list of links",
      [
        { rel: "self", href: "?page=1" },
        { rel: "next", href: "?page=2" },
      ],
    ],
  ])("are read from %s", (_, link) => {
    expect(after(byUrl, { body: { next: link } })).toEqual(nextUrl(PAGE_2));
  });

  test("are stuck at an address that is not HTTP", () => {
    expect(after(byUrl, { body: { next: "ftp://shop.example/2" } })).toMatchObject({ kind: "stuck" });
  });

  test("in a Link header lead on only by rel=next", () => {
    const afterLink = (link) => after({ type: "link-header" }, { headers: { link } });
    expect(afterLink('<?page=9>; rel="last", <?page=2>; rel="next"')).toEqual(nextUrl(PAGE_2));
    expect(afterLink('<?page=1>; rel="prev"')).toEqual(DONE);
  });
});
