import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { degrees, PDFDocument, setTextRenderingMode, TextRenderingMode } from "pdf-lib";
import { expect, test } from "vitest";
import { READER_VERSION } from "../../../src/documents/catalog/record.js";
import { planOf } from "../../../src/documents/workflow/plan.js";
import { iconv } from "../../../src/lib/iconv.js";
import { digest } from "../../../src/lib/digest.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, pdfOf, sample, zipOf } from "../../support/documents.js";
import { everythingIn, ruleOf } from "../../support/workflows.js";
import { codes, withServers } from "../../support/world.js";

const NOTE = "The warehouse holds nine pallets.\nDeliveries leave on Friday morning.";
const PROSE = "This line is ordinary text that needs no reading of any picture at all.\n".repeat(8);

/** Each page has `text`, and shows the samples named in `pictures` one below the other. */
async function pdfWith(...pages) {
  const pdf = await PDFDocument.create({ updateMetadata: false });
  for (const { text, pictures = [], isHidden, turn = 0, scale = 0.3 } of pages) {
    const page = pdf.addPage();
    for (const [i, name] of pictures.entries()) {
      const picture = await pdf.embedPng(sample(name));
      page.drawImage(picture, { x: 30, y: 520 - 70 * i, ...picture.scale(scale) });
    }
    if (isHidden) page.pushOperators(setTextRenderingMode(TextRenderingMode.Invisible));
    if (text)
      page.drawText(text, { x: turn ? 300 : 40, y: turn ? 400 : 800, size: 10, lineHeight: 13, rotate: degrees(turn) });
  }
  return Buffer.from(await pdf.save());
}

/** Runs the files through a pipeline. `marks` has the codes of each document's reason and warnings, by name. */
async function read(files, documents) {
  const world = await documentWorld();
  await world.add(files);
  const receipt = await world.run(documents);
  const records = await world.records();
  const byName = (valueOf) => Object.fromEntries(records.map((record) => [record.file_name, valueOf(record)]));
  return {
    world,
    receipt,
    records: byName((record) => record),
    texts: byName(({ document }) => document?.content.trim()),
    marks: byName(({ reason, warnings }) => codes(reason ? [reason] : warnings).join()),
  };
}

const samples = (...names) => Object.fromEntries(names.map((name) => [name, sample(name)]));
const cut = (content, bytes) => Buffer.from(content).subarray(0, -bytes);
const withInlinePicture = (name) =>
  `<html><body><p>See below.</p><img src="data:image/png;base64,${sample(name).toString("base64")}"></body></html>`;

/** An e-mail of the given parts, each a pair of headers and content. */
function multipart(subtype, ...parts) {
  const encoded = parts.map(
    ([headers, content]) =>
      `--b\n${headers}\nContent-Transfer-Encoding: base64\n\n${Buffer.from(content).toString("base64").replace(/.{76}/g, "$&\n")}\n`,
  );
  return `From: a@example.com\nMIME-Version: 1.0\nContent-Type: multipart/${subtype}; boundary=b\n\n${encoded.join("")}--b--\n`;
}

