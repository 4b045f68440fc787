import { expect, test } from "vitest";
import { sourceFieldOf, storedFieldsOf } from "../../src/steps/erased/copies.js";
import { FieldFinder } from "../../src/steps/erased/field-finder.js";
import { maskMessage } from "../../src/steps/erased/masking.js";
import { valueDigestOf, ValueSet } from "../../src/steps/erased/value-set.js";

const digestOf = (text) => `digest of ${text}`;
const setOf = (...values) =>
  new ValueSet(
    values.map((value) => valueDigestOf(value, digestOf)),
    digestOf,
  );

test.each([
  ["17", "5,17,x", true],
  ["17", "17", true],
  ["17", '{"id":17}', true],
  ["17", "/users/17/orders", true],
  ["17", "170,117,a17,17.5,2026-06-17,10:17:00,17/06/2026,A-17,é17", false],
  ["anna@example.org", "Write to anna@example.org.", true],
  ["anna@example.org", "joanna@example.org jo.anna@example.org anna@example.org.uk", false],
  ["anna@example.org", String.raw`"line\nanna\u0040example.org"`, true],
  ["anna@example.org", "?to=anna%40example.org", true],
  ["Zoë O'Neil", String.raw`"{\"name\":\"Zo\\u00eb O'Neil\"}"`, true],
  ["Zoë O'Neil", "<name>Zo&#235; O&apos;Neil</name>", true],
  ['Al "Ace" B', '1,"Al ""Ace"" B"', true],
  ["+44 20 7946", "tel:+44 20 7946,", true],
  ["山田太郎", "名前は山田太郎です", true],
])("the value %s in %s: %s", (value, text, isFound) => {
  expect(setOf(value, "some other value").isIn(text)).toBe(isFound);
});

test.each([
  ["id", "17", '{"id":17}', true],
  ["id", "17", '{"id":"17"}', true],
  ["id", "17", '{"id":17.0}', true],
  ["id", "17", '{"id":170,"qty":17,"other":{"id":17},"text":"\\"id\\":17"}', false],
  ["id", "17", '{"ID":17}', false],
  ["id", "null", '{"id":null}', false],
  ["id", "9007199254740993", '{"id":9007199254740992}', false],
  ["é/x", "Zoë", String.raw`{"\u00E9\/x":"Zo\u00eb"}`, true],
  ["name", "Zoë", '{"name":"Zoë"}', true],
  ["to[].mail", "a", '{"to":[{"mail":"b"},null,{"mail":"a"}]}', true],
  ["to.mail", "a", '{"to":[[{"mail":["b","a"]}]]}', true],
  ["to", "a", '{"to":{"mail":"a"}}', false],
  ["net.price", "5", '{"net.price":5}', true],
])("the field %s with %s in %s: %s", (field, value, record, isFound) => {
  const { starts } = new FieldFinder(field, setOf(value)).find(Buffer.from(`{}\n${record}\n7\n`));
  expect([...starts]).toEqual(isFound ? [3] : []);
});

test.each([
  ['a.csv: line 17 is odd: "17,Anna,London"', 'a.csv: line 17 is odd: "[erased]"'],
  ['17 rows, such as "170,x"', '17 rows, such as "170,x"'],
  ["GET http://api/users/17 failed", "GET [erased] failed"],
  ["the cursor anna@example.org is old", "the cursor [erased] is old"],
  ["anna@example.org.csv: it is empty", "[erased].csv: it is empty"],
  ["it went to anna%40example.org", "[erased]"],
])("the message %s", (message, masked) => {
  expect(maskMessage(message, setOf("17", "anna@example.org"))).toBe(masked);
});

test.each([
  ['{"who": $lowercase(user.mail)}', "who", "user.mail"],
  ['{"who": user}', "who.mail", "user.mail"],
  ['{"who": user.{"at": mail}}', "who.at", "user.mail"],
  ['$merge([$, {"who": user.mail}])', "who", "user.mail"],
  ['$ ~> |$|{"n": 1}|', "user.mail", "user.mail"],
  ['$merge([$, {"who": first & last}])', "who", undefined],
  ['{"who": users[0].mail}', "who", undefined],
])("under %s, the field %s comes from %s", (transform, field, source) => {
  expect(sourceFieldOf(field, transform)).toBe(source);
  if (source) expect(storedFieldsOf(source, transform)).toContain(field);
});
