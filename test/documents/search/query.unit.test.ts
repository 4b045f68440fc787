import { expect, test } from "vitest";
import { parseQuery } from "../../../src/documents/search/query.js";

function shown(clause) {
  if (clause.kind === "not") return `not ${shown(clause.clause)}`;
  if (clause.clauses) return `(${clause.clauses.map(shown).join(` ${clause.kind} `)})`;
  const text = { word: clause.text, phrase: `"${clause.text}"`, prefix: `${clause.text}*` }[clause.kind];
  return clause.field ? `${clause.field}=${text}` : text;
}

test.each([
  ["a b", "a b", ""],
  ["a AND b c", "c", "a b"],
  ["a and b or not c", "a and b or not c", ""],
  ["a b OR c", "a", "(b or c)"],
  ["a NOT b -c", "a", "not b not c"],
  ["a AND NOT b", "", "a not b"],
  ["(a AND b) OR c*", "", "((a and b) or c*)"],
  ["a NOT (b OR c)", "a", "not (b or c)"],
  ['a -(b "c d")', "a", 'not (b and "c d")'],
  ["a OR -b", "", "(a or not b)"],
  ["(401(k) OR pension) plan", "plan", "(401(k) or pension)"],
  ["costs (see below), mostly", "costs see below mostly", ""],
  [
    'From:ann@example.com title:"annual report" -to: depot',
    "",
    'from=ann@example.com title="annual report" not to=depot',
  ],
  ["subject:(a OR b) c -cc:(d e)", "c", "(title=a or title=b) not (to=d and to=e)"],
  ["re:budget to:", "re:budget to:", ""],
  ["OR a AND", "", "a"],
  ['a ) ( "b', "a", '"b"'],
])("%s has the words %j and the conditions %j", (query, words, conditions) => {
  const parsed = parseQuery(query);
  expect([parsed.words, parsed.conditions].map((list) => list.map(shown).join(" "))).toEqual([words, conditions]);
});

test("in a long question, quotation marks require nothing, and an exclusion still holds", () => {
  const { words, conditions } = parseQuery(`${"word ".repeat(32)} "so called" -draft`);
  expect([words.length, conditions.map(shown)]).toEqual([33, ["not draft"]]);
});

test.each([
  ["characters", "a".repeat(4001)],
  ["words", "a ".repeat(401)],
  ["terms", Array(33).fill("a").join(" OR ")],
  ["deep", "(".repeat(4000)],
])("a query past the limit on %s is refused", (limit, query) => {
  expect(() => parseQuery(query)).toThrow(
    expect.objectContaining({ code: "QUERY_TOO_LONG", message: expect.stringContaining(limit) }),
  );
});
