import { describe, expect, test } from "vitest";
import { csv } from "../support/read.js";
import { newWorld } from "../support/world.js";

const namesOf = ({ inferred }) => (inferred.columns ?? []).map(({ name }) => name);

describe("a table with no rows", () => {
  test.each([
    "Open orders, May 2026\n\nOrder;Buyer;Net\n",
    "Open orders, May 2026\r\n\r\nOrder,Buyer,Net",
    "Open orders, May 2026\nOrder;Buyer;Net\n",
    "Open orders\nOrder\tBuyer\tNet\n",
    "Orders\n\nOrder,Buyer,Net\n",
    "Open orders;;\n;;\nOrder;Buyer;Net\n",
    "Mill Ltd\nOpen orders, May 2026\nExported:;2026-05-31\n\nOrder;Buyer;Net\n",
    "Open orders, May 2026\n\nOrder;Buyer;Net\nNo records found\n",
    "Open orders, May 2026\n\nOrder;Buyer;Net\nTotal;;0\n\nGenerated on 2026-05-31\n",
    "Order;Buyer;Net\nNo data available.\n",
  ])("%j gives no records, and teaches its header's names", async (content) => {
    const result = await csv(content);
    expect({ records: result.records, rejects: result.rejects, names: namesOf(result) }).toEqual({
      records: [],
      rejects: [],
      names: ["Order", "Buyer", "Net"],
    });
  });

  test("is found by the names of earlier files, under any title", async () => {
    const { inferred } = await csv("Order;Net\n1;2\n");
    expect(await csv("Orders\nOrder;Net\n", { inferred })).toMatchObject({ records: [], inferred });
  });

  test.each([
    "Open orders, May 2026\n",
    "Open orders\n",
    "No data available for this period.\n",
    "Open orders May 2026,,\n",
    "Report;May 2026;\n",
    "Orders;;\r\n;;\r\n",
  ])("%j alone teaches nothing", async (content) => {
    const { records, inferred } = await csv(content);
    expect({ records, inferred }).toEqual({ records: [], inferred: {} });
  });

  test.each([
    ["Full name\nSmith, Ann\n", { "Full name": "Smith, Ann" }],
    ["First name,Last name\n\nAnn,Smith\n", { "First name": "Ann", "Last name": "Smith" }],
    ["Open orders\n\nBuyer;City\nMill;Kiel\n", { Buyer: "Mill", City: "Kiel" }],
    ["name,remark\nAl,fine\nNo data,none\n", { name: "No data", remark: "none" }],
  ])("is not taken for %j, which has a row", async (content, last) => {
    expect((await csv(content)).records.at(-1)).toEqual(last);
  });
});

describe("a report with no table", () => {
  const DETAILS = "Sales report\nPeriod: May 2026\nGenerated 2026-06-01\n";
  const orders = async () => (await csv("order,qty\n1,2\n")).inferred;

  test.each([
    '"Open orders, May 2026"\n\nNo data available\n',
    "Open orders\nNo data available\n",
    "Open orders, May 2026\nNo records found",
    "Open orders, May 2026\n\nTotal,0\n",
    "Open orders;;\r\nPeriod:;May 2026;\r\n;;\r\nNo data available;;\r\n",
  ])("%j gives no records and teaches nothing", async (content) => {
    for (const inferred of [{}, await orders()]) {
      const result = await csv(content, { inferred });
      expect([result.records, result.rejects, result.inferred]).toEqual([[], [], inferred]);
    }
  });

  test("is known by its details, in a pipeline with other columns", async () => {
    const inferred = await orders();
    const result = await csv(DETAILS, { inferred });
    expect([result.records, result.inferred]).toEqual([[], inferred]);
  });

  test.each([{}, { fields: ["order"] }, { source: { type: "very-large-file", columns: { qty: { type: "number" } } } }])(
    "completes a run under %j",
    async (changes) => {
      const world = await newWorld();
      await world.upload("1.csv", "Open orders\n\nNo data available\n");
      await world.upload("2.csv", "Open orders May 2026,,\n");
      await world.upload("3.csv", "order,qty\n1,2\n");
      const receipt = await world.run(changes);
      expect(receipt).toMatchObject({ state: "completed", counts: { read: 1, written: 1 } });
      expect(receipt.notices.filter(({ source }) => source === "3.csv")).toEqual([]);
    },
  );

  test("does not make a known column of numbers text", async () => {
    const { inferred } = await csv("qty\n1\n");
    expect(await csv("qty\nNo data available\n", { inferred })).toMatchObject({ records: [], inferred });
  });

  test.each([DETAILS, "Mill Ltd\nOpen orders\n\nNo data available\n"])(
    "%j fails, as it may be one column, until that is declared",
    async (content) => {
      await expect(csv(content)).rejects.toMatchObject({ message: expect.stringContaining("empty report") });
      expect((await csv(content, { csv: { delimiter: "" } })).records).toHaveLength(2);
    },
  );

  test.each([
    "Billing month\nMay 2026\nJune 2026\n",
    "Meter status\nRunning\nNo data\n",
    "Customer remark\nNote: call back\nUrgent: no heating\n",
    "Last event\nCreated 2026-06-01\nCreated 2026-06-02\n",
  ])("is not taken for the column %j", async (content) => {
    expect((await csv(content)).records).toHaveLength(2);
  });
});

