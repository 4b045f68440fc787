import { degrees, PDFDocument } from "pdf-lib";
import { expect, test } from "vitest";
import { analysis } from "../../../src/documents/search/analysis.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, pdfOf, sample, zipOf } from "../../support/documents.js";
import { everythingIn, ruleOf, through } from "../../support/workflows.js";
import { serverSettings, withServers } from "../../support/world.js";

const REDACT = { type: "entities", mode: "redact" };
const workflow = ruleOf(REDACT);
const textsOf = async (world) =>
  Object.fromEntries((await world.records()).map(({ file_name, document }) => [file_name, document?.content.trim()]));

withServers(DOCUMENT_SERVERS, "the detectors are given", () => {
  test("whole words from text at any angle, and numbers that run over a page break", async () => {
    const world = await documentWorld();
    const slanted = await PDFDocument.create();
    slanted.addPage().drawText("Stamp 219-09-9999", { x: 100, y: 100, size: 10, rotate: degrees(45) });
    await world.add({
      "sideways.pdf": sample("sideways.pdf"),
      "slanted.pdf": await slanted.save(),
      "pages.pdf": await pdfOf(["The card is 4111 1111", "1111 1111 and the turbine runs"]),
    });
    await world.run({ workflow });
    expect(await textsOf(world)).toEqual({
      "sideways.pdf": "Cover page of the claim form.\nSSN [SSN] mail [EMAIL] IBAN [IBAN]",
      "slanted.pdf": "Stamp [SSN]",
      "pages.pdf": "The card is [CARD] and the turbine runs",
    });
  });

  test("the decoded text of an e-mail, whatever its first header and its name", async () => {
    const world = await documentWorld();
    const mail = sample("reply-to-first.eml");
    const withAttachment = `X-Ticket: 7\r\n${mailOf("<html><body>Attached.</body></html>", { "a.txt": "SSN 219-09-9999" })}`;
    const memo = "Cc: Depot\nTo: Stores\n\nThe fuses are in.";
    await world.add({
      "a.eml": mail,
      "b.txt": Buffer.concat([Buffer.from("\ufeff\r\n"), mail]),
      "c.zip": zipOf({ "cur/1001": mail }),
      d: `\n${withAttachment}`,
      "memo.txt": memo,
      "sjis.txt": sample("sjis.txt"),
    });
    expect(await world.run({ workflow })).toMatchObject({ state: "completed", documents: { skipped: 0 } });
    const body = "My SSN is [SSN] and my IBAN is [IBAN]. Write to [EMAIL].";
    expect(await textsOf(world)).toMatchObject({
      "a.eml": body,
      "b.txt": body,
      "c.zip/cur/1001": body,
      "d/a.txt": "SSN [SSN]",
      "memo.txt": "Cc: Depot\nTo: Stores\nThe fuses are in.",
      "sjis.txt": expect.stringContaining("契約書"),
    });
    expect((await world.byName())["a.eml"].attrs.mime_type).toBe("message/rfc822");
    expect(await everythingIn(world)).not.toMatch(/TXkgU1NO|219-09/);
  });

  test("the columns of a CSV file", async () => {
    const world = await documentWorld();
    await world.add({
      "staff.csv": "name,phone,ssn\r\nJane Doe,7135550142,219099999\r\nJohn Roe,7135550143,078051120\r\n",
    });
    await world.run({ workflow });
    expect(await world.found("roe")).toEqual(["staff.csv"]);
    expect(await world.found("7135550142 OR 7135550143 OR 219099999 OR 078051120")).toEqual([]);
  });

  test("no text that an earlier version of the reader made", async () => {
    const world = await documentWorld();
    await world.add({ "a.eml": sample("reply-to-first.eml") });
    await world.run();
    const earlier = { $set: { "document.content": "TXkgU1NO" }, $unset: { "document.reader": "" } };
    await world.db.collection("processed_files").updateOne({}, earlier);
    await world.add({ "b.eml": sample("reply-to-first.eml") });
    await world.run({ workflow });
    expect((await textsOf(world))["b.eml"]).toContain("My SSN is [SSN]");
  });
});

withServers(["search"], "with the index's own analyzer", () => {
  const { char_filter, analyzer } = analysis();
  const { type, ...folded } = analyzer.folded;

  /** The words that the index makes of each line. */
  async function wordsOf(lines) {
    const reply = await fetch(`${serverSettings.HARVESTER_ELASTICSEARCH_URL}/_analyze`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({
        ...folded,
        char_filter: folded.char_filter.map((name) => char_filter[name]),
        text: lines.join(" nextline "),
      }),
    });
    const { tokens } = await reply.json();
    return ` ${tokens.map(({ token }) => token).join(" ")} `.split("nextline");
  }

  /** Every assigned character before the ideographs, and those among the compatibility forms. */
  const characters = [
    [0x21, 0x3400],
    [0xa000, 0xac00],
    [0xfb00, 0x10000],
  ]
    .flatMap(([first, end]) => Array.from({ length: end - first }, (_, i) => String.fromCharCode(first + i)))
    .filter((character) => !/[\p{Cn}\p{Cc}]/u.test(character));

  async function analyzed(lines) {
    const words = [];
    for (let first = 0; first < lines.length; first += 1500)
      words.push(...(await wordsOf(lines.slice(first, first + 1500))));
    expect(words).toHaveLength(lines.length);
    return words;
  }

  /** The server takes letters that are newer than its Unicode tables for spaces. */
  async function knownCharacters() {
    const words = await analyzed(characters);
    return characters.filter((character, i) => words[i].trim() !== "" || !/\p{L}/u.test(character));
  }

  test.each([
    ["inside a word", (character) => `fal${character}con`, " falcon "],
    ["after a word", (character) => `falcon${character}`, " falcon "],
    ["before a word", (character) => `${character}falcon`, " falcon "],
    ["inside a number", (character) => `ssn 21${character}9-09-9999`, " 219 09 9999 "],
    ["between a number's groups", (character) => `ssn 219${character}09${character}9999`, " 219 09 9999 "],
  ])("no character %s lets search find what a redaction has left", async (_, lineOf, secret) => {
    const lines = (await knownCharacters()).map(lineOf);
    const words = await analyzed(lines);
    const searchable = lines.filter((_, i) => words[i].includes(secret));
    expect(searchable.length).toBeGreaterThan(100);
    const action = { ...REDACT, entities: ["ssn"], words: [{ name: "x", words: ["falcon"] }] };
    const left = (await through(ruleOf(action), searchable.join("\nand\n"))).text.split("\nand\n");
    expect(left.filter((line) => !/\[(X|SSN)\]/.test(line))).toEqual([]);
  });

  test("a word list folds every letter that the index folds", async () => {
    const letters = (await knownCharacters()).filter((character) => /\p{L}/u.test(character));
    const words = await analyzed(letters.map((letter) => `x${letter}x`));
    const pairs = letters
      .map((letter, i) => [`x${letter}x`, words[i].trim()])
      .filter(([, word]) => /^\w{3,}$/.test(word));
    expect(pairs.length).toBeGreaterThan(900);
    const left = [];
    for (const [written, word] of pairs) {
      const { text } = await through(ruleOf({ ...REDACT, words: [{ name: "x", words: [word] }] }), written);
      if (text !== "[X]") left.push(written);
    }
    expect(left).toEqual([]);
  });
});
