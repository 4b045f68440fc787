import { expect, test } from "vitest";
import { apiServer, reply } from "../../support/api.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf } from "../../support/documents.js";
import { everythingIn, ruleOf } from "../../support/workflows.js";
import { withServers } from "../../support/world.js";

const workflow = ruleOf({ type: "entities", mode: "redact" });

/** Each document's type and text after the redaction, by name. */
async function redacted(files) {
  const world = await documentWorld();
  await world.add(files);
  expect(await world.run({ workflow })).toMatchObject({ state: "completed" });
  const records = await world.records();
  const byName = (valueOf) => Object.fromEntries(records.map((record) => [record.file_name, valueOf(record)]));
  return {
    world,
    types: byName(({ attrs }) => attrs.mime_type),
    texts: byName(({ document }) => document.content.trim()),
  };
}

withServers(DOCUMENT_SERVERS, "a redaction reaches", () => {
  const encoded = (body, type = "text/plain") =>
    `From: a@example.com\nMIME-Version: 1.0\nContent-Type: ${type}\nContent-Transfer-Encoding: base64\n\n${btoa(body)}\n`;
  const mail = encoded("My SSN is 219-09-9999");
  const appleMail = (message) =>
    `${String(message.length).padEnd(10)}\n${message}<?xml version="1.0"?>\n<plist version="1.0"><dict/></plist>\n`;

  test("the body of an e-mail, whatever stands before its headers", async () => {
    const mails = {
      "to.eml": `To: bob\n${mail}`,
      status: `Status: O\n${mail}`,
      "subject.eml": `Subject:\n${mail}`,
      "uid.eml": `X-UID: 77\n${mail.replace(/base64[^]*/, "quoted-printable\n\nMy SSN is 219=2D09=\n=2D9999\n")}`,
      "news.eml": `Path: relay\n${mail}`,
      "quoted.eml": `>From a@example.com Sat Jun 13 08:00:00 2026\n${mail}`,
      "long.eml": `X-Long: a\n${` ${"a".repeat(70)}\n`.repeat(1200)}${mail}`,
      "1.emlx": appleMail(mail),
      "2.emlx": appleMail(`Return-Path: <a@example.com>\n${mail}`),
    };
    const { world, types, texts } = await redacted({
      ...mails,
      "3.emlx": appleMail(mailOf("Attached.", { "a.txt": "SSN 219-09-9999" })),
      box: `From a Sat Jun 13\n${mail}\nFrom b Sat Jun 13\n${encoded("Mine is 219-09-9998")}`,
      "memo.txt": "To: bob\nFrom: Depot\nThe fuses are in.",
    });
    for (const name of Object.keys(mails))
      expect([name, types[name], texts[name]]).toEqual([name, "message/rfc822", "My SSN is [SSN]"]);
    expect(texts).toMatchObject({ "3.emlx/a.txt": "SSN [SSN]", "memo.txt": "To: bob\nFrom: Depot\nThe fuses are in." });
    const inBox = Object.keys(texts).filter((name) => name.startsWith("box/"));
    expect(inBox.map((name) => texts[name])).toEqual(["My SSN is [SSN]", "Mine is [SSN]"]);
    expect(await everythingIn(world)).not.toMatch(/TXkgU1NO|TWluZSBp|219-09/);
  });

  test("a number that an XML element's name labels", async () => {
    const xml = (body) => `<?xml version="1.0"?>\n${body}`;
    const fields = "<ssn>219099999</ssn><order>700123456</order><phone>2125550166</phone><n>Zürich</n>";
    const person = xml(`<person>${fields}</person>`);
    const same = {
      "person.xml": person,
      "little.xml": Buffer.from(`\ufeff${person}`, "utf16le"),
      "big.xml": Buffer.from(`\ufeff${person}`, "utf16le").swap16(),
      "latin.xml": Buffer.from(person.replace("?>", ' encoding="ISO-8859-1"?>'), "latin1"),
      "p.xml": xml(`<p>${fields}</p>`),
      "table.xml": xml(`<table>${fields}</table>`),
      "undeclared.xml": `<p>${fields}</p>`,
    };
    const { types, texts } = await redacted({
      ...same,
      "forms.xml": xml(`<r xmlns:hr="urn:hr"><!-- <ssn> --><hr:employeeSSN><![CDATA[219099991]]></hr:employeeSSN>
        <field name="ssn">219099992</field><phones><home>2125550161</home><work>2125550162</work></phones>
        <téléphone2>2125550163</téléphone2><fax/><id>7001234567</id></r>`),
    });
    const words = (name) => texts[name].replace(/\s+/g, " ");
    for (const name of Object.keys(same).filter((name) => name !== "undeclared.xml"))
      expect([name, types[name], words(name)]).toEqual([
        name,
        "application/xml",
        "ssn: [SSN] 700123456 phone: [PHONE] Zürich",
      ]);
    expect(texts["undeclared.xml"]).not.toMatch(/219099999|2125550166/);
    expect(words("forms.xml")).toBe(
      "SSN: [SSN] ssn: [SSN] phones: [PHONE] phones: [PHONE] téléphone: [PHONE] 7001234567",
    );
  });

  test("values in adjacent HTML elements, and one that is split over two", async () => {
    const html = (...parts) => `<html><body>${parts.map((part) => `<span>${part}</span>`).join("")}</body></html>`;
    const { texts } = await redacted({
      "two.html": html("219-09-9999", "212-555-0166"),
      "card.html": html("4111111111111111", "12/28"),
      "split.html": html("Call 212-555-01", "66"),
      "word.html": html("H", "2", "O"),
      "mail.eml": encoded(html("219-09-9999", "212-555-0166", "Home", "212-555-0167", "Work"), "text/html"),
    });
    expect(texts).toEqual({
      "two.html": "[SSN]\u200b[PHONE]",
      "card.html": "[CARD]\u200b12/28",
      "split.html": "Call [PHONE]",
      "word.html": "H2O",
      "mail.eml": "[SSN][PHONE]Home[PHONE]Work",
    });
  });

  test("only the labelled columns of a CSV file, of any size", async () => {
    const rows = Array.from({ length: 300 }, (_, i) => [
      700123000 + i,
      i % 2 ? "" : '"a ""b"";\nc & d"',
      219091000 + i,
    ]);
    const table = (delimiter) =>
      [["order", "note", "ssn", "phone", 2025, 2026], ...rows.map((row) => [...row, 2125550166, 1, 2])]
        .map((row) => row.join(delimiter))
        .join("\n");
    const { types, texts } = await redacted({
      "small.csv": "order,ssn\n700123456,219099999\n",
      "broken.csv": 'order,note,ssn,batch\n700123456,"two\nlines",219099999,700123457\n',
      "large.csv": table(","),
      "large.tsv": table("\t"),
    });
    const lines = rows.map(([order, note]) => `${order};${note.replace("\n", " ")};[SSN];[PHONE];1;2`);
    const large = ["order;note;ssn;phone;2025;2026", ...lines].join("\n");
    expect(types).toMatchObject({ "large.csv": "text/csv", "large.tsv": "text/tsv" });
    expect(texts).toEqual({
      "small.csv": "order,ssn\n700123456,[SSN]",
      "broken.csv": 'order,note,ssn,batch\n700123456,"two\nlines",[SSN],700123457',
      "large.csv": large,
      "large.tsv": large,
    });
  });

  test("a value at the place where a title is cut, also in content that was read before", async () => {
    const world = await documentWorld();
    const page = `<html><head><title>${"a ".repeat(1996)}219-09-9999 and more</title></head><body>Text</body></html>`;
    await world.add({ "a.html": page });
    await world.run();
    await world.add({ "b.html": page });
    await world.run({ workflow });
    expect((await world.byName())["b.html"].metadata.title).toBe(`${"a ".repeat(1996)}[SSN] an`);
  });

  test("a value at any place in Tika's error", async () => {
    const trace = `java.io.IOException: ${"219-09-9999, ".repeat(200)}`;
    const parsed = [{ "Content-Type": "application/pdf", "X-TIKA:EXCEPTION:container_exception": trace }];
    const tika = await apiServer(({ path }) => reply(200, path === "/version" ? "Apache Tika 3.3.2" : parsed));
    const world = await documentWorld({ env: { HARVESTER_TIKA_URL: tika.url } });
    await world.add({ "a.pdf": "%PDF-1.4" });
    await world.run({ workflow });
    const { message } = (await world.byName())["a.pdf"].reason;
    expect(message).toMatch(/^\D*\[SSN\]\D*$/);
    expect(message).toHaveLength(500);
  });
});
