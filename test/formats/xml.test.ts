import { pathToFileURL } from "node:url";
import { encode } from "iconv-lite";
import { expect, test } from "vitest";
import { read } from "../support/read.js";
import { scratchFile } from "../support/world.js";

const xml = (content, options) => read("xml", content, options);
const entries = (content, options) => xml(`<feed>${content}</feed>`, { records_path: "feed.entry", ...options });

test.each([
  ['<a id="007">\n <b> 1.10 </b>\n <c/>\n</a>', '{"a":{"@id":"007","b":" 1.10 ","c":""}}'],
  ["\n<?xml version='1.0'?><!-- note --><a>text<?pi x?></a>", '{"a":{"#text":"text"}}'],
  ["<a><b><![CDATA[<i> & ]]>&lt;&#x1F600;&#233;</b></a>", '{"a":{"b":"<i> & <😀é"}}'],
  ["<p>Pay <b>now</b> <i>or</i> later.</p>", '{"p":{"#text":"Pay now or later.","b":"now","i":"or"}}'],
  ['<x:a xmlns:x="urn:x"><x:b x:c="1"/></x:a>', '{"x:a":{"@xmlns:x":"urn:x","x:b":{"@x:c":"1"}}}'],
  [
    '<a __proto__="1"><__proto__>2</__proto__><constructor>3</constructor></a>',
    '{"a":{"@__proto__":"1","__proto__":"2","constructor":"3"}}',
  ],
  [
    '<!DOCTYPE a [<!ENTITY co "Mill &amp; &sub;"><!ENTITY sub \'Quay&#33;\'>]><a n="&sub;">&co;</a>',
    '{"a":{"@n":"Quay!","#text":"Mill & Quay!"}}',
  ],
  ['<!DOCTYPE a SYSTEM "absent.dtd"><a>1</a>', '{"a":{"#text":"1"}}'],
])("%s", async (content, record) => {
  expect((await xml(content)).lines).toEqual([record]);
});

test("a shape found anywhere in the file holds everywhere in it", async () => {
  const plain = "<entry><tag>a</tag><v>1</v></entry>";
  const { lines } = await entries(`${plain.repeat(40_000)}<entry><tag>b</tag><v unit="kWh">2</v><tag>c</tag></entry>`);
  expect([lines[0], lines.at(-1)]).toEqual([
    '{"tag":["a"],"v":{"#text":"1"}}',
    '{"tag":["b","c"],"v":{"@unit":"kWh","#text":"2"}}',
  ]);
});

test("one reading, then three: arrays both times if declared, and a drift notice if not", async () => {
  const [one, three] = ["<entry><r>1</r></entry>", "<entry><r>1</r><r>2</r><r>3</r></entry>"];
  for (const path of ["r", "feed.entry.r"])
    expect((await entries(one, { xml: { arrays: [path] } })).records).toEqual([{ r: ["1"] }]);
  expect((await entries(one, { xml: { objects: ["r"] } })).records).toEqual([{ r: { "#text": "1" } }]);

  const second = await entries(three, { learned: (await entries(one)).learned });
  expect(second.codes).toEqual(["DRIFT_SHAPE"]);
  expect(await entries(one, { learned: second.learned })).toMatchObject({ records: [{ r: ["1"] }], notices: [] });
});

test("records_path finds elements under any prefix, and only at its place", async () => {
  const { records } = await xml(
    '<s:feed xmlns:s="urn:s"><x><entry>0</entry></x><s:entry>1</s:entry><entry a="2"/></s:feed>',
    { records_path: "feed.entry" },
  );
  expect(records).toEqual([{ "#text": "1" }, { "@a": "2" }]);
});

test("a wrong records_path lists what is there, and an empty feed is no error", async () => {
  await expect(entries("<item/>")).rejects.toThrow('"feed" holds no <entry>; found: "item"');
  await expect(xml("<rss/>", { records_path: "feed.entry" })).rejects.toThrow('found: "rss"');
  expect((await entries("\n")).lines).toEqual([]);
});

test("columns type values, also beside attributes, and a reject has its line", async () => {
  const { lines, rejects } = await entries('<entry id="07"><v u="x">1.10</v></entry>\n<entry><v>n.a.</v></entry>', {
    columns: { "@id": { type: "integer" }, v: { type: "number" } },
  });
  expect([lines, rejects]).toMatchObject([
    ['{"@id":7,"v":{"@u":"x","#text":1.10}}'],
    [{ position: { line: 2, record: 2 } }],
  ]);
});

test.each([
  ["ISO-8859-1", "latin1", "Süd"],
  ["ISO-8859-1", "utf8", "Süd"],
  ["windows-1251", "windows-1251", "Юг"],
  ["Shift_JIS", "shift_jis", "南部"],
  ["UTF-16", "utf16", "Süd"],
  ["UTF-16", "utf8", "Süd"],
  ["UTF-8", "utf16", "Süd"],
])("declared as %s and saved as %s", async (declared, saved, text) => {
  expect(await xml(encode(`<?xml version="1.0" encoding="${declared}"?><a><b>${text}</b></a>`, saved))).toMatchObject({
    records: [{ a: { b: text } }],
    notices: [],
  });
});

test("an external entity is never read", async () => {
  const url = pathToFileURL(scratchFile("own.txt", "text of a test file"));
  await expect(xml(`<!DOCTYPE a [<!ENTITY e SYSTEM "${url}">]><a>&e;</a>`)).rejects.toThrow(
    "&e; is external, and is never fetched",
  );
});

test.each([
  ["<a><b>1</c></a>", "XML_INVALID"],
  ["<a><b>Mill & Quay</b></a>;", "XML_INVALID"],
  ["<a>&nbsp;</a>", "XML_INVALID"],
  ["<a>&constructor;</a>", "XML_INVALID"],
  ["<a/><a/>", "XML_INVALID"],
  ["<a><b>1</b><b>2", "FILE_TRUNCATED"],
  ['<!DOCTYPE a [<!ENTITY e "<b>1</b>">]><a>&e;</a>', "XML_ENTITY_REFUSED"],
  ['<!DOCTYPE a [<!ENTITY e "&e;">]><a>&e;</a>', "XML_ENTITY_TOO_LARGE"],
])("%s is refused as %s", async (content, code) => {
  await expect(xml(content)).rejects.toMatchObject({ code });
});
