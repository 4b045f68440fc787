import { encode } from "iconv-lite";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readCsv } from "../../src/formats/csv/read-csv.js";
import { readJson } from "../../src/formats/json/read-json.js";
import { JsonScanner, skipSpace } from "../../src/formats/json/scanner.js";
import { readXml } from "../../src/formats/xml/read-xml.js";
import { check } from "../support/fuzz.js";
import { collect, csv, textInChunks } from "../support/read.js";

const chunkSizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1, maxLength: 5 });
const textOf = (...units) => fc.string({ unit: fc.constantFrom(..."abZ09 é€Κ😀", ...units), maxLength: 10 });
const digits = fc.tuple(fc.integer(), fc.stringMatching(/^(\.\d{4,25}|\.\d\d?)?$/)).map((parts) => parts.join(""));

/** Each kind gives a cell's text, by decimal mark, and its JSON. */
const CELLS = {
  number: digits.map((number) => ({ text: (mark) => number.replace(".", mark), json: number })),
  code: fc.nat(999).map((n) => ({ text: () => `00${n}`, json: `"00${n}"` })),
  boolean: fc.constantFrom("true", "FALSE").map((word) => ({ text: () => word, json: word.toLowerCase() })),
  date: fc
    .integer({ min: 13, max: 28 })
    .map((day) => ({ text: (mark) => (mark === "," ? `${day}.06.2026` : `6/${day}/2026`), json: `"2026-06-${day}"` })),
  text: textOf(...",;|\t\"'\\#\n", "\r\n").map((text) => ({
    text: () => `x${text}`,
    json: JSON.stringify(`x${text}`),
  })),
};
const EMPTY = { text: () => "", json: "null" };

test("a random table in a random dialect, in random chunks, reads back the same", () => {
  const table = fc.array(fc.constantFrom(...Object.keys(CELLS)), { minLength: 1, maxLength: 5 }).chain((kinds) =>
    fc.array(fc.tuple(CELLS.number, ...kinds.map((kind) => fc.option(CELLS[kind], { nil: EMPTY }))), {
      minLength: 1,
      maxLength: 25,
    }),
  );
  const dialect = fc.record({
    delimiter: fc.constantFrom(",", ";", "\t", "|"),
    mark: fc.constantFrom(".", ","),
    lineEnds: fc.array(fc.constantFrom("\n", "\r\n", "\r"), { minLength: 1, maxLength: 3 }),
    quoteAll: fc.boolean(),
    lastLineEnd: fc.boolean(),
    title: fc.constantFrom("", "Monthly report\n", "# exported\n\n"),
    encoding: fc.constantFrom("utf8", "utf16le", "utf16be"),
  });
  return check(
    fc.asyncProperty(
      table,
      dialect,
      chunkSizes,
      async (rows, { delimiter, mark, lineEnds, quoteAll, lastLineEnd, title, encoding }, sizes) => {
        const names = rows[0].map((_, i) => `name ${"abcdef"[i]}`);
        const quoted = (text) =>
          quoteAll || /["\r\n]/.test(text) || text.includes(delimiter) ? `"${text.replaceAll('"', '""')}"` : text;
        const lines = [names, ...rows.map((row) => row.map(({ text }) => text(mark)))].map((cells) =>
          cells.map(quoted).join(delimiter),
        );
        const content =
          title +
          lines.map((line, i) => line + (i < rows.length || lastLineEnd ? lineEnds[i % lineEnds.length] : "")).join("");
        const expected = {
          lines: rows.map((row) => `{${row.map(({ json }, i) => `"${names[i]}":${json}`).join(",")}}`),
          rejects: [],
        };

        expect(await collect("csv", {}, (reading) => readCsv(textInChunks(content, sizes), reading))).toMatchObject(
          expected,
        );
        expect(await csv(encode(content, encoding, { addBOM: true }))).toMatchObject(expected);
      },
    ),
  );
});

test("in a damaged table every row is accounted for, the same in any chunks", () => {
  const line = fc.string({ unit: fc.constantFrom(...'1a,,"" \\'), maxLength: 8 });
  return check(
    fc.asyncProperty(fc.array(line, { maxLength: 12 }), chunkSizes, async (damage, sizes) => {
      const content = `id,a,b\n${damage.map((text, i) => `${i},mark${i}_,${text}\n`).join("")}`;
      const readIn = (chunks) =>
        collect("csv", { csv: { delimiter: "," } }, (reading) => readCsv(textInChunks(content, chunks), reading));
      const [whole, cut] = [await readIn([1e6]), await readIn(sizes)];
      expect([cut.lines, cut.rejects]).toEqual([whole.lines, whole.rejects]);
      const kept = [...whole.lines, ...whole.rejects.map(({ raw }) => raw)].join();
      expect(kept.match(/mark\d+_/g)?.sort() ?? []).toEqual(damage.map((_, i) => `mark${i}_`).sort());
    }),
  );
});

/** A JSON value as its tokens. */
const { value: jsonTokens, object: objectTokens } = fc.letrec((tie) => {
  const string = textOf(...'"\\\n[]{},:').map((text) => JSON.stringify(text));
  const joined = (open, parts, close) => [open, ...parts.flatMap((part, i) => (i ? [",", ...part] : part)), close];
  return {
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(string, digits, fc.constantFrom("true", "false", "null", "1E+400")).map((leaf) => [leaf]),
      tie("array"),
      tie("object"),
    ),
    array: fc.array(tie("value"), { maxLength: 3 }).map((items) => joined("[", items, "]")),
    object: fc.array(fc.tuple(string, tie("value")), { maxLength: 3 }).map((members) =>
      joined(
        "{",
        members.map(([key, value]) => [key, ":", ...value]),
        "}",
      ),
    ),
  };
});

