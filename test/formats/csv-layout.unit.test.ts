import { describe, expect, test } from "vitest";
import { csv } from "../support/read.js";

const ROWS = [
  ["meter", "site", "kwh"],
  ["007", "Süd", "1.10"],
  ["12", "Mill", "25"],
  ["13", "Quay", "-3.5"],
];
const CLEAN = [
  '{"meter":"007","site":"Süd","kwh":1.10}',
  '{"meter":"12","site":"Mill","kwh":25}',
  '{"meter":"13","site":"Quay","kwh":-3.5}',
];
const [HEAD, A, B, C] = ROWS.map((row) => row.join(","));
const TABLE = `${HEAD}\n${A}\n${B}\n${C}\n`;
const rejectedLines = ({ rejects }) => rejects.map(({ position }) => position.line);

describe("gives the records of the clean file", () => {
  test.each(
    Object.entries({
      semicolons: [TABLE.replaceAll(",", ";")],
      "semicolons and decimal commas": [TABLE.replaceAll(",", ";").replaceAll(".", ",")],
      tabs: [TABLE.replaceAll(",", "\t")],
      pipes: [TABLE.replaceAll(",", "|")],
      "Excel's sep line": [`sep=^\n${TABLE.replaceAll(",", "^")}`, "sep=^"],
      CRLF: [TABLE.replaceAll("\n", "\r\n")],
      CR: [TABLE.replaceAll("\n", "\r")],
      "CR CR LF": [TABLE.replaceAll("\n", "\r\r\n")],
      "mixed line ends": [`${HEAD}\r\n${A}\n${B}\r${C}`],
      "a BOM": [`\ufeff${TABLE}`],
      "every cell quoted": [TABLE.replace(/[^,\n]+/g, '"$&"')],
      "apostrophes for quotes": [TABLE.replace(/[^,\n]+/g, "'$&'")],
      "a space after each comma": [TABLE.replaceAll(",", ", ")],
      "spaces around quotes": [TABLE.replace("Mill", ' "Mill" ')],
      "aligned columns": [ROWS.map((row) => row.map((cell) => cell.padEnd(8)).join("|")).join("\n")],
      "spaces around names and numbers": [TABLE.replace(HEAD, " meter , site,kwh ").replace("25", " 25 ")],
      "a title": [`Meter readings\n${TABLE}`, "Meter readings"],
      "a title with a comma, above semicolons": [`Readings, June\n${TABLE.replaceAll(",", ";")}`, "Readings, June"],
      "a title with an open quote": [`"Readings of June\n${TABLE}`, "Readings of June"],
      "a title padded by Excel": [`Meter readings,,\n,,\n${TABLE}`, "Meter readings"],
      "export details": [`Exported:,2026-06-13\nRows:,3\nUnit:,kWh\n\n${TABLE}`, "Unit:,kWh"],
      "comment lines": [`# made by the logger, v2, "beta\n# units: kWh\n${TABLE}`, "units: kWh"],
      "a comment between rows": [`${HEAD}\n${A}\n# swapped here\n${B}\n${C}\n`, "swapped here"],
      "group names above the header": [`Where,,Energy\n${TABLE}`, "Where,,Energy"],
      "a row of units": [`${HEAD}\n,,(kWh)\n${A}\n${B}\n${C}\n`, "(kWh)"],
      "a row of dashes for no unit": [`${HEAD}\n,,-\n${A}\n${B}\n${C}\n`, ",,-"],
      "a code fence": [`\`\`\`csv\n${TABLE}\`\`\`\n`, "```"],
      "a rule of dashes": [`${HEAD}\n-----,----,---\n${A}\n${B}\n${C}\n\n(3 rows affected)\n`, "3 rows affected"],
      "blank rows and rows of empty cells": [`\n${HEAD}\n\n${A}\n,,\n  \n${B}\n${C}\n,,\n\n\x1a`],
      "a trailing separator": [TABLE.replaceAll("\n", ",\n")],
      "separators at both edges": [TABLE.replace(/^.+$/gm, "|$&|").replaceAll(",", "|")],
      "surplus empty cells in one row": [TABLE.replace(B, `${B},,,`)],
      "a total": [`${TABLE}Total,,22.6\n`, "Total,,22.6"],
      "a closing note": [`${TABLE}\nGenerated on 2026-06-13, page 1 of 1`, "Generated on"],
      "a sentence at the end": [`${TABLE}All figures are provisional\n`, "provisional"],
      "a repeated header": [`${HEAD}\n${A}\n${HEAD}\n${B}\n\ufeff${HEAD.toUpperCase()}\n${C}\n`, "METER"],
      "a repeated title and header": [`Readings\n${HEAD}\n${A}\n\nReadings\n${HEAD}\n${B}\n${C}\n`, "(2 times)"],
    }),
  )("%s", async (_, [content, quoted = ""]) => {
    const { lines, rejects, said } = await csv(content);
    expect({ lines, rejects }).toEqual({ lines: CLEAN, rejects: [] });
    expect(said).toContain(quoted);
  });

  test("and a clean file gives no notice", async () => {
    expect((await csv(TABLE.replace("007", "7"))).notices).toEqual([]);
  });
});

