import { describe, expect, test } from "vitest";
import { ruleOf, through } from "../../support/workflows.js";

const REDACT = { type: "entities", mode: "redact" };
const redacted = async (text, action = REDACT) => (await through(ruleOf(action), text)).text;
const listOf = (...words) => ({ ...REDACT, words: [{ name: "secret", words }] });

describe("the detectors find", () => {
  test.each([
    // Addresses
    ["Write to jane.doe@\nexample.com or {ann, bob}@example.com.", "Write to [EMAIL] or [EMAIL]."],
    ["jane.doe\n@example.com, jane@example.\ncom, jane@exam-\nple.com", "[EMAIL], [EMAIL], [EMAIL]"],
    ["jane.doe @ example.com, jane [at] example.com, [ann|bob]@example.com", "[EMAIL], [EMAIL], [EMAIL]"],
    ["Ask jane@example.com.\nthen wait", "Ask [EMAIL].\nthen wait"],
    ["<bounce+jane.doe=example.org@list.example>, SRS0=a1=TT=example.org=jane@fwd.example", "<[EMAIL]>, [EMAIL]"],
    [`jane.doe-${"7".repeat(70)}=example.org-news@list.example`, "[EMAIL]"],
    [
      "?email=jane.doe@example.com smtp.mailfrom=b-jane=example.org@list.example",
      "?email=[EMAIL] smtp.mailfrom=[EMAIL]",
    ],
    // Phone numbers
    ["Julie Example\n503) 555-0104", "Julie Example\n[PHONE]"],
    ["713_555_0142, 713 555\n0143, 713 - 555 - 0144, 713·555·0145", "[PHONE], [PHONE], [PHONE], [PHONE]"],
    ["Tel. 612 345\n678 or 030 2312\n5000", "Tel. [PHONE] or [PHONE]"],
    ["HomePhone: 7135550142. (713) 555-0143 is also 7135550143", "HomePhone: [PHONE]. [PHONE] is also [PHONE]"],
    ["Telefoon 5550141, télécopie 5550142, Mobilnr. 5550143", "Telefoon [PHONE], télécopie [PHONE], Mobilnr. [PHONE]"],
    // What the index folds or takes for a space
    ["٢١٩-٠٩-٩٩٩٩, २१९-०९-९९९८, 𝟐𝟏𝟗-𝟎𝟗-𝟗𝟗𝟗𝟕 and ②①⑨-⓪⑨-⑨⑨⑨⑥", "[SSN], [SSN], [SSN] and [SSN]"],
    ["21\u03019-09-9999 or 219-0\ufe0f9-9998 or 219\u200b09\u200b9997", "[SSN] or [SSN] or [SSN]"],
    ["219_09_9999 or 219/09/9998 or 219 . 09 . 9997 or 219\n-09-9996", "[SSN] or [SSN] or [SSN] or [SSN]"],
    ["SSN 219,09,9999 and later 219:09:9999", "SSN [SSN] and later [SSN]"],
    ["219-09-9999¹ and 713-555-0142² and tax%20219-09-9998", "[SSN]¹ and [PHONE]² and tax%20[SSN]"],
    ["4111_1111_1111_1111 or DE89/3704/0044/0532/0130/00", "[CARD] or [IBAN]"],
    ["ofﬁce@example.com, jo\u0308rg@example.de, 4111 1111\n\n\n\n1111 1111", "[EMAIL], [EMAIL], [CARD]"],
    // Columns
    [
      "Sheet\nName;Budget 2025/2026;Phone\nJane;40000;7135550142",
      "Sheet\nName;Budget 2025/2026;Phone\nJane;40000;[PHONE]",
    ],
    ["Sheet\nSSN;219099999\nPhone;7135550142", "Sheet\nSSN;[SSN]\nPhone;[PHONE]"],
    [
      "name,phone,ssn\nJane Doe,7135550142,219099999\nJohn Roe,7135550143,078051120",
      "name,phone,ssn\nJane Doe,[PHONE],[SSN]\nJohn Roe,[PHONE],[SSN]",
    ],
    [
      'Order;Name;Handynummer\n4711000123;"Doe; Jane";"01715550142"\n4711000124;mobile;\n4711000125;Roe;5550143',
      'Order;Name;Handynummer\n4711000123;"Doe; Jane";"[PHONE]"\n4711000124;mobile;\n4711000125;Roe;[PHONE]',
    ],
    [
      "20260613;Home Phone Of The Customer\n7135550143;7135550142",
      "20260613;Home Phone Of The Customer\n7135550143;[PHONE]",
    ],
    ["SSN checked,number\nyes,219099999", "SSN checked,number\nyes,[SSN]"],
    ["id,employee_ssn,HomePhone\n1234567,78051120,7135550142", "id,employee_ssn,HomePhone\n1234567,[SSN],[PHONE]"],
    [
      "Name Phone SSN\nJane Doe 7135550142 219099999\nJohn Roe 7135550143 078051120",
      "Name Phone SSN\nJane Doe [PHONE] [SSN]\nJohn Roe [PHONE] [SSN]",
    ],
    [
      "Phone\nName\nRole\nTown\nDesk\n7135550142\nJane\nFitter\nHouston\n12\n7135550143",
      "Phone\nName\nRole\nTown\nDesk\n[PHONE]\nJane\nFitter\nHouston\n12\n[PHONE]",
    ],
  ])("%j", async (text, expected) => expect(await redacted(text)).toBe(expected));

  test("a listed word in each spelling that search takes for it", async () => {
    const text = "SØREN, soren, Straße, ﬁeld, fi\u00adeld, fi-\neld, field², Project\u200bFalcon";
    expect(await redacted(text, listOf("Søren", "strasse", "field", "project falcon"))).toBe(
      "[SECRET], [SECRET], [SECRET], [SECRET], [SECRET], [SECRET], [SECRET]², [SECRET]",
    );
  });

  test("a pattern through ligatures and combining marks", async () => {
    const action = { ...REDACT, patterns: [{ name: "id", pattern: "(file|Müller)-\\d+" }] };
    expect(await redacted("a ﬁle-١٢ of Mu\u0308ller-7.", action)).toBe("a [ID] of [ID].");
  });

  test("a number that a later removal joins", async () => {
    const footer = { type: "entities", patterns: [{ name: "footer", pattern: "Page \\d of \\d\\n" }], mode: "remove" };
    const { text } = await through(ruleOf(listOf("secret"), REDACT, footer), "A secret: 219-09-\nPage 1 of 2\n9999");
    expect(text).toBe("A [SECRET]: [SSN]");
  });

  test("what is in the metadata of a file with no text, when the redaction comes before the extraction", async () => {
    const { record } = await through(ruleOf(REDACT, { type: "extract" }), "", { metadata: { title: "219-09-9999" } });
    expect(record.metadata.title).toBe("[SSN]");
  });
});