test("random JSON in a random layout, in random chunks, reads back the same", () =>
  check(
    fc.asyncProperty(
      fc.array(objectTokens, { minLength: 1, maxLength: 6 }),
      jsonTokens,
      fc.constantFrom("", " ", "\n\t", "\r\n"),
      fc.constantFrom("array", "lines", "path"),
      chunkSizes,
      async (records, other, space, layout, sizes) => {
        const list = ["[", records.map((tokens) => tokens.join(space)).join(`${space},`), "]"].join(space);
        const content = {
          array: list,
          lines: records
            .map((tokens) => tokens.join(space.replace(/[\r\n]/g, "")))
            .join(space.includes("\r") ? "\r\n" : "\n"),
          path: `{"before":${other.join(space)},"data":${space}{"items":${list}},"after":${other.join(space)}}`,
        }[layout];
        const options = { records_path: layout === "path" ? "data.items" : undefined };
        const result = await collect("json", options, (reading) =>
          readJson(textInChunks(content, sizes), "sample", reading),
        );
        expect(result).toMatchObject({ lines: records.map((tokens) => tokens.join("")), rejects: [] });
      },
    ),
  ));

test("the JSON scanner accepts exactly what JSON.parse does", () =>
  check(
    fc.property(
      jsonTokens,
      fc.nat(),
      fc.nat(2),
      fc.constantFrom("", ...'"\\,:[]{}0-.eEu \t\n\x01'),
      (tokens, place, removed, added) => {
        const valid = [...tokens.join("")];
        const text = valid.toSpliced(place % (valid.length + 1), removed, added).join("");
        const bytes = Buffer.from(text);
        const end = new JsonScanner().scan(bytes, 0, bytes.length);
        const parse = expect(() => JSON.parse(text));
        (end >= 0 && skipSpace(bytes, end) === bytes.length ? parse.not : parse).toThrow();
      },
    ),
    5000,
  ));

test("random XML in random chunks reads back the same", () => {
  const words = textOf(..."<>&\"']");
  const record = fc.record({ id: words, name: words, tags: fc.array(words, { maxLength: 3 }) });
  const ESCAPES = [
    (text) => text.replace(/[<>&"']/g, (c) => `&${{ "<": "lt", ">": "gt", "&": "amp", '"': "quot", "'": "apos" }[c]};`),
    (text) => [...text].map((c) => `&#${c.codePointAt(0)};`).join(""),
    (text) => `<![CDATA[${text.replaceAll("]]>", "]]]]><![CDATA[>")}]]>`,
  ];
  return check(
    fc.asyncProperty(
      fc.array(record, { minLength: 1, maxLength: 6 }),
      fc.nat(2),
      fc.constantFrom("", "\r\n  ", "<!-- c -->"),
      chunkSizes,
      async (records, style, gap, sizes) => {
        const element = (name, text) => `${gap}<${name}>${ESCAPES[style](text)}</${name}>`;
        const body = records.map(
          ({ id, name, tags }) =>
            `${gap}<r id="${ESCAPES[style % 2](id)}">${element("name", name)}${tags.map((tag) => element("tag", tag)).join("")}${gap}</r>`,
        );
        const result = await collect("xml", { records_path: "list.r" }, (reading) =>
          readXml(textInChunks(`<list>${body.join("")}</list>`, sizes), reading),
        );
        const repeats = records.some(({ tags }) => tags.length > 1);
        expect(result.records).toEqual(
          records.map(({ id, name, tags }) => ({ "@id": id, name, tag: repeats && tags.length > 0 ? tags : tags[0] })),
        );
      },
    ),
  );
});