const PROSE = {
  "a note":
    "This folder holds the monthly exports.\nEach file has one row for each booking.\nAsk the office for access.\n",
  "a note with commas":
    "These files come from the till, once a month.\nDo not edit them, or the totals will be wrong.\nThanks, and good luck.\n",
  "a note without full stops": "Put the monthly exports in this folder\nAsk the office if one is missing\n",
  "one sentence": "Put the monthly exports in this folder.\n",
  "a title and paragraphs": "Monthly exports\n\nEach file holds one month.\n\nAmounts are in euros, with tax.\n",
  "an underlined title": "Exports\n=======\nEach file holds one month.\nAmounts are given in euros.\n",
  "wrapped lines":
    "Exports\nThe till writes one file for each month, and puts it into\nthis folder. Nobody should edit such a file by hand.\n",
  Markdown:
    "# Exports\n\nEach file holds one month.\n\n## Columns\n\n- Date: the day of the booking\n- Amount: in euros\n",
  "Markdown with a table":
    "# Exports\n\nEach file holds one month.\n\n| Column | Meaning |\n|---|---|\n| Date | The day |\n| Amount | In euros |\n",
  "a licence":
    'Data Licence\n\nCopyright (c) 2026 Mill Ltd\n\nYou may copy, change and pass on these files (the "Data"), for\nany purpose, as long as this notice stays with them.\n\nTHE DATA COMES WITH NO PROMISE, STATED OR IMPLIED, OF ANY KIND.\n',
  "an e-mail":
    "Hi all,\n\nhere are the files for March, as agreed.\nApril follows next week.\n\nRegards,\nThe office\n",
  "an e-mail with its header":
    "From: office@example.com\nSubject: Exports\n\nHere are the files for March, as we agreed on Monday.\nThose for April will follow next week.\n",
  German: "Hier liegen die monatlichen Exporte.\nBitte nicht von Hand ändern, sonst stimmen die Summen nicht.\n",
  Japanese: "このフォルダには毎月のデータがあります。\n手で編集しないでください。\n",
};

describe("prose is no table", () => {
  test.each(Object.entries(PROSE))("%s", async (_, content) => {
    for (const options of [{}, { csv: { delimiter: ";" } }, { csv: { header: ["a", "b"] } }])
      await expect(csv(content, options)).rejects.toMatchObject({
        code: "FORMAT_MISMATCH",
        message: expect.stringContaining("prose"),
      });
  });

  test.each([
    "Monthly exports\nOne file a month\nAsk the office\n",
    "Each file looks like this.\n\nDate,Amount\n2026-03-13,5\n2026-03-14,6\n",
  ])("%j is prose by its file's name", async (content) => {
    await expect(csv(content, { name: "exports/README.txt" })).rejects.toMatchObject({ code: "FORMAT_MISMATCH" });
  });

  test("a README among uploads fails by name, and teaches the pipeline nothing", async () => {
    const world = await newWorld();
    await world.upload("README.txt", PROSE["a note"]);
    await world.upload("march.csv", "id,name\n1,Mill\n");
    expect(await world.run()).toMatchObject({
      state: "partial",
      counts: { written: 1 },
      errors: [{ code: "FORMAT_MISMATCH", source: "README.txt" }],
      notices: [],
    });
  });

  const [GOOD, BAD] = ["The parcel came on time, and all was well.", "It broke after two days of use."];

  test.each([
    ["names", "name\nAnn Smith\nBo van der Berg\n"],
    ["addresses", "Address\n12 Mill Road, North Quay, Kiel\n4 Old Harbour Lane, Graz\n"],
    ["comments", `Comment\n${GOOD}\n${BAD}\n`],
    ["comments with empty ones", `comment\n\n${GOOD}\n\n${BAD}\n`],
    ["quoted comments", `Customer comment\n\n"${GOOD}"\n"${BAD}"\n`],
    ["answers", `What did you think of our service this year?\n${BAD}\n${GOOD}\n`],
    ["numbers under a long name", "Total energy that was used on the day.\n5\n6\n"],
    ["long cells", `title,review\nHat,"${GOOD}"\nCap,${BAD}\n`],
    ["long cells after spaces", `title, review\nHat, ${BAD}\nCap, ${BAD}\n`],
    ["long cells with no header", `1;${GOOD}\n2;${BAD}\n`],
    ["cells of many lines", `title,review\nHat,"${GOOD}\n\n${BAD}\n${BAD}"\nCap,"${BAD}\n${GOOD}"\n`],
    ["rows under a long introduction", `${`${BAD}\n`.repeat(6)}\nid,kwh\n1,5\n2,6\n`],
    ["names under a comment", `# ${GOOD}\n# ${BAD}\nname\nAl\nBo\n`],
    ["names under a title", "These are all our customers in the north.\n\nname\nAl\nBo\n"],
    ["comments under a comment", `# ${GOOD}\nComment\n${GOOD}\n${BAD}\n`],
    ["cells between spaces", `day price review\n13/03/2026 5 ${GOOD}\n14/03/2026 6 ${BAD}\n`],
    ["licences", "licence\tholder\nA-1\tMill\nA-2\tQuay\n", { name: "licence.txt" }],
    ["sentences that the config declares", `${GOOD}\n${BAD}\n`, { csv: { delimiter: "", header: false } }],
    ["sentences under a pinned name", `Remarks\n\n${BAD}\n\n${BAD}\n`, { columns: { Remarks: { type: "string" } } }],
  ])("but a table of %s is read", async (_, content, options) => {
    expect((await csv(content, options)).records).toHaveLength(2);
  });
});