describe("keeps data that looks like something else", () => {
  test.each([
    ["company,revenue\nShale,5\nNorth,9\nTotal,7\n", { company: "Total", revenue: 7 }],
    ["id,note\n1,a\n2,End of story\n", { id: 2, note: "End of story" }],
    ["name,age\nAl,3\nBo,4\nMary Ann,\n", { name: "Mary Ann", age: null }],
    ["#,name\n1,a\n#2,b\n", { "#": "#2", name: "b" }],
    ["#id,name\n1,a\n", { "#id": 1, name: "a" }],
    ["name,a,b\nx,1,2\n\ny,unknown,n/a\nz,3,4\n", { name: "z", a: "3", b: 4 }],
    ["name,,city\nAl,x,Kiel\n", { name: "Al", column_2: "x", city: "Kiel" }],
    [",value\n0,5\n1,6\n", { column_1: 1, value: 6 }],
    ["id,text\n1,  two  spaces \n", { id: 1, text: "  two  spaces " }],
    ["id,tags\n1,a;b;c\n2,d;e;f\n", { id: 2, tags: "d;e;f" }],
    ["name;address\nAl;Quay 5, 24103, Kiel\nBo;Mill 2, 8010, Graz\n", { name: "Bo", address: "Mill 2, 8010, Graz" }],
    ["[id],[name]\n1,a\n", { "[id]": 1, "[name]": "a" }],
    ["<id>\t<name>\n1\ta\n", { "<id>": 1, "<name>": "a" }],
    ['id,path\n1,"C:\\dir\\"\n2,"D:\\"\n', { id: 2, path: "D:\\" }],
    ["id,code\n1,'007'\n", { id: 1, code: "'007'" }],
    ["id,v\n1,a\0b\n", { id: 1, v: "a\0b" }],
  ])("%j", async (content, last) => {
    const { records, rejects, codes } = await csv(content);
    expect([records.at(-1), rejects, codes.includes("CSV_LINES_PASSED_OVER")]).toEqual([last, [], false]);
  });

  const numbered = (count, row) => Array.from({ length: count }, (_, i) => `${row(i)}\n`).join("");

  test.each([
    ["order numbers with #", numbered(50, (i) => `#${1001 + i},Mill,5`), 50],
    ["numbers with # under a header", "#,name,city\n#1,Al,Kiel\n#2,Bo,Graz\n#3,Cy,Oslo\n", 3],
    ["a header that starts with #", "# of items,name\nfew,Al\nmany,Bo\n", 2],
    ["a long comment", `${numbered(320, (i) => `# note ${i}`)}a,b\n1,2\n`, 1],
    [
      "a row below the limit of detection",
      "sample,lead,zinc,iron\nS1,1.2,2.5,3\nS2,1,2,3\nS3,<0.1,<0.5,<1\nS4,1,2,3\n",
      4,
    ],
    ["the same as first row", "lead,zinc\n<0.1,<0.5\n0.5,1\n0.7,2\n", 3],
    ["words as first row", "id,score\nA17,absent\n1,5\n2,6\n", 3],
    ["values that are also names", "source,target\nhome,cart\ntarget,source\ncart,pay\n", 3],
    ["a data dictionary", "field,type,description\nid,int,the key\ntype,string,description\nage,int,years\n", 3],
    ["a title as last value", "title,year\nHeat,1995\nUp,2009\nEnd of Watch,\n", 3],
    ["words as last id", "sku,qty\n1001,4\n1002,5\n1003,6\nmisc item,\n", 4],
    ["a small Total under many rows", `name,score\n${numbered(400, (i) => `n${i}x,50`)}Total,55\n`, 401],
    [
      "keys and values with a gap",
      "key,value\nhost,localhost\nport,80\nuser,admin\n\nmode,fast\nretries,3\nwait,5\n",
      6,
    ],
    ["R's row names", '"mpg","cyl"\n"Roadster",21,6\n"Van",14,8\n', 2],
  ])("%s", async (_, content, count) => {
    const { lines, rejects } = await csv(content);
    expect([lines.length, rejects]).toEqual([count, []]);
  });

  test.each([
    "company,revenue\nShale,5\nNorth,9\nTotal,14\n",
    "name,amount,unit\nA,1,EUR\nB,2,EUR\nTotal,3,EUR\n",
    "region,sales\nN,1\nS,2\nTotal sales,3\n",
    "Kunde;Umsatz\nA;1,5\nB;2,5\nGesamtergebnis;4,0\n",
    "\tMaterial\tMenge\tME\n\tA\t1,5\tKG\n\tB\t2\tKG\n*\t\t3,5\tKG\n",
  ])("but the total of %j is a footer", async (content) => {
    expect((await csv(content)).records).toHaveLength(2);
  });
});

describe("headers", () => {
  test.each([
    ["1,a,2026-06-13\n2,b,2026-06-14\n", { column_1: 1, column_2: "a", column_3: "2026-06-13" }],
    ["1,5;2,5\n3,5;4,5\n", { column_1: 1.5, column_2: 2.5 }],
    ["M-001,Mill\nM-002,Quay\n", { column_1: "M-001", column_2: "Mill" }],
    ["5\n6\n", { column_1: 5 }],
  ])("%j has none", async (content, first) => {
    const { records, codes } = await csv(content);
    expect([records[0], records.length, codes]).toEqual([first, 2, ["CSV_NO_HEADER"]]);
  });

  test.each([
    ["Mill,,London\nDepot,34,Paris\nQuay,22,Rome\n", ["CSV_HEADER_GUESSED"]],
    ["N/A,Mill,London\n34,Depot,Paris\n22,Quay,Rome\n", ["CSV_HEADER_GUESSED"]],
    [",site,city\n0,Depot,Paris\n1,Quay,Rome\n", []],
    ["site,,kwh\nDepot,34,1\nQuay,22,2\n", []],
  ])("a first row with a gap over numbers, as in %j, gives %j", async (text, codes) => {
    expect((await csv(text)).codes).toEqual(codes);
  });

  test.each([
    ["land,2024,2025\nAT,1.5,2\nDE,3,4\n", ["land", "2024", "2025"]],
    ["Population by land,,\n,,\nland,2024,2025\nAT,9,9\nDE,83,84\n", ["land", "2024", "2025"]],
    ["Sales,,\nitem,01/01/2026,01/02/2026\nhat,9,9\ncap,83,84\n", ["item", "01/01/2026", "01/02/2026"]],
    [
      '"Data Source","Indicators",\n\n"Last Updated","2026-06-28",\n\n"Land","Code","1960","1961",\n"Aruba","ABW","5","6",\n"Chad","TCD","7","8",\n',
      ["Land", "Code", "1960", "1961"],
    ],
    ["a,a,a_2,A,,b\n1,2,3,4,5,6\n", ["a", "a_3", "a_2", "A", "column_5", "b"]],
    ["__proto__,constructor\n1,2\n", ["__proto__", "constructor"]],
    ['"two\nlines",b\n1,2\n', ["two\\nlines", "b"]],
    ['"x","y"\n"1",5,6\n"2",7,8\n', ["column_1", "x", "y"]],
  ])("%j has the keys %j", async (content, keys) => {
    expect([...(await csv(content)).lines[0].matchAll(/"([^"]*)":/g)].map((match) => match[1])).toEqual(keys);
  });

  test.each([
    ["name\nAl\n\nBo\n", ["Al", "Bo"]],
    ["name\nMill, North\nQuay, South\n", ["Mill, North", "Quay, South"]],
    ["kwh\n1,5\n2,25\n", [1.5, 2.25]],
    ['n\n1\n""\n2\n', [1, null, 2]],
    ["a,b\n", []],
    ["a,b", []],
  ])("%j gives %j", async (content, values) => {
    expect((await csv(content)).records.flatMap(Object.values)).toEqual(values);
  });

  test("one with an open quote fails the file", async () => {
    await expect(csv('"a,b,"c"\n1,2,3\n4,5,6\n')).rejects.toMatchObject({ code: "CSV_HEADER_DAMAGED" });
  });

  test("one that lacks a separator is named", async () => {
    expect((await csv("ab,c\n1,2,\n3,4,\n")).codes).toEqual(["CSV_HEADER_SHORT"]);
  });
});

test.each([
  [{ delimiter: " " }, "a b\n1 2\n", { a: 1, b: 2 }],
  [{ delimiter: "" }, "a,b\n1,x\n", { "a,b": "1,x" }],
  [{ quote: "" }, 'a,b\n"1,x"\n', { a: '"1', b: 'x"' }],
  [{ quote: "~" }, "a,b\n~1,~~~,x\n", { a: "1,~", b: "x" }],
  [{ escape: "backslash" }, 'a,b\n"x\\"y\\\\z\\n",1\n', { a: 'x"y\\z\\n', b: 1 }],
  [{ trim: true }, 'a,b\n x ," y "\n', { a: "x", b: " y " }],
  [{ trim: false }, "a, b\nx, y\n", { a: "x", b: " y" }],
  [{ header: true }, "1,2\n3,4\n", { 1: 3, 2: 4 }],
  [{ header: false }, "a,b\n", { column_1: "a", column_2: "b" }],
  [{ header: ["x", "y"] }, "a,b\n", { x: "a", y: "b" }],
  [{ header: ["x", "y"] }, "a,b\n1,2\n", { x: 1, y: 2 }],
  [{ header: ["x", "y"], header_rows: 1 }, "a,b\nc,d\n", { x: "c", y: "d" }],
  [{ header_rows: 2 }, "Site,Energy\n,kWh\nMill,2\n", { Site: "Mill", "Energy kWh": 2 }],
  [
    { header_rows: 2 },
    "Sales\nArea,Q1,,Q2,\n,qty,sum,n,net\nN,1,2,3,4\n",
    { Area: "N", "Q1 qty": 1, sum: 2, "Q2 n": 3, net: 4 },
  ],
  [{ skip_rows: 3 }, 'x,y\n\n"1,2\na,b\n3,4\n', { a: 3, b: 4 }],
  [{ skip_footer: 2 }, "a,b\n1,2\n3,4\n\n5,6\n", { a: 1, b: 2 }],
  [{ skip_footer: 0 }, "a,b\nTotal,\n", { a: "Total", b: null }],
  [{ one_table: true, skip_footer: 0, null_values: ["1", "2"] }, "a,b\n1,2\n\nx,y\n", { a: "x", b: "y" }],
  [{ comment: "%" }, '% x,"y\na,b\n%1,2\n3,4\n', { a: 3, b: 4 }],
])("the setting %j replaces a guess", async (settings, content, only) => {
  expect((await csv(content, { csv: settings })).records.filter(({ a }) => a !== null)).toEqual([only]);
});

describe("damaged rows", () => {
  test("too many cells: rejected with its line, counting quoted line breaks", async () => {
    const { records, rejects } = await csv('id,v\r\n1,"a\r\nb"\r\n2,x,y\r\n3,c\r\n');
    expect(records).toEqual([
      { id: 1, v: "a\r\nb" },
      { id: 3, v: "c" },
    ]);
    expect(rejects).toMatchObject([
      { position: { line: 4 }, raw: "2,x,y", reason: "it has 3 cells, and the table has 2 columns" },
    ]);
  });

  test("short: padded only when its cells fit, and never a say in the types", async () => {
    const result = await csv("id,kwh,note\n1,2.5,a\n2,3\n3,shifted\n4,5,b\n5,6");
    expect(result.lines).toEqual([
      '{"id":1,"kwh":2.5,"note":"a"}',
      '{"id":2,"kwh":3,"note":null}',
      '{"id":4,"kwh":5,"note":"b"}',
    ]);
    expect([rejectedLines(result), result.said]).toEqual([
      [4, 6],
      expect.stringContaining("1 short row padded with nulls"),
    ]);
  });

  test("short: also judged by the columns that fields leaves out", async () => {
    expect(rejectedLines(await csv("id,kwh,note\n1,2,a\n2,shifted\n3,4,b\n", { fields: ["note"] }))).toEqual([3]);
  });

  test("a stray separator that would push out only an empty cell is still seen", async () => {
    expect(rejectedLines(await csv(`id,v,note\n${"1,a,\n".repeat(20)}2,Mill, North,\n3,b,kept\n`))).toEqual([22]);
  });

  test("an unescaped quote before a separator is not taken for two cells", async () => {
    expect(rejectedLines(await csv('id,v,note\n1,a,b\n2,"5" pipe, long"\n'))).toEqual([3]);
  });

  test("stray quotes stay in their cells", async () => {
    const { records } = await csv('id,v\n1,5" pipe\n2,"Big" Al\n3,say "hi"\n4,7"\n');
    expect(records.map(({ v }) => v)).toEqual(['5" pipe', '"Big" Al', 'say "hi"', '7"']);
  });

  test.each([
    ["no other quote", "3,c,30\n4,d,40\n"],
    ["no other quote and no last line end", "3,c,30\n4,d,40"],
    ["a quoted cell", '3,c,30\n4,"d, e",40\n'],
    ["an empty quoted cell", '3,"",30\n4,d,40\n'],
    ["an inch mark that would close it", '3,c,30\n4,d,40"\n'],
  ])("an open quote followed by %s costs one row", async (_, rest) => {
    const result = await csv(`id,v,n\n1,a,10\n2,"b,20\n${rest}`);
    expect([result.records.map(({ id }) => id), rejectedLines(result)]).toEqual([[1, 3, 4], [3]]);
  });

  test("a valid cell that holds what look like rows is read as one cell, with a notice", async () => {
    const { records, codes } = await csv('id,v\n1,"a\n2,b\n3,c"\n4,d\n');
    expect([records.map(({ v }) => v), codes]).toEqual([["a\n2,b\n3,c", "d"], ["CSV_ROWS_IN_CELL"]]);
  });

  test("the rest of a broken multi-line cell is not padded into records", async () => {
    const result = await csv('name,note,n\nAl,x,1\nBo,"one\nsaid "hi" there\nend",2\nCy,y,3\n');
    expect([result.records.map(({ name }) => name), rejectedLines(result)]).toEqual([
      ["Al", "Cy"],
      [3, 4, 5],
    ]);
  });

  test.each(["name,city\nAl,Kiel\nBo,Graz\n\nproduct,colour\nhat,red\n", "name,qty\nAl,1\nBo,2\n\nland,2023\nFR,5\n"])(
    "what may be a second table in %j is named",
    async (content) => {
      expect((await csv(content)).codes).toContain("CSV_SECOND_TABLE");
    },
  );

  test("a file that ends inside a quoted cell is cut short", async () => {
    await expect(csv('id,v\n1,a\n2,"half a sen')).rejects.toMatchObject({ code: "FILE_TRUNCATED" });
  });

  test.each([
    ["as wide", "\nsite,owner,since\nMill,Quay Ltd,1999\n", [6, 7]],
    ["narrower", "\ncode,size\n5,6\n", [6, 7]],
    ["narrower, with a title", "\nSizes\ncode,size\n5,6\n", [6, 7, 8]],
    ["narrower, padded by Excel", ",,\ncode,size,\n5,6,\n", [6, 7]],
    ["wider", "a,b,c,d\n1,2,3,4\n", [5, 6]],
    ["the same names in another order", "kwh,site,meter\n1,Mill,2\n", [5, 6]],
  ])("a second table (%s) is rejected", async (_, second, lines) => {
    const result = await csv(TABLE + second);
    expect([result.lines, rejectedLines(result)]).toEqual([CLEAN, lines]);
    expect(result.rejects.at(-1).reason).toContain("second table");
  });
});
