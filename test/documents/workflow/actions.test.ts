import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { putEntry } from "../../../src/documents/workflow/library.js";
import { check } from "../../support/fuzz.js";
import { ruleOf, through } from "../../support/workflows.js";
import { newWorld } from "../../support/world.js";

const REDACT = { type: "entities", mode: "redact" };
const redacted = async (text, action = REDACT) => (await through(ruleOf(action), text)).text;

describe("entities", () => {
  test.each([
    ["Write to <first.last+tag@mail.example.co.uk>.", "Write to <[EMAIL]>."],
    [
      "'büro@example.de', mailto:a%40example.com, logo@2x.png, @handle",
      "'[EMAIL]', mailto:[EMAIL], logo@2x.png, @handle",
    ],
    ["078-05-1120, 078 05 1120 or 078‑05‑1120", "[SSN], [SSN] or [SSN]"],
    ["０７８-０５-１１２０ and 078-05-\n1120 and 07\u00ad8-05-1120\u200b.", "[SSN] and [SSN] and [SSN]\u200b."],
    ["Order 219099999 is for SSN: 219099999, not 123456780.", "Order [SSN] is for SSN: [SSN], not 123456780."],
    ["000-12-3456 and part 12-345-67-8901", "000-12-3456 and part 12-345-67-8901"],
    ["GB82 WEST 1234 5698 7654 32 and de89370400440532013000 BIC", "[IBAN] and [IBAN] BIC"],
    ["GB82WEST12345698765433", "GB82WEST12345698765433"],
    ["4111 1111 1111 1111 123, 3782-822463-10005, 5555555555554444", "[CARD] 123, [CARD], [CARD]"],
    ["4111111111111112 and 9780306406157", "4111111111111112 and 9780306406157"],
    ["192.0.2.1:80, [2001:db8::1], fe80::1%eth0", "[IP]:80, [[IP]], [IP]%eth0"],
    [
      "version 1.2.3.4, 999.1.1.1, 1.2.3.4.5, 12:30:45, std::bad",
      "version 1.2.3.4, 999.1.1.1, 1.2.3.4.5, 12:30:45, std::bad",
    ],
    [
      "(202) 555-0143, 1-202-555-0143, +44 (0)20 7946 0018, 030/23125000, 01 99 00 12 34.",
      "[PHONE], [PHONE], [PHONE], [PHONE], [PHONE].",
    ],
    ["> paid 4111 1111\n> 1111 1111 for 078-05-\n>> 1120", "> paid [CARD] for [SSN]"],
    [
      "1001,202-555-0140,94105\nx,+12025550142,30\n(202)\n555-0123, +44 20 7946\n0958",
      "1001,[PHONE],94105\nx,[PHONE],30\n[PHONE], [PHONE]",
    ],
    [
      "202-555-0124x12, 202-555-0125/202-555-0126 电话202-555-0127谢谢 服务器10.1.2.3已",
      "[PHONE]x12, [PHONE]/[PHONE] 电话[PHONE]谢谢 服务器[IP]已",
    ],
    ["+44 20 7946 0018\n2026 was dry. +44 20 7946 0018 12345", "[PHONE]\n2026 was dry. [PHONE] 12345"],
    ["Name\nSSN\nOne\n219099999\nTwo\n078051120\nid,219099998,x", "Name\nSSN\nOne\n[SSN]\nTwo\n[SSN]\nid,[SSN],x"],
    ["W2_219-09-9999-2026.txt, also 219099999", "W2_[SSN]-2026.txt, also [SSN]"],
    ["Tel. 612 345 678 or call 555-0143", "Tel. [PHONE] or call [PHONE]"],
    [
      "Call on 01.02.2026 about 1,234,567.89 and 20260613, ZIP 02134-1234",
      "Call on 01.02.2026 about 1,234,567.89 and 20260613, ZIP 02134-1234",
    ],
  ])("%j", async (text, expected) => expect(await redacted(text)).toBe(expected));

  test("are reported, removed or replaced, with users' patterns and word lists", async () => {
    const text = "Ask a@example.com or a@example.com about INV-000123 and Project  CAFÉ, not cafeteria. 東京都";
    const own = {
      entities: ["email"],
      patterns: [{ name: "invoice", pattern: "inv-\\d{6}", ignore_case: true }],
      words: [{ name: "code", words: ["project cafe", "東京"] }],
    };
    const report = await through(ruleOf({ type: "entities", ...own }), text);
    expect([report.text, report.fields.entities]).toEqual([
      text,
      {
        email: { count: 2, values: ["a@example.com"] },
        invoice: { count: 1, values: ["INV-000123"] },
        code: { count: 2, values: ["Project  CAFÉ", "東京"] },
      },
    ]);
    expect(await redacted(text, { type: "entities", ...own, mode: "remove" })).toBe(
      "Ask  or  about  and , not cafeteria. 都",
    );
    expect(await redacted(text, { type: "entities", words: own.words, mode: "replace", replacement: "$&" })).toContain(
      "INV-000123 and $&, not",
    );
  });

  test("that are redacted are gone from metadata, earlier findings, copies, word times and later text", async () => {
    const words = "it is 078 05 1120 thanks".split(" ").map((word, start) => ({ word, start, end: start + 1 }));
    const work = await through(
      ruleOf(
        ...[
          { type: "entities" },
          { type: "boilerplate", find: "thread" },
          { type: "set-field", field: "copy", from: "content" },
        ],
        ...[REDACT, { type: "speech", word_times: true }],
      ),
      "SSN 078051120\nPage two, 078-05-1120.",
      {
        ...{ pageStarts: [0, 14], attrs: { mime_type: "audio/mpeg" } },
        metadata: {
          title: "078051120",
          raw: [
            { name: "078-05-1120", value: "x" },
            { name: "header", value: "=?UTF-8?B?MDc4LTA1LTExMjA=?=" },
          ],
        },
        tools: { transcribe: async () => ({ text: "it is 078 05 1120 thanks", words }) },
      },
    );
    expect(
      JSON.stringify([work.text, work.fields, work.record, work.progress.trace.map(({ note }) => note)]),
    ).not.toMatch(/078|1120|MDc4/);
    expect([work.text.slice(work.pageStarts[1]), work.fields.entities, work.fields.speech.words[2]]).toEqual([
      "Page two, [SSN].\nit is [SSN] thanks",
      { ssn: { count: 3 } },
      { word: "[SSN]", start: 2, end: 5 },
    ]);
  });

  test("leave nothing in what an earlier action has copied, or to a redaction that came first", async () => {
    const secret = {
      type: "entities",
      patterns: [
        { name: "rest", pattern: "(?s)PRIVATE.*" },
        { name: "id", pattern: "ID: \\S+" },
      ],
      mode: "remove",
    };
    const earlier = [
      { type: "entities" },
      { type: "set-field", field: "metadata.title", from: "content" },
      { type: "boilerplate", find: "thread" },
    ];
    const text = `${"x ".repeat(1992)}4111 1111 1111 1111 ID: a@example.com\nPRIVATE\nOn Monday, Depot wrote:\n> turbine`;
    const { fields, record } = await through(ruleOf(...earlier, secret, REDACT), text);
    expect([fields.entities.email, JSON.stringify([fields, record])]).toEqual([
      { count: 1, values: [] },
      expect.not.stringMatching(/4111|example|turbine/),
    ]);
    const only = (kind) => ({ ...REDACT, entities: [kind] });
    expect((await through(ruleOf(only("phone"), only("iban")), "NL91 ABNA 0417 1643 00")).text).toBe("[IBAN]");
    const labelled = await through(ruleOf(REDACT), "filed 219099999", {
      metadata: { raw: [{ name: "custom:SSN", value: "219099999" }] },
    });
    expect([labelled.text, labelled.record.metadata.raw[0].value]).toEqual(["filed [SSN]", "[SSN]"]);
    const listed = { type: "entities", words: [{ name: "secret", words: ["secret", "falcon"] }], mode: "redact" };
    const once = await through(ruleOf(listed, { type: "set-field", field: "a", value: 1 }), "falcon flies");
    expect([once.text, once.fields.entities]).toEqual(["[SECRET] flies", { secret: { count: 1 } }]);
  });

  test("leave the rest of any text as it is, with its pages", async () => {
    const filler = fc
      .array(fc.constantFrom("word", "é", "😀", "\u200b", "\u00ad", "\n", " ", "–"), { maxLength: 6 })
      .map((parts) => parts.join(""));
    const property = fc.asyncProperty(fc.array(filler, { minLength: 1, maxLength: 5 }), async (fillers) => {
      const pagesOf = (value) => fillers.map((text) => `${text} ${value} ${text}.`);
      const startsOf = (pages) => pages.map((_, i) => pages.slice(0, i).join("").length);
      const [given, expected] = [pagesOf("078-0\u200b5-1120"), pagesOf("[SSN]")];
      const { text, pageStarts } = await through(ruleOf(REDACT), given.join(""), { pageStarts: startsOf(given) });
      expect([text, pageStarts]).toEqual([expected.join(""), startsOf(expected)]);
    });
    await check(property, 100);
  });

  test.each(["1", "1 ", "a", "a@", "1-", ":", "> ", "DE89 ", "\n", "On 1 ", "Regards,\n"])(
    "and boilerplate get through 300 kB of %j",
    async (piece) => {
      const actions = [
        { type: "boilerplate", find: "signature" },
        { type: "boilerplate", find: "thread" },
        { ...REDACT },
        { type: "language" },
      ];
      expect((await through(ruleOf(...actions), piece.repeat(300_000 / piece.length))).reason).toBeUndefined();
    },
  );
});

