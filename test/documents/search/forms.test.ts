import { expect, test } from "vitest";
import { DOCUMENT_SERVERS, documentWorld, pdfOf } from "../../support/documents.js";
import { withServers } from "../../support/world.js";

const TEXTS = {
  "en.txt": "Both invoices were paid last week, and Mr Müller has sent an e-mail about the spare part AB-1234-X.",
  "en-plain.txt": "Ms Koehler is ordering the seal ZK77810 and the filter 4711-0815, which costs 3.50 in her email.",
  "codes.txt": "O'Brien has tested the pump ZX9000B to ISO9001, and will charge us 1,250.00 or 2400 for the work.",
  "tr.txt": "Geçen ayın faturaları bugün muhasebe bölümüne gönderildi ve ödemeler yarın yapılacak.",
  "de.txt": "Die Verträge liegen bei Herrn Schroeder. Der Stromzähler im Rathaus wird morgen früh getauscht.",
  "de-other.txt": "Wir bezahlen die Mietverträge und lesen danach den Zählerstand ab, wie es der Berater sagte.",
  "nl.txt": "De huurovereenkomst is gisteren door beide partijen getekend en de facturen zijn al betaald.",
  "fr.txt": "Les chevaux de la société sont arrivés hier soir, et les journaux en parlent depuis ce matin.",
  "es.txt": "Las facturas de los trabajadores llegaron ayer por la tarde a la oficina central de la empresa.",
  "el.txt": "Το τιμολόγιο στάλθηκε χθες στον πελάτη και θα πληρωθεί την επόμενη εβδομάδα.",
  "ru.txt": "Мы отправили договоры поставщику вчера вечером и теперь ждём подписи директора.",
  "ar.txt": "أرسلنا الفاتورة إلى العميل أمس وسوف يتم توقيع العقود في الأسبوع القادم",
  "ko.txt": "어제 근로계약서를 고객에게 보냈습니다. 청구서는 다음 주에 책을 넣어 보냅니다.",
  "ja.txt": "昨日、データベースシステムの契約書を更新しました。サーバは来週届きます。",
  "th.txt": "เราได้ส่งสัญญาให้ลูกค้าเมื่อวานนี้และจะชำระเงินในสัปดาห์หน้า",
  "mixed.txt":
    "The agent in Bangkok has answered our letter at last, and the rest of this note is written in English. " +
    "His reply holds the words กรุณาตรวจสอบเอกสาร, which we have not yet translated for the board of the company.",
};

/** Each query, the documents that it finds, and what is marked in the first one's snippet. */
const CASES = [
  ["invoice", ["en.txt"], "invoices"],
  ["orders", ["en-plain.txt"], "ordering"],
  ['"invoice"', []],
  ["Vertrag", ["de.txt", "de-other.txt"], "Verträge"],
  ["Zähler", ["de-other.txt", "de.txt"]],
  ["Zaehler -Mietvertrag", ["de.txt"], "Stromzähler"],
  ["Haus", ["de.txt"], "Rathaus"],
  ["Rate", []],
  ["overeenkomst", ["nl.txt"], "huurovereenkomst"],
  ["Mueller", ["en.txt"], "Müller"],
  ["Muller", ["en.txt"], "Müller"],
  ["Köhler", ["en-plain.txt"], "Koehler"],
  ["Schröder", ["de.txt"], "Schroeder"],
  ["AB1234X", ["en.txt"]],
  ["ab1234-x", ["en.txt"]],
  ["ZK-77810", ["en-plain.txt"], "ZK77810"],
  ["zk.778.10", ["en-plain.txt"], "ZK77810"],
  ["47110815", ["en-plain.txt"], "4711-0815"],
  ["350", []],
  ["ISO 9001", ["codes.txt"]],
  ["ZX 9000 B", ["codes.txt"]],
  ["ZX9000", ["codes.txt"]],
  ["AB12*", ["en.txt"]],
  ["OBrien 1250.00 2,400", ["codes.txt"]],
  ["1250", ["codes.txt"]],
  ["Miete", ["de-other.txt"], "Mietverträge"],
  ["Strom-Zähler", ["de.txt"], "Stromzähler"],
  ["fatura", ["tr.txt"], "faturaları"],
  ["책", ["ko.txt"], "책을"],
  ["reimburs*", ["hyphen.pdf"]],
  ["email", ["en-plain.txt", "en.txt"], "email"],
  ["e-mail", ["en.txt", "en-plain.txt"]],
  ["cheval journal", ["fr.txt"], "chevaux"],
  ["trabajador", ["es.txt"], "trabajadores"],
  ["τιμολόγια", ["el.txt"], "τιμολόγιο"],
  ["договор", ["ru.txt"], "договоры"],
  ["فاتورة", ["ar.txt"], "الفاتورة"],
  ["계약서", ["ko.txt"], "계약서"],
  ["청구서를", ["ko.txt"], "청구서"],
  ["データベース", ["ja.txt"], "データベース"],
  ["ﾃﾞｰﾀﾍﾞｰｽ", ["ja.txt"], "データベース"],
  ["契約書 更新する サーバー", ["ja.txt"]],
  ["สัญญา", ["th.txt"], "สัญญา"],
  ["เอกสาร", ["mixed.txt"], "เอกสาร"],
  ["translat*", ["mixed.txt"], "translated"],
  ["reimbursement", ["hyphen.pdf"], "reim- bursement"],
  ["reimbursements", ["hyphen.pdf"]],
  ['"travel reimbursement form"', ["hyphen.pdf"]],
  ["well-known", ["hyphen.pdf"]],
  ["allowance", ["hyphen.pdf"]],
];

withServers(DOCUMENT_SERVERS, "word forms", () => {
  test("a word finds its other forms and spellings, in each document's language", async () => {
    const world = await documentWorld();
    const pages = [
      "Send the travel reim-\nbursement form to the well-\nknown desk, with the daily allow-",
      "ance too.",
    ];
    await world.add({ ...TEXTS, "hyphen.pdf": await pdfOf(pages) });
    await world.run();
    const wrong = [];
    for (const [query, names, mark] of CASES) {
      const { hits, match } = await world.search(query);
      const found = hits.map(({ file_name }) => file_name);
      const marks = hits[0]?.snippets.join().replaceAll("</mark><mark>", "");
      const isRight = mark ? found.join() === names.join() : found.toSorted().join() === names.toSorted().join();
      const isMarked =
        hits.every(({ snippets }) => snippets.length > 0) && (!mark || marks?.includes(`<mark>${mark}</`));
      if (!isRight || !isMarked || match !== "all") wrong.push({ query, found, marks, match });
    }
    expect(wrong).toEqual([]);
    expect((await world.search("too")).hits).toMatchObject([{ snippet_pages: [2] }]);
    expect((await world.search("")).languages).toMatchObject({ de: 2, el: 1, ko: 1, ja: 1, th: 1, ar: 1 });
  });

  test("the form that was typed comes first, however often another stands in a document", async () => {
    const world = await documentWorld();
    const filler = "The depot keeps its records in good order and sends them out every month. ".repeat(30);
    await world.add({
      "invoices.txt": "These invoices follow the invoices that replaced all of the earlier invoices.",
      "long.txt": `${filler} One invoice is open.`,
    });
    await world.run();
    const order = async (query) => (await world.search(query)).hits.map(({ file_name }) => file_name);
    expect(await order("invoice")).toEqual(["long.txt", "invoices.txt"]);
    expect(await order("invoices")).toEqual(["invoices.txt", "long.txt"]);
    expect(await order("the -invoicing")).toEqual([]);
  });
});