withServers(DOCUMENT_SERVERS, "all of a document's text is found, or the document is marked", () => {
  test("a scan is read whatever stamp it has, and a picture beside text is read once, on its page", async () => {
    const cover = await PDFDocument.load(await pdfOf(["A cover letter with an attachment."]));
    await cover.attach(await pdfWith({ pictures: ["note.png"] }), "scan.pdf");
    const { world, receipt, texts } = await read({
      ...samples("stamped-scan.pdf", "pasted.docx", "pasted.odt", "pasted.pptx", "sideways.png"),
      "report.pdf": await pdfWith({ text: PROSE }, { text: PROSE, pictures: ["note.png"] }, { text: PROSE }),
      "mixed.pdf": await pdfWith(
        { pictures: ["german.png"] },
        { text: PROSE, pictures: ["note.png"] },
        { text: PROSE },
      ),
      "half-layer.pdf": await pdfWith(
        { text: PROSE, isHidden: true, pictures: ["german.png"] },
        { text: "Received 13 June", pictures: ["note.png"] },
      ),
      "cover.pdf": Buffer.from(await cover.save()),
      "page.html": withInlinePicture("note.png"),
      "mail.eml": `From: a@example.com\nMIME-Version: 1.0\nContent-Type: text/html\n\n${withInlinePicture("note.png")}`,
    });
    expect(receipt).toMatchObject({ state: "completed" });
    const { hits } = await world.search("warehouse", { limit: 20 });
    expect(Object.fromEntries(hits.map(({ file_name, page }) => [file_name, page]))).toEqual({
      "stamped-scan.pdf": 1,
      "pasted.docx": null,
      "pasted.odt": null,
      "pasted.pptx": 2,
      "sideways.png": null,
      "report.pdf": 2,
      "mixed.pdf": 2,
      "half-layer.pdf": 2,
      "cover.pdf": 1,
      "page.html": null,
      "mail.eml/0.png": null,
    });
    for (const { file_name } of hits)
      expect([file_name, texts[file_name].match(/warehouse/g).length]).toEqual([file_name, 1]);
    expect(texts["stamped-scan.pdf"].match(/ACME/g)).toHaveLength(1);
    expect(texts["mixed.pdf"].match(/wird/g)).toHaveLength(1);
    expect(texts["pasted.docx"]).toBe(`A letter about the depot, with a picture.\n${NOTE}`);
  });

  test("a logo, or a scan that has a text layer, costs no OCR and no warning, unless OCR is forced", async () => {
    const files = {
      "logo.docx": sample("logo.docx"),
      "logo.pdf": await pdfWith({ text: "A short letter with a logo.", pictures: ["logo.png"] }),
      "sharp-logo.pdf": await pdfWith({ text: PROSE, pictures: ["german.png"], scale: 0.1 }),
      "layer.pdf": await pdfWith(
        ...[PROSE, "A title page."].map((text, i) => ({
          text,
          isHidden: true,
          pictures: [i ? "german.png" : "note.png"],
        })),
      ),
      "plain.txt": "Only text.",
    };
    const { world, receipt, records } = await read(files);
    expect(receipt.state).toBe("completed");
    expect(Object.values(records).filter(({ document }) => document.ocr)).toEqual([]);

    await world.add({ "again.pdf": files["logo.pdf"] });
    const forced = { workflow: ruleOf({ type: "ocr", force: true }) };
    await world.run(forced);
    expect(await world.found("acme")).toEqual(["again.pdf"]);
    expect((await world.cli("documents", "reprocess", world.id)).status).toBe(0);
    expect(await world.found("acme OR warehouse")).toEqual(["again.pdf", "layer.pdf", "logo.docx", "logo.pdf"]);
    expect((await world.byName())["logo.pdf"].document.content.trim()).toBe("A short letter with a logo.\nACME");
  });

  test("a picture that OCR cannot read, or reads as gibberish, is marked", async () => {
    const { receipt, marks, texts, records } = await read({
      ...samples("photo.webp", "note.heic", "upside-down.png", "jpeg2000.pdf"),
      "turned.pdf": await pdfWith({ text: PROSE }, { pictures: ["upside-down.png"] }),
      "full.pdf": await pdfWith({ pictures: Array(7).fill("upside-down.png") }),
    });
    expect(marks).toEqual({
      "photo.webp": "",
      "full.pdf": "",
      "note.heic": "PICTURE_NOT_READ",
      "jpeg2000.pdf": "PICTURE_NOT_READ",
      "upside-down.png": "OCR_UNCERTAIN",
      "turned.pdf": "OCR_UNCERTAIN",
    });
    expect([texts["photo.webp"], texts["full.pdf"]]).toEqual(Array(2).fill(expect.stringContaining("warehouse")));
    expect(records["photo.webp"].attrs.mime_type).toBe("image/webp");
    expect(records["turned.pdf"].warnings[0].message).toMatch(/^Page 2 was read with little confidence/);
    expect(receipt.state).toBe("partial");
  });

  test("OCR reads a second language, and names one that is not installed", async () => {
    const workflow = (languages) => ({ workflow: ruleOf({ type: "ocr", languages }) });
    const { world, receipt, texts } = await read(samples("german.png"), workflow("deu+eng"));
    expect(receipt.state).toBe("completed");
    expect(texts["german.png"]).toBe("Die Größe der Zählerschränke wird geprüft.\nSchöne Grüße aus München");
    await world.add(samples("note.png"));
    expect((await world.run(workflow("eng+xyz"))).errors).toMatchObject([
      { code: "OCR_NEEDED", message: expect.stringContaining("lacks the language xyz") },
    ]);
  });

  test("a scan that its workflow passes over is marked", async () => {
    const never = { type: "ocr", when: { field: "attrs.size", less_than: 1 } };
    const { marks } = await read(samples("note.png"), { workflow: ruleOf(never) });
    expect(marks).toEqual({ "note.png": "OCR_NEEDED" });
  });

  test("a reprocess reads again what an earlier reader has read, and copies none of its text", async () => {
    const { world, records } = await read({ "a.pdf": sample("stamped-scan.pdf"), "b.pdf": sample("stamped-scan.pdf") });
    const { steps, expressions, tags } = await planOf(world.store);
    const digestUnder = (reader) => digest([{}, { steps, expressions, tags }, reader]);
    expect(records["a.pdf"].workflow.digest).toBe(digestUnder(READER_VERSION));
    const earlier = {
      "workflow.digest": digestUnder(READER_VERSION - 1),
      "document.reader": READER_VERSION - 1,
      "document.content": "ACME",
    };
    await world.db.collection("processed_files").updateMany({}, { $set: earlier });
    expect((await world.cli("documents", "reprocess", world.id)).status).toBe(0);
    expect((await world.records()).map(({ document }) => document.content)).toEqual(
      Array(2).fill(expect.stringContaining("warehouse")),
    );
  });

  test("a file that is cut off fails or is marked, and the whole one is not", async () => {
    const whole = {
      "a.pdf": await pdfOf(["A page of text."]),
      "a.docx": sample("logo.docx"),
      "a.zip": zipOf({ "b.txt": "A member." }),
      "a.gz": gzipSync("Packed words. ".repeat(9)),
      "a.eml": mailOf("A body.", { "b.txt": "An attachment with some words." }),
      "a.xml": '<?xml version="1.0"?><list><item>one</item><item>two</item></list>',
      "a.html": "<html><head></head><body><p>A paragraph with some words.</p></body></html>",
      "a.rtf": String.raw`{\rtf1\ansi A paragraph with some more words.\par}`,
      "b.html": "<html><body><p>A paragraph with some words.</p></body></html>",
      "c.html": '<!doctype html><title>Links</title><p>See <a href="https://example.com/a/b">it</a>',
      ...samples("note.png", "note.jpg", "reply.msg"),
    };
    const short = Object.entries(whole).map(([name, content]) => [
      `cut-${name}`,
      cut(content, name.endsWith("msg") ? 2000 : 20),
    ]);
    const { marks, texts } = await read({ ...whole, ...Object.fromEntries(short), ...samples("cut-short.pdf") });
    for (const name of Object.keys(whole)) expect([name, marks[name]]).toEqual([name, ""]);
    for (const [name] of short)
      expect([name, marks[name]]).toEqual([name, expect.stringMatching(/CUT_OFF|CORRUPT|MEMBERS_NOT_READ/)]);
    expect([marks["cut-short.pdf"], texts["cut-short.pdf"]]).toEqual(["CUT_OFF", expect.stringContaining("turbine")]);
  });

  test("a cut ZIP is not taken for whole because a ZIP inside it is", async () => {
    const members = { "inner.zip": zipOf({ "a.txt": "Inside." }), "b.txt": Buffer.from("Lost words.") };
    const whole = Buffer.from(zipSync(members, { level: 0 }));
    const { marks } = await read({ "cut.zip": whole.subarray(0, whole.indexOf("b.txt") - 10), "whole.zip": whole });
    expect(marks).toMatchObject({ "cut.zip": "CUT_OFF", "whole.zip": "" });
  });

  test("a cut image or gzip file is said to be cut off", async () => {
    const whole = {
      ...samples("fax.tif", "note.gif"),
      "a.txt.gz": gzipSync(Array.from({ length: 9000 }, (_, i) => `word${i}`).join(" ")),
    };
    const short = Object.entries(whole).map(([name, bytes]) => [
      `cut-${name}`,
      cut(bytes, Math.ceil(bytes.length / 4)),
    ]);
    const { marks } = await read({ ...whole, ...Object.fromEntries(short) });
    expect(marks).toMatchObject({
      "fax.tif": "",
      "note.gif": "",
      "a.txt.gz": "",
      "cut-fax.tif": expect.stringMatching(/^CUT_OFF/),
      "cut-note.gif": "CUT_OFF,PICTURE_NOT_READ",
      "cut-a.txt.gz": "CUT_OFF",
    });
  });

  test("slides are in the order of the show, with their notes and pictures", async () => {
    const slides = ["Topic 12\nRemark 12", "Topic 1", "Topic 2\nRemark 2", "Topic 3"];
    for (let topic = 4; topic < 12; topic++) slides.push(`Topic ${topic}`);
    const pagesOf = ({ document: { content, page_starts } }) =>
      page_starts.map((start, i) => content.slice(start, page_starts[i + 1]).trim());
    const never = { workflow: ruleOf({ type: "ocr", when: { field: "attrs.size", less_than: 1 } }) };
    const plain = await read(samples("twelve-slides.pptx"), never);
    expect(pagesOf(plain.records["twelve-slides.pptx"])).toEqual(slides);
    const scanned = await read(samples("twelve-slides.pptx"));
    expect(pagesOf(scanned.records["twelve-slides.pptx"])).toEqual(slides.with(3, `Topic 3\n${NOTE}`));
  });

  test("text is read in its encoding, however short it is and however late that shows", async () => {
    const russian = "Счётчики будут заменены в начале июня, просим обеспечить доступ в подвал.";
    const cases = {
      "short.txt": ["Süße Äpfel", "windows-1252"],
      "short.csv": ["Ort;Maß\nLübeck;Größe", "windows-1252"],
      "price.txt": ["Café: 3 €", "windows-1252"],
      "signs.txt": ["25 °C ± 2", "windows-1252"],
      "late.txt": [`${PROSE.repeat(200)}Zählerstände in Łódź`, "utf-8"],
      "late-1252.txt": [`${PROSE.repeat(200)}Zählerstände für März`, "windows-1252"],
      "1251.txt": [russian, "windows-1251"],
      "koi8.txt": [russian, "koi8-r"],
      "wide.txt": ["\ufeffSüße Äpfel", "utf-16le"],
    };
    const files = Object.entries(cases).map(([name, [text, encoding]]) => [name, iconv().encode(text, encoding)]);
    const { receipt, texts } = await read({
      ...Object.fromEntries(files),
      "page.html": Buffer.from("<html><body><p>Süße Äpfel</p></body></html>", "latin1"),
    });
    for (const [name, [text]] of Object.entries(cases))
      expect([name, texts[name]?.slice(-100)]).toEqual([name, text.replace("\ufeff", "").slice(-100)]);
    expect([texts["page.html"], receipt.state]).toEqual(["Süße Äpfel", "completed"]);
  });

  test("text that fits several encodings is marked", async () => {
    const { marks } = await read({ "towns.txt": iconv().encode("Kırşehir", "windows-1254") });
    expect(marks).toEqual({ "towns.txt": "ENCODING_AMBIGUOUS" });
  });

  test("a screenshot or a strip of text is no logo", async () => {
    const { receipt, texts } = await read({
      ...samples("screenshot.docx"),
      "strip.pdf": await pdfWith({ text: PROSE, pictures: ["strip.png"], scale: 0.4 }),
    });
    expect(receipt.state).toBe("completed");
    expect(texts).toEqual({
      "screenshot.docx": expect.stringContaining("Check the gasket."),
      "strip.pdf": expect.stringContaining("spare turbine blades"),
    });
  });

  test("what only the plain-text alternative of an e-mail says is kept, and nothing twice", async () => {
    const html = '<p>The <b>boxes</b> have <a href="https://example.com/track">left</a>.</p><ol><li>Sign</li></ol>';
    const plain = "The *boxes* have left <https://example.com/track>.\n\n1. Sign\n[image: logo.png]\n";
    const mail = (text) =>
      multipart("alternative", ["Content-Type: text/plain", text], ["Content-Type: text/html", html]);
    const { texts } = await read({ "same.eml": mail(plain), "more.eml": mail(`${plain}\nThe gate code is heron.\n`) });
    expect(texts).toEqual({
      "same.eml": "The boxes have left.\nSign",
      "more.eml": "The boxes have left.\nSign\nThe gate code is heron.",
    });
  });

  test("a scan in another language is read again in it, or marked, as is one that is partly upside down", async () => {
    const { marks, texts, records } = await read(samples("german-letter.png", "spanish-letter.png", "half-turned.png"));
    expect(marks).toEqual({
      "german-letter.png": "",
      "spanish-letter.png": "OCR_UNCERTAIN",
      "half-turned.png": "OCR_UNCERTAIN",
    });
    expect(texts["german-letter.png"]).toContain("Wir bestätigen die Kündigung für das nächste Jahr.");
    expect(records["german-letter.png"].document.ocr).toBe("deu+eng");
    expect(records["spanish-letter.png"].warnings[0].message).toMatch(/tesseract-ocr-spa.*HARVESTER_OCR_LANGUAGES/);
  });

  test("an operating system's files, and a logo in an e-mail's body, get no warning; an attached picture does", async () => {
    const blank = Buffer.concat([Buffer.from("P6\n400 400\n255\n"), Buffer.alloc(3 * 400 * 400, 255)]);
    const mail = (disposition, picture) =>
      multipart(
        "related",
        ["Content-Type: text/html", '<p>Regards</p><img src="cid:a">'],
        [`Content-Type: image/png\nContent-ID: <a>\nContent-Disposition: ${disposition}; filename=a.png`, picture],
      );
    const attributes = Buffer.concat([Buffer.from("0005160700020000", "hex"), Buffer.alloc(74)]);
    const { marks } = await read({
      "mac.zip": zipOf({ "a.txt": "A member.", "__MACOSX/._a.txt": attributes }),
      "1-logo.eml": mail("inline", blank),
      "2-logo.eml": mail("attachment", blank),
      "1-banner.eml": mail("inline", sample("specks.png")),
      "2-banner.eml": mail("attachment", sample("specks.png")),
      "scan.eml": mail("inline", sample("upside-down.png")),
    });
    expect(marks).toMatchObject({
      "mac.zip/__MACOSX/._a.txt": "SKIPPED",
      "1-logo.eml/a.png": "",
      "2-logo.eml/a.png": "NO_TEXT",
      "1-banner.eml/a.png": "",
      "2-banner.eml/a.png": "OCR_UNCERTAIN",
      "scan.eml/a.png": "OCR_UNCERTAIN",
    });
  });

  test("a file with no text is marked, but not a blank logo or part in an e-mail", async () => {
    const blank = (side) =>
      Buffer.concat([Buffer.from(`P6\n${side} ${side}\n255\n`), Buffer.alloc(3 * side * side, 255)]);
    const pixel = Buffer.from("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs=", "base64");
    const { marks } = await read({
      "blank.pdf": await pdfWith({}),
      "blank.ppm": blank(500),
      "script.html": "<html><body><script>draw()</script></body></html>",
      "mail.eml": mailOf("", { "logo.gif": pixel, "ATT00001.txt": "\r\n\r\n" }),
    });
    expect(marks).toEqual({
      "blank.pdf": "NO_TEXT",
      "blank.ppm": "NO_TEXT",
      "script.html": "NO_TEXT",
      "mail.eml": "",
      "mail.eml/logo.gif": "",
      "mail.eml/ATT00001.txt": "",
    });
  });

  test("a locked ZIP is locked, and one with some open members is read in part", async () => {
    const { marks } = await read(samples("locked.zip", "half-locked.zip"));
    expect(marks).toEqual({
      "locked.zip": "DOCUMENT_LOCKED",
      "half-locked.zip": "PART_LOCKED",
      "half-locked.zip/b.txt": "",
    });
  });

  test("attributes, spreadsheet rows and turned text are read in a form that redaction understands", async () => {
    const turned = await Promise.all(
      [30, 90, 180, 270].map(async (turn) => [`${turn}.pdf`, await pdfWith({ text: "My SSN is 219-09-9999", turn })]),
    );
    const { world, receipt, texts } = await read(
      {
        ...samples("staff.xlsx", "gaps.xlsx", "hyphen.pdf"),
        ...Object.fromEntries(turned),
        "attrs.xml": '<?xml version="1.0"?>\n<invoice number="INV-7731" customer="Thistlewood"/>',
        "people.xml": `<?xml version="1.0"?><list xmlns="urn:x" site='A &amp; B > C'><person ssn="219099991" order="700123456">Text</person><field name="ssn" value="219099992"/></list>`,
      },
      { workflow: ruleOf({ type: "entities", mode: "redact" }) },
    );
    expect(receipt.state).toBe("completed");
    expect(texts).toEqual({
      ...Object.fromEntries(turned.map(([name]) => [name, "My SSN is [SSN]"])),
      "attrs.xml": "INV-7731 Thistlewood",
      "people.xml": "A & B > C\nssn: [SSN] 700123456\nText\nssn: [SSN]",
      "staff.xlsx": "Sheet\nName;Card;SSN;Phone\nJane Doe;[CARD];[SSN];[PHONE]\nJohn Roe;[CARD];[SSN];[PHONE]",
      "gaps.xlsx": "Sheet\nName;Order;Phone\nJane;;[PHONE]\nJohn Roe;7135550199 x: a remark;\nhttp://example.com",
      "hyphen.pdf": "The counter-\nsignature of the reim-\nbursement is due.",
    });
    expect(await everythingIn(world)).not.toMatch(/21909999|219-09/);
  });

  test("the example's mail rules apply to every kind of e-mail, and attachments are members", async () => {
    const workflow = JSON.parse(readFileSync("config/examples/workflows/mailroom.json", "utf8"));
    workflow.rules.shift();
    const { receipt, records, texts } = await read(samples("reply.msg", "related.eml", "hotmail.eml", "sentence.eml"), {
      workflow,
    });
    expect(receipt.state).toBe("completed");
    expect(texts).toMatchObject({
      "reply.msg/minutes.txt": "The quince motion passed.",
      "related.eml": "Minutes attached.",
      "related.eml/minutes.txt": "The gooseberry motion passed.",
      "sentence.eml": "The boxes are on their way.\nSent from my office, they should arrive on Friday.",
    });
    const { fields, attrs, metadata } = records["reply.msg"];
    expect(attrs.mime_type).toBe("application/vnd.ms-outlook");
    expect(fields).toMatchObject({
      signatures: [expect.stringMatching(/^Best regards,\s+Grid Office$/)],
      thread: { primary: "The boxes arrived.", secondary: expect.stringMatching(/Did the boxes arrive\?$/) },
    });
    expect(
      metadata.raw.filter(({ name }) => /^Message-(To|Cc|Bcc|From)$/.test(name)).map(({ value }) => value),
    ).toEqual([
      "Audit Desk",
      "audit@example.com",
      "Records Desk",
      "records@example.com",
      "Grid Office",
      "office@example.com",
      "North Depot",
      "depot@example.com",
    ]);
    expect(records["hotmail.eml"].fields.thread).toMatchObject({
      primary: "They arrived.",
      secondary: expect.stringMatching(/Did the boxes arrive\?$/),
    });
  });
});