describe("boilerplate", () => {
  test.each([
    ["The valve is fixed.\n", "Best regards,\nField Service\nGrid Office Ltd.\n+44 20 7946 0018", ""],
    ["Danke für die Nachricht.\n", "Mit freundlichen Grüßen\nDepot Nord", "\nPS: Der Schlüssel liegt beim Pförtner."],
    ["Voici le relevé.\n", "--\nService client\nNous répondons à toutes vos questions du lundi au vendredi.", ""],
    ["See you then.\n", "Night Shift\nSent from my iPhone", ""],
    [
      "It ships today.\n",
      "Stores Desk | Grid Office\nstores@example.com\nwww.example.com",
      "\nThis message is confidential and is meant only for the one to whom it is addressed.",
    ],
    ["Is it ready?\n", "Thanks, Dispatch", ""],
    ["Send it to:\nNorth Depot\n1 Harbour Road", "", ""],
    ["We need these.\n- Fuses\n- Relays", "", ""],
    ["They are packed.\nSent from the depot at noon, with the invoice.", "", ""],
    ["They are packed.\n", "Sent from my Android phone, please excuse typos.", ""],
    ["It works now.\nThanks!", "", ""],
    ["See below.\nOn Monday, Depot wrote:\n> first line", "", ""],
    ["Hello,\nBest wishes are not enough to fix the pump.", "", ""],
  ])("takes the signature from %j + %j", async (body, signature, after) => {
    const { text, fields } = await through(
      ruleOf({ type: "boilerplate", find: "signature", mode: "remove" }),
      body + signature + after,
    );
    expect([text, fields.signatures]).toEqual([body + after, signature ? [signature] : []]);
  });

  test.each([
    [
      "Third.\nOn 2 June 2026, Depot <d@example.com>\nwrote:\n> Second.\n> Am 01.06.2026 schrieb Office:\n>> First.\n>>> Zeroth.\nMore of the third.",
    ],
    [
      "Third.\nMore of the third.\n-----Original Message-----\nFrom: Depot\nSent: 2 June\nSubject: Re\nSecond.\n________\nVon: Office\nGesendet: 1. Juni\nAn: Depot\nFirst.\nLe 31 mai 2026, Depot a écrit :\n> Zeroth.",
    ],
  ])("splits the thread %j", async (text) => {
    const split = await through(ruleOf({ type: "boilerplate", find: "thread", mode: "remove" }), text);
    const sentences = (part) => part.match(/Third|More|Second|First|Zeroth/g).join();
    expect([...Object.values(split.fields.thread), split.text].map(sentences)).toEqual([
      "Third,More",
      "Second",
      "First,Zeroth",
      "Third,More",
    ]);
  });

  test("applies stored expressions by id and by tag", async () => {
    const { store } = await newWorld();
    await putEntry(store, "expression", "ticket", { pattern: "T-\\d+", replacement: "T-0" });
    await putEntry(store, "expression", "notice", { pattern: "(?s)this is private.*", ignore_case: true });
    await putEntry(store, "tag", "legal", { expressions: ["notice"] });
    const run = (mode) =>
      through(
        ruleOf({ type: "boilerplate", expressions: ["ticket"], tags: ["legal"], mode }),
        "See T-17. This is private,\nT-18.",
        { store },
      );
    expect([(await run("replace")).text, (await run("remove")).text, (await run()).fields.expressions.ticket]).toEqual([
      "See T-0. [NOTICE]",
      "See . ",
      { count: 1, values: ["T-17"] },
    ]);
  });
});

test("language is judged over the whole text, however long, with shares", async () => {
  const [en, de, he, fr] = [
    "The engineers replaced the transformer before the storm arrived. ",
    "Die Techniker haben den Transformator vor dem Sturm ausgetauscht. ",
    "המהנדסים החליפו את השנאי לפני שהסערה הגיעה אל העיר הגדולה שלנו. ",
    "Les techniciens ont remplacé le transformateur avant la tempête. ",
  ];
  for (const scale of [1, 2000]) {
    const { fields } = await through(
      ruleOf({ type: "language" }),
      en.repeat(4 * scale) + fr.repeat(scale) + de.repeat(6 * scale) + he.repeat(9 * scale),
    );
    expect([fields.language, fields.languages]).toEqual([
      "he",
      Object.entries({ he: 0.45, de: 0.3, en: 0.2 }).map(([code, share]) => ({
        code,
        share: expect.closeTo(share, 1),
      })),
    ]);
  }
  expect((await through(ruleOf({ type: "language" }), "12345")).fields).toEqual({ languages: [] });
});
