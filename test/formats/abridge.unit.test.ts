import fc from "fast-check";
import { afterEach, beforeEach, expect, test } from "vitest";
import { abridgeJson } from "../../src/formats/json/abridge.js";
import { JsonDocument } from "../../src/formats/json/lookup.js";
import { abridgeXml } from "../../src/formats/xml/abridge.js";
import { xmlEnvelope } from "../../src/formats/xml/envelope.js";
import { LIMITS } from "../../src/lib/limits.js";
import { EACH } from "../../src/lib/path.js";
import { check } from "../support/fuzz.js";

const usual = { ...LIMITS };
beforeEach(() => void Object.assign(LIMITS, { replyListBytes: 200 }));
afterEach(() => void Object.assign(LIMITS, usual));

function chunksOf(bytes, size) {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) => bytes.subarray(i * size, (i + 1) * size));
}

const key = fc.constantFrom("a", "b", "é");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.integer(), fc.string({ maxLength: 300 }), fc.constant(null)),
    fc.array(tie("value"), { maxLength: 12, size: "max" }),
    fc.dictionary(key, tie("value")),
  ),
}));
const paths = fc.array(fc.array(fc.oneof(key, fc.constant(EACH)), { minLength: 1, maxLength: 3 }), { maxLength: 3 });
const chunkSize = fc.integer({ min: 1, max: 400 });

test("abridged JSON has the wanted values, the top keys, and the length of a top list", async () => {
  const property = fc.asyncProperty(value, paths, chunkSize, fc.nat(1), async (data, wanted, size, indent) => {
    const bytes = Buffer.from(JSON.stringify(data, null, indent));
    const whole = JsonDocument.of(bytes);
    const abridged = await abridgeJson(chunksOf(bytes, size), wanted, { keepsWhole: true });
    const document = JsonDocument.of(abridged.bytes, abridged.omitted);
    expect(wanted.map((path) => document.get(path))).toEqual(wanted.map((path) => whole.get(path)));
    const located = JsonDocument.of((await abridgeJson(chunksOf(bytes, size), wanted)).bytes);
    expect(wanted.map((path) => located.has(path))).toEqual(wanted.map((path) => whole.has(path)));
    expect(document.keys()).toEqual(whole.keys());
    if (Array.isArray(data)) expect(document.get([]).length + document.omittedAt([])).toBe(data.length);
  });
  await check(property);
});

test("a text is abridged only if it is one JSON value", async () => {
  const property = fc.asyncProperty(
    value,
    fc.nat(),
    fc.constantFrom("", ...',:]}" x1'),
    chunkSize,
    async (data, place, mark, size) => {
      const text = JSON.stringify([data, data]);
      const at = place % text.length;
      const bytes = Buffer.from(text.slice(0, at) + mark + text.slice(at + 1));
      expect((await abridgeJson(chunksOf(bytes, size))) === undefined).toBe(JsonDocument.of(bytes) === undefined);
    },
  );
  await check(property);
});

test("abridged JSON does not grow with a list, or with an object that is keyed by ids", async () => {
  const sizeWith = async (count) => {
    const list = Array.from({ length: count }, (_, id) => ({ id }));
    const { bytes } = await abridgeJson([Buffer.from(JSON.stringify({ list, byId: { ...list }, next: "x" }))]);
    expect(JSON.parse(bytes).next).toBe("x");
    return bytes.length;
  };
  expect(await sizeWith(20_000)).toBe(await sizeWith(2000));
});

test.each([1, 7, 100_000])("abridged XML keeps what surrounds the records, in chunks of %i bytes", async (size) => {
  const item = `<n:item a=">" b='"/>'><![CDATA[</n:item>]]><e/><!-- <x> --><n:item>é</n:item></n:item><?pi <y> ?>\n`;
  const doctype = `<!DOCTYPE r [<!ENTITY firm "A and B">]>`;
  const rest = `<link rel="self"/><link rel="next" href="?p=2"/><größe><![CDATA[<2>]]></größe><by>&firm;</by>`;
  const xml = `<?xml version="1.0"?>${doctype}<r xmlns:n="n"><total>100</total>${item.repeat(100)}${rest}</r>`;
  const { bytes, omitted } = await abridgeXml(chunksOf(Buffer.from(xml), size), []);
  const { item: all, ...around } = JSON.parse(xmlEnvelope(xml, [])).r;
  expect(JSON.parse(xmlEnvelope(String(bytes), [])).r).toEqual({ ...around, item: all.slice(0, 4) });
  expect([...omitted]).toEqual([["r.item", 96]]);
});
