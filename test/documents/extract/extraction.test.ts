import { hash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { PDFDocument } from "pdf-lib";
import { expect, test } from "vitest";
import { apiServer, reply } from "../../support/api.js";
import { DOCUMENT_SERVERS, documentWorld, mailOf, pdfOf, sample, zipOf } from "../../support/documents.js";
import { httpProxy } from "../../support/faults.js";
import { codes, serverSettings, withServers } from "../../support/world.js";

const VIDEO = Buffer.concat([
  Buffer.from("00000018", "hex"),
  Buffer.from("ftypmp42\0\0\0\0mp42isom"),
  Buffer.alloc(200),
]);

/** The real Tika, with a note of each file that it is sent. */
async function watchedTika(fault = () => undefined) {
  const calls = [];
  const { url } = await httpProxy(serverSettings.HARVESTER_TIKA_URL, (request) => {
    if (request.method === "PUT")
      calls.push({ headers: request.headers, isOcr: "x-tika-ocrlanguage" in request.headers });
    return fault(request);
  });
  return { url, calls };
}

withServers(DOCUMENT_SERVERS, "extraction", () => {
  test("every format is searchable, with its type from its content and its metadata under the same names", async () => {
    const world = await documentWorld();
    await world.add({
      ...Object.fromEntries(
        ["letter.docx", "stock.xlsx", "slides.pptx", "scanned.pdf", "photo.png"].map((name) => [name, sample(name)]),
      ),
      "misnamed.txt": sample("signed.pdf"),
      "page.html":
        '<html><head><title>Depot</title><meta name="author" content="Grid Office"><script>hidden()</script></head><body><p>a &lt;fuse&gt; blew</p><table><tr><td>left</td><td>right</td></tr></table></body></html>',
      "mail.eml": mailOf("The relay is late.", { "note.txt": "A varistor is enclosed." }),
    });
    expect(await world.run()).toMatchObject({ state: "completed", documents: { searchable: 9, failed: 0 } });
    const expected = {
      rheostat: ["letter.docx", null],
      capacitor: ["stock.xlsx", null],
      busbar: ["slides.pptx", 2],
      substation: ["scanned.pdf", 1],
      insulator: ["scanned.pdf", 2],
      hums: ["photo.png", null],
      turbine: ["misnamed.txt", 1],
      right: ["page.html", null],
      relay: ["mail.eml", null],
      varistor: ["mail.eml/note.txt", null],
    };
    for (const [word, place] of Object.entries(expected))
      expect([word, ...(await world.search(word)).hits.flatMap(({ file_name, page }) => [file_name, page])]).toEqual([
        word,
        ...place,
      ]);
    expect((await world.search("fuse")).hits[0].snippets[0]).toContain("a &lt;<mark>fuse</mark>&gt; blew");

    const records = await world.byName();
    const created = new Date("2026-06-13T08:00:00Z");
    for (const name of ["letter.docx", "stock.xlsx", "slides.pptx", "mail.eml"])
      expect(records[name].metadata).toMatchObject({
        title: expect.any(String),
        author: expect.stringContaining("Grid Office"),
        created,
      });
    expect(records["page.html"].metadata).toMatchObject({ title: "Depot", author: "Grid Office" });
    expect(["scanned.pdf", "slides.pptx"].map((name) => records[name].metadata.page_count)).toEqual([2, 2]);
    expect(records["misnamed.txt"]).toMatchObject({
      file_state: "SAVED",
      attrs: {
        name: "misnamed.txt",
        mime_type: "application/pdf",
        md5: hash("md5", sample("signed.pdf")),
        sha256: hash("sha256", sample("signed.pdf")),
        location: `harvest/${world.id}/misnamed.txt`,
      },
      document: { content: expect.stringContaining("turbine"), processed_at: expect.any(Date) },
    });
    expect(records["scanned.pdf"].document.content.match(/substation/g)).toHaveLength(1);
  });

  test("a PDF with a full text layer costs no OCR, and content seen before is not read again", async () => {
    const [main, ocr] = [await watchedTika(), await watchedTika()];
    const world = await documentWorld({ env: { HARVESTER_TIKA_URL: main.url, HARVESTER_TIKA_OCR_URL: ocr.url } });
    const sentences = Array.from({ length: 30 }, (_, i) => `Sentence number ${i + 1} stands here.`);
    const pdf = await pdfOf(sentences);
    await world.add({ "a.pdf": pdf, "b.pdf": pdf });
    await world.run();
    await world.add({ "c.pdf": pdf, "scan.pdf": sample("scanned.pdf") });
    await world.run();
    await world.run();
    expect([main.calls.map(({ isOcr }) => isOcr), ocr.calls.map(({ isOcr }) => isOcr)]).toEqual([
      [false, false],
      // The first asks whether Tesseract has the language.
      [true, true],
    ]);
    // Each of these would have Tika go over every page once more.
    expect(Object.keys(main.calls[0].headers).join()).not.toMatch(/detectangles|inlineimage/);
    expect((await world.byName())["c.pdf"].document.content.trim().split("\n")).toEqual(sentences);
    expect((await world.search('"number 30"')).hits.map(({ page }) => page)).toEqual([30, 30, 30]);
  });

  test("without OCR a scanned page is flagged, and a retry reads it", async () => {
    const world = await documentWorld();
    await world.add({ "scan.pdf": sample("scanned.pdf") });
    const plain = await apiServer(({ path }) => reply(200, path === "/version" ? "Apache Tika 3.3.2" : "{}"));
    const receipt = await world.runWith({ HARVESTER_TIKA_OCR_URL: plain.url });
    expect(receipt).toMatchObject({
      state: "partial",
      errors: [{ code: "OCR_NEEDED", message: expect.stringContaining("Page 2 needs OCR") }],
    });
    expect([await world.found("substation"), await world.found("insulator")]).toEqual([["scan.pdf"], []]);
    await world.add({ "photo.png": sample("photo.png") });
    expect(codes((await world.runWith({ HARVESTER_OCR_LANGUAGES: "xyz" })).errors)).toEqual(["OCR_NEEDED"]);
    expect((await world.cli("documents", "retry", world.id)).status).toBe(0);
    expect(await world.found("insulator OR hums")).toEqual(["photo.png", "scan.pdf"]);
  });

  test("archives and e-mails are opened to any depth, and a video is listed as skipped", async () => {
    const world = await documentWorld();
    const inner = zipOf({ "deep/note.txt": "A commutator lies here." });
    await world.add({
      "all.zip": zipOf({ "report.pdf": sample("signed.pdf"), "clip.mp4": VIDEO, "inner.zip": inner }),
      "mail.eml.gz": gzipSync(mailOf("See the attachment.", { "more.zip": zipOf({ "ü.txt": "An armature." }) })),
    });
    const receipt = await world.run();
    expect([receipt.state, codes(receipt.notices)]).toEqual(["completed", ["DOCUMENT_SKIPPED"]]);
    expect(await world.found("turbine OR commutator")).toEqual([
      "all.zip/inner.zip/deep/note.txt",
      "all.zip/report.pdf",
    ]);
    expect(await world.found("armature")).toEqual([expect.stringMatching(/^mail\.eml\.gz\/.*\/more\.zip\/ü\.txt$/)]);
    const records = await world.byName();
    expect(records["all.zip/inner.zip/deep/note.txt"]).toMatchObject({
      parent: records["all.zip/inner.zip"]._id,
      root: records["all.zip"]._id,
      path: "deep/note.txt",
      attrs: { md5: hash("md5", "A commutator lies here.") },
    });
    expect((await world.cli("documents", "list", world.id)).stdout).toMatch(
      /all\.zip\/clip\.mp4 +\(SKIPPED: video\/mp4/,
    );
  });

  test.each([
    [{ max_depth: 1 }, "max_depth", ["a.zip/1.txt", "a.zip/2.txt"]],
    [{ max_members: 1 }, "max_members", ["a.zip/1.txt"]],
    [{ max_size: "20KB" }, "max_size", ["a.zip/1.txt", "a.zip/2.txt"]],
  ])("the limit %j is flagged on the document and on the run", async (limits, words, found) => {
    const world = await documentWorld();
    await world.add({
      "a.zip": zipOf({
        "1.txt": "word one",
        "2.txt": "word two",
        "z.zip": zipOf({ "3.txt": "word ".repeat(100_000) }),
      }),
    });
    expect(await world.run(limits)).toMatchObject({
      state: "partial",
      errors: [{ code: "MEMBERS_NOT_READ", message: expect.stringContaining(words) }],
    });
    expect([await world.found("word"), (await world.records()).flatMap(({ warnings }) => codes(warnings))]).toEqual([
      found,
      ["MEMBERS_NOT_READ"],
    ]);
  });

  test("a locked, corrupt, oversized or Tika-crashing file fails alone, and its original is kept", async () => {
    const poison = "x ".repeat(617);
    const tika = await watchedTika(({ headers }) => (headers["content-length"] === "1234" ? "drop" : undefined));
    const world = await documentWorld({ env: { HARVESTER_TIKA_URL: tika.url } });
    const files = {
      "cut.docx": sample("letter.docx").subarray(0, 9000),
      "corrupt.pdf": "%PDF-1.4\nnothing",
      "large.txt": "a ".repeat(30_000),
      "locked.pdf": sample("locked.pdf"),
      "poison.txt": poison,
      "signed.pdf": sample("signed.pdf"),
    };
    await world.add(files);
    const receipt = await world.run({ max_size: "50KB" });
    expect([receipt.state, await world.found("turbine")]).toEqual(["partial", ["signed.pdf"]]);
    expect(
      (await world.records()).map(
        ({ file_state, reason, warnings }) => `${file_state} ${(reason ?? warnings[0])?.code}`,
      ),
    ).toEqual([
      "FAILED DOCUMENT_CORRUPT",
      "SAVED CUT_OFF",
      ...["TOO_LARGE", "LOCKED", "CRASHES_TIKA"].map((code) => `FAILED DOCUMENT_${code}`),
      "SAVED undefined",
    ]);
    for (const [name, content] of Object.entries(files))
      expect(await world.store.get(`harvest/${world.id}/${name}`)).toEqual(Buffer.from(content));
    expect((await world.run()).state).toBe("completed");
    await world.run({});
    await world.cli("documents", "retry", world.id, "large.txt");
    expect((await world.byName())["large.txt"].file_state).toBe("SAVED");
  });

  test("words are found in UTF-16, between marks, in blocks, in a sender and in an attached scan", async () => {
    const world = await documentWorld();
    const cover = await PDFDocument.load(await pdfOf(["A cover letter with an attachment."]));
    await cover.attach(sample("scanned.pdf"), "scan.pdf");
    await world.add({
      "a.txt": Buffer.from("\ufeffsixteen bits wide", "utf16le"),
      "b.txt": "12345,67890 l'isolateur final_draft exam\u00adple, and so on: é è à",
      "c.html":
        "<html><body><blockquote>one</blockquote><blockquote>two</blockquote><p>un<b>broken</b></p></body></html>",
      "d.eml": mailOf("Hello.", {}),
      "e.pdf": Buffer.from(await cover.save()),
    });
    await world.run();
    const queries = ["sixteen", "67890 isolateur draft example", "two unbroken", "office@example.com", "insulator"];
    expect(await Promise.all(queries.map(async (query) => String(await world.found(query))))).toEqual([
      "a.txt",
      "b.txt",
      "c.html",
      "d.eml",
      "e.pdf",
    ]);
  });

  test("a damaged original fails alone, and a retry drops members that are no longer read", async () => {
    const world = await documentWorld();
    await world.add({ "a.txt": "word", "b.zip": zipOf({ "c.txt": "word too" }) });
    await world.run();
    await world.run({ skip_types: ["application/zip"] });
    await world.store.put(`harvest/${world.id}/a.txt`, [Buffer.from("other")]);
    for (const name of ["a.txt", "b.zip"]) await world.cli("documents", "retry", world.id, name);
    expect([(await world.records()).map(({ reason }) => reason.code), await world.found("word")]).toEqual([
      ["ORIGINAL_DAMAGED", "SKIPPED"],
      [],
    ]);
  });

  test("long texts are searchable to their last word, beside short ones", async () => {
    const world = await documentWorld();
    const filler = (characters) => "the grid carries current to homes\n".repeat(characters / 34);
    await world.add({
      "long.txt": `${filler(2e6)}shared zenith`,
      "huge.txt": `${filler(25e6)}nadir`,
      ...Object.fromEntries(Array.from({ length: 9 }, (_, i) => [`${i}.txt`, `shared note ${i}`])),
    });
    expect((await world.run()).state).toBe("completed");
    expect([await world.found("zenith"), await world.found('"homes nadir"')]).toEqual([["long.txt"], ["huge.txt"]]);
    expect(
      (await world.search("shared")).hits.map(({ snippets }) => snippets.join().includes("<mark>shared</mark>")),
    ).toEqual(Array(10).fill(true));
    expect((await world.search("grid")).hits).toHaveLength(2);
    const { document, metadata } = (await world.byName())["huge.txt"];
    expect([document.content, metadata.raw.length > 0, String(await world.store.get(document.content_key))]).toEqual([
      undefined,
      true,
      `${filler(25e6)}nadir`,
    ]);
    await world.cli("documents", "delete", world.id, "huge.txt");
    expect(await world.store.get(document.content_key)).toBeUndefined();
  });

  test("another version of Tika is named as unsupported, and missing settings stop a run before it stores anything", async () => {
    const [world, other] = [await documentWorld(), await apiServer(() => reply(200, "Apache Tika 4.0.0"))];
    await world.add({ "a.txt": "word" });
    expect([codes((await world.runWith({ HARVESTER_MONGO_URL: "" })).errors), await world.harvest()]).toEqual([
      ["SETTING_MISSING"],
      {},
    ]);
    expect(codes((await world.runWith({ HARVESTER_TIKA_URL: other.url })).errors)).toEqual(["TIKA_UNSUPPORTED"]);
    await world.run();
    expect(await world.found("word")).toEqual(["a.txt"]);
  });
});