describe("the detectors leave", () => {
  test.each([
    "In total 48 boxes were moved to the annex on Friday.",
    "IN TOTAL 48 BOXES WERE MOVED TO THE ANNEX ON FRIDAY.",
    "Then run: telnet 127.0.0.1 52698",
    "Tell them that 4711000123 is in the cellar, 4711000124 too",
    "Sent from my iPhone\n4711000123",
    "Buy @ example.com, or follow\n@example.com",
    "100 * 25 = 2500 and 120,45,6789 and 12/120/45/6789",
    "01 120 45\n02 130 50",
    "If you have questions, phone us any day, and quote the number of your order\n4711000123",
    "phone,day,amount\n,2026-06-13,1234567890",
    "We spoke on the phone about it.\nThe order that you placed has the number\n4711000123",
  ])("%j", async (text) => expect(await redacted(text)).toBe(text));

  test("every run of words whose checksum is an IBAN's by chance", async () => {
    const sentences = ["in total", "by", "do", "it", "is"].flatMap((start) =>
      Array.from({ length: 90 }, (_, i) => `${start} ${i + 10} boxes were moved to the annex on Friday.`),
    );
    const text = sentences.join("\n");
    expect(await redacted(text)).toBe(text);
  });
});

test.each([
  "phone,",
  "phone\n",
  "a,phone\n1,5550142\n",
  "{a,",
  "a@ ",
  "(at)",
  "\u0301",
  "ﬁ",
  "٢",
  "1_",
  "a-\n",
  " ",
  "%20",
])("the detectors get through 200 kB of %j", async (piece) => {
  const { reason } = await through(ruleOf(REDACT, listOf("falcon")), piece.repeat(200_000 / piece.length));
  expect(reason).toBeUndefined();
});
