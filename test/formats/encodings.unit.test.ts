import { gzipSync } from "node:zlib";
import { encode } from "iconv-lite";
import { expect, test } from "vitest";
import { linesOf } from "../../src/formats/ascii.js";
import { readRecords } from "../../src/formats/read.js";
import { DEFAULT_TUNING, StartOver } from "../../src/formats/read-context.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import { collect, csv, inputOf, read } from "../support/read.js";
import { codes, newWorld } from "../support/world.js";

const POLISH = ["Łódź", "Świętokrzyska", "Gdańsk", "Żeromskiego", "Wrocław", "Piłsudskiego", "Białystok"];
const JAPANESE = ["東京", "千代田区丸の内", "大阪", "北区梅田", "①髙橋ソ表"];
const FRENCH = ["Genève", "Rue du Rhône", "Besançon", "Château-Thierry"];
/** The detector leans to windows-1250 for these, and not clearly. */
const SPANISH = ["Logroño", "Cádiz", "Málaga", "A Coruña"];
const FILLER = Array(2000).fill("plain words fill the first megabytes ".repeat(30).trim());

const tableOf = (names) => `id,text\n${names.map((name, i) => `${i},${name}\n`).join("")}`;
const textsOf = ({ records }) => records.map(({ text }) => text);

test.each([
  ["windows-1250", POLISH],
  ["windows-1251", ["Москва", "Тверская улица", "Казань"]],
  ["windows-1252", FRENCH],
  ["windows-1253", ["Αθήνα", "Πάτρα", "Θεσσαλονίκη"]],
  ["windows-1254", ["İstanbul", "Şişli", "Kadıköy", "Muğla", "Eskişehir"]],
  ["windows-1255", ["ירושלים", "חיפה", "אשדוד"]],
  ["windows-1256", ["القاهرة", "دمشق", "بغداد"]],
  ["windows-1257", ["Rīga", "Liepāja", "Jūrmala"]],
  ["windows-874", ["กรุงเทพ", "เชียงใหม่", "ภูเก็ต"]],
  ["shift_jis", JAPANESE],
  ["euc-jp", JAPANESE.slice(0, -1)],
  ["gb18030", ["北京市", "上海市", "广州市"]],
  ["big5", ["臺北市", "高雄市", "臺中市"]],
  ["euc-kr", ["서울", "부산", "대구광역시"]],
])("%s is found, named in a notice and learned", async (encoding, names) => {
  const result = await csv(encode(tableOf(names), encoding));
  expect(textsOf(result)).toEqual(names);
  expect(result).toMatchObject({ codes: ["ENCODING_GUESSED"], inferred: { encoding } });
  expect(result.said).toContain(encoding);
});

test.each(["Müller", "£5", "5 °C", "µg/m³", "O’Brien"])("%s alone stays windows-1252", async (text) => {
  const result = await csv(encode(tableOf([text]), "windows-1252"));
  expect([textsOf(result), result.said]).toEqual([[text], expect.stringContaining("windows-1252")]);
});

test("Italian is not read as Cyrillic, to which the detector gives a clear lead", async () => {
  const content = "id,text,city\n1,Caffè Nerò,Forlì\n2,Società Più,Cantù\n3,Attività Mosè,Forlì\n";
  expect(textsOf(await csv(encode(content, "windows-1252")))).toEqual(["Caffè Nerò", "Società Più", "Attività Mosè"]);
});

test("the English of other columns does not outvote the names", async () => {
  const names = Array(20).fill(POLISH).flat();
  const rows = names.map((name) => `customer account,${name},payment received,standard delivery\n`);
  expect(textsOf(await csv(encode(`kind,text,state,mode\n${rows.join("")}`, "windows-1250")))).toEqual(names);
});

test("letters that come late, and megabytes apart, are judged together", async () => {
  const names = [...FILLER, "Kraków", ...FILLER, ...POLISH];
  for (const pack of [(bytes) => bytes, gzipSync]) {
    const result = await csv(pack(encode(tableOf(names), "windows-1250")));
    expect([textsOf(result).slice(-POLISH.length), result.inferred.encoding]).toEqual([POLISH, "windows-1250"]);
  }
});

test.each([
  ["json", JSON.stringify(POLISH.map((text) => ({ text }))), {}],
  ["xml", `<a>${POLISH.map((text) => `<r><text>${text}</text></r>`).join("")}</a>`, { records_path: "a.r" }],
])("%s in a code page is read, and teaches it", async (format, content, options) => {
  const result = await read(format, encode(content, "windows-1250"), options);
  expect([textsOf(result), result.inferred.encoding]).toEqual([POLISH, "windows-1250"]);
});

test("XML that declares Latin-1 is not guessed at", async () => {
  const content = `<?xml version="1.0" encoding="ISO-8859-1"?><a>${SPANISH.map((text) => `<r>${text}</r>`).join("")}</a>`;
  expect((await read("xml", encode(content, "latin1"))).records).toEqual([{ a: { r: SPANISH } }]);
});

test("an unclear file fails with both readings of a word and the setting", async () => {
  await expect(csv(encode(tableOf(SPANISH), "windows-1252"))).rejects.toMatchObject({
    code: "ENCODING_AMBIGUOUS",
    message: expect.stringContaining('"Logroño" in windows-1252 and "Logrońo" in windows-1250'),
    hint: expect.stringContaining("source.encoding"),
  });
});

test.each([
  ["windows-1252", "Logroño"],
  ["windows-1250", "Logrońo"],
])("an unclear file is read as the %s of earlier files", async (encoding, first) => {
  const result = await csv(encode(tableOf(SPANISH), "windows-1252"), { inferred: { encoding } });
  expect([textsOf(result)[0], result.inferred.encoding]).toEqual([first, encoding]);
});

