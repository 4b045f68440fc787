import { gzipSync } from "node:zlib";
import { encode } from "iconv-lite";
import { expect, test } from "vitest";
import { headOf } from "../../src/formats/content.js";
import { openText } from "../../src/formats/text.js";
import { csv, read, textInChunks } from "../support/read.js";

const TABLE = "id,text\n1,“Süd” costs 5 €\n";
const RECORDS = [{ id: 1, text: "“Süd” costs 5 €" }];
const FILLER = `id,text\n${"1,plain words fill the first megabytes\n".repeat(80_000)}`;

test.each([
  ["utf8", false],
  ["utf8", true],
  ["utf16le", true],
  ["utf16le", false],
  ["utf16be", true],
  ["utf16be", false],
  ["windows-1252", false],
])("%s (BOM: %s) needs no setting, and only a code page gives a notice", async (encoding, addBOM) => {
  const { records, said } = await csv(encode(TABLE, encoding, { addBOM }));
  expect([records, said.includes("windows-1252")]).toEqual([RECORDS, encoding === "windows-1252"]);
});

test.each(["utf8", "windows-1252"])("%s is read right however late its first accent comes", async (encoding) => {
  const { records, codes } = await csv(encode(`${FILLER}2,café\n`, encoding));
  expect([records.at(-1).text, codes]).toEqual(["café", encoding === "utf8" ? [] : ["ENCODING_GUESSED"]]);
});

test.each(["é", "Ã©", "\u00a0", "😀", "\ufffd", "é\0", "\x1b[1mé", "中"])(
  "valid UTF-8 that holds only %j is never misread",
  async (text) => {
    expect(await csv(`id,text\n1,x${text}\n`)).toMatchObject({ records: [{ text: `x${text}` }], notices: [] });
  },
);

test.each([1, 2, 3, 7])("Greek and emoji in chunks of %i bytes", async (size) => {
  const text = `${"x".repeat(62)}Καλημέρα 😀👩‍🔬 κόσμε`.repeat(5);
  for (const encoding of ["utf8", "utf16le"]) {
    const content = {
      gzipped: false,
      ...textInChunks(encode(text, encoding, { addBOM: encoding !== "utf8" }), [size]),
    };
    expect(String((await headOf((await openText(content, undefined, () => {})).chunks(), Infinity)).bytes)).toBe(text);
  }
});

test("a named encoding is used", async () => {
  expect(await csv(encode("id,text\n1,Łódź\n", "windows-1250"), { encoding: "windows-1250" })).toMatchObject({
    records: [{ text: "Łódź" }],
    notices: [],
  });
});

test.each([
  ["a code page named as UTF-8", encode(TABLE, "windows-1252"), "utf-8"],
  ["one stray byte in UTF-8", Buffer.concat([Buffer.from(TABLE), Buffer.from("2,caf\xe9\n", "latin1")])],
  ["a stray byte far into UTF-8", Buffer.concat([Buffer.from(TABLE + FILLER), Buffer.from("2,caf\xe9\n", "latin1")])],
  ["UTF-8 cut inside a character", Buffer.from(`${TABLE}2,€`).subarray(0, -1)],
  ["UTF-16 cut inside a character", encode(TABLE, "utf16le", { addBOM: true }).subarray(0, -1)],
])("%s is an error that names the setting", async (_, bytes, encoding) => {
  await expect(csv(bytes, { encoding })).rejects.toMatchObject({
    code: "ENCODING_INVALID",
    hint: expect.stringContaining("source.encoding"),
  });
});

const SAMPLES = { csv: "a,b\n1,2\n", json: '[{"a":1}]', xml: "<a><b>1</b></a>", parquet: "PAR1\0\0\0\0PAR1" };
const PNG = Buffer.from(
  "89504e470d0a1a0a0000000d4948445200000001000000010806000000" + "1f15c4890000000049444154",
  "hex",
);

test.each(Object.keys(SAMPLES))("content of another format is not taken for %s", async (declared) => {
  const others = [
    ...Object.entries(SAMPLES).flatMap(([format, content]) => (format === declared ? [] : [content])),
    PNG,
    "%PDF-1.7\n1 0 obj\n",
  ];
  for (const content of others)
    await expect(read(declared, content), String(content)).rejects.toMatchObject({ code: "FORMAT_MISMATCH" });
  await expect(read(declared, PNG)).rejects.toThrow("type png");
  await expect(read(declared, " \n")).rejects.toMatchObject({ code: "FILE_EMPTY" });
});

test.each(["csv", "json", "xml"])("gzipped %s is read, unless it is cut or damaged", async (format) => {
  const packed = gzipSync(SAMPLES[format]);
  expect((await read(format, packed)).lines).toEqual((await read(format, SAMPLES[format])).lines);
  await expect(read(format, packed.subarray(0, -4))).rejects.toMatchObject({ code: "FILE_TRUNCATED" });
  packed[packed.length - 6] ^= 1;
  await expect(read(format, packed)).rejects.toMatchObject({ code: "FILE_DAMAGED" });
});