test("earlier files decide nothing that the text rules out", async () => {
  const inferred = { encoding: "windows-1251" };
  await expect(csv(encode(tableOf(SPANISH), "windows-1252"), { inferred })).rejects.toThrow("not clear");
  expect(textsOf(await csv(encode(tableOf(POLISH), "windows-1250"), { inferred }))).toEqual(POLISH);
});

test("a file that reads the same either way does not unteach the code page", async () => {
  const { inferred } = await csv(encode(tableOf(["café"]), "windows-1250"), { inferred: { encoding: "windows-1250" } });
  expect(inferred.encoding).toBe("windows-1250");
});

test("a later run remembers the code page, past a file in UTF-8", async () => {
  const world = await newWorld();
  await world.upload("a.csv", encode(tableOf(FRENCH), "windows-1252"));
  await world.upload("b.csv", tableOf(POLISH));
  await world.run();
  await world.upload("c.csv", encode(tableOf(SPANISH), "windows-1252"));
  const { errors, notices } = await world.run();
  expect([errors, codes(notices)]).toEqual([[], ["ENCODING_GUESSED"]]);
  expect((await world.lines()).map((line) => JSON.parse(line).text)).toEqual([...FRENCH, ...POLISH, ...SPANISH]);
});

test("UTF-8 with a stray byte in its middle is not taken for a code page", async () => {
  const [before, after] = [tableOf(["Köln", "Süd"]), "3,Zürich\n4,plain\n"].map((text) => Buffer.from(text));
  const bytes = Buffer.concat([before, Buffer.from("2,caf\xe9\n", "latin1"), after]);
  await expect(csv(bytes)).rejects.toMatchObject({ code: "ENCODING_INVALID" });
});

test.each([
  ["windows-1250", "", POLISH],
  ["windows-1250", "\ufeff", POLISH],
  ["windows-1250", "\ufeff", ["plain"]],
  ["windows-1250", "", ["café"]],
  ["windows-1250", "", [...FILLER, "Łódź"]],
  ["shift_jis", "", JAPANESE],
  ["utf-16le", "", POLISH],
])("plain UTF-8 under the setting %s is read as UTF-8, with a notice (%#)", async (encoding, mark, names) => {
  const { records, codes } = await csv(mark + tableOf(names), { encoding });
  expect([records.at(-1), codes]).toEqual([{ id: names.length - 1, text: names.at(-1) }, ["ENCODING_OVERRIDDEN"]]);
});

test.each([
  ["windows-1250", ["PÓŁNOC"]],
  ["windows-1250", ["PÄŤ", ...FILLER, "Žilina"]],
  ["windows-1250", ["plain"]],
  ["utf-16le", POLISH],
])("a file that is in the named %s is read as that (%#)", async (encoding, names) => {
  const result = await csv(encode(tableOf(names), encoding), { encoding });
  expect([textsOf(result)[0], textsOf(result).at(-1), result.codes]).toEqual([names[0], names.at(-1), []]);
});

const LARGE = [...FILLER, ...Array(4000).fill(JAPANESE).flat()];
const SMALL_BLOCKS = { ...DEFAULT_TUNING, blockBytes: 100_001 };

async function blocksOf(bytes, bookmark) {
  const config = { id: "test", source: { type: "file", format: "json" } };
  const reading = newReadContext(config, "a.jsonl", {}, () => undefined, { tuning: SMALL_BLOCKS, bookmark });
  const blocks = [];
  for await (const block of readRecords(inputOf(bytes, "a.jsonl", 65_537), reading))
    blocks.push({ lines: linesOf(block.lines), bookmark: block.bookmark });
  return { blocks, inferred: reading.inferred };
}

test("Shift JIS is read on threads, however chunks cut its characters", async () => {
  const input = inputOf(encode(tableOf(LARGE), "shift_jis"), "a.csv", 65_537);
  const tuning = { ...SMALL_BLOCKS, threads: 2, threadedBytes: 0 };
  const result = await collect("csv", { tuning }, (reading) => readRecords(input, reading));
  const firstWrong = textsOf(result).findIndex((text, i) => text !== LARGE[i]);
  expect({ count: result.lines.length, firstWrong }).toEqual({ count: LARGE.length, firstWrong: -1 });
});

test("Shift JIS resumes before and after its first letters, and starts over from a place in another encoding", async () => {
  const bytes = encode(LARGE.map((text) => `{"text":"${text}"}\n`).join(""), "shift_jis");
  const { blocks } = await blocksOf(bytes);
  const textOf = (some) => some.flatMap(({ lines }) => lines).join();
  for (const from of [15, blocks.length - 3]) {
    const resumed = await blocksOf(bytes, blocks[from].bookmark);
    expect([textOf(resumed.blocks) === textOf(blocks.slice(from)), resumed.inferred]).toEqual([
      true,
      { encoding: "shift_jis" },
    ]);
  }
  const { place, decoded } = blocks.at(-3).bookmark;
  const stale = { place: { ...place, encoding: "windows-1252" }, decoded };
  await expect(blocksOf(bytes, stale)).rejects.toBeInstanceOf(StartOver);
});

test.each(["utf-16le", "utf-16be"])("XML and JSON in %s need no byte-order mark", async (encoding) => {
  const xml = await read("xml", encode("<d><r>Anna</r></d>", encoding));
  const json = await read("json", encode('[{"id":1,"name":"Anna"}]', encoding));
  expect({ xml: xml.lines, json: json.lines }).toEqual({
    xml: ['{"d":{"r":"Anna"}}'],
    json: ['{"id":1,"name":"Anna"}'],
  });
});
