import { describe, expect, test } from "vitest";
import { csv, read } from "../support/read.js";
import { workbookOf } from "../support/workbook.js";

const numbered = (count, row) => Array.from({ length: count }, (_, i) => `${row(i)}\n`).join("");
const cellOf = (text) => (text === "" ? null : /^-?\d+(\.\d*[1-9])?$/.test(text) ? Number(text) : text);

/** Reads the text whole, in small blocks and as a sheet, which must all give the same records. */
async function table(content, options) {
  const result = await csv(content, options);
  const inBlocks = await csv(content, { ...options, tuning: { blockBytes: 200 } });
  const rows = content.split("\n").map((line) => line.split(",").map(cellOf));
  const sheet = await read("excel", workbookOf({ Data: rows }), options);
  expect({ blocks: inBlocks.lines, sheet: sheet.lines }).toEqual({ blocks: result.lines, sheet: result.lines });
  expect([...result.rejects, ...inBlocks.rejects, ...sheet.rejects]).toEqual([]);
  return result;
}

describe("rows under the header", () => {
  const HEADER = "Name,Volts,Watts,Amps,Kind\n";
  const ROWS = numbered(30, (i) => `Model ${i},${200 + i},1.5,6.25,Grid tied`);

  test.each([
    "Units,V,W,A,\n",
    "Units,V,W,A,Grid tied\n",
    "Units,V,W,A,\n[0],ac_voltage,ac_power,max_current,kind\n",
    "Name,Spannung,Leistung,Strom,Art\n,V,W,A,\n",
    "TS,Volts DC,Watt,Amp,\n,,Avg,Avg,\n",
    "text,integer,float,float,Grid tied\n",
  ])("%j are no records", async (above) => {
    const { records, said } = await table(HEADER + above + ROWS);
    expect(records).toHaveLength(30);
    expect(records[0]).toEqual({ Name: "Model 0", Volts: 200, Watts: 1.5, Amps: 6.25, Kind: "Grid tied" });
    expect(said).toContain(above.split("\n")[0]);
  });

  test.each(["Spare,absent,absent,absent,None yet\n", "Spare,off,low,trace,Other\n"])("%j is one", async (first) => {
    expect((await table(HEADER + first + ROWS)).records).toHaveLength(31);
  });
});

test("words above the numbers of a single column are its values", async () => {
  expect((await csv("level\nlow\nabsent\n1\n5\n4\n")).records).toHaveLength(5);
});

test("a logger's wider line of details is no header", async () => {
  const { records } = await table(
    "TOA5,Mill,CR1000,1234,Std,Hourly\nsite,n,volts\nTS,RN,Volts\n,,Min\nA,0,12.5\nB,1,12.6\n",
  );
  expect(records).toEqual([
    { site: "A", n: 0, volts: 12.5 },
    { site: "B", n: 1, volts: 12.6 },
  ]);
});

test("a table is found under more lines of text than it has rows", async () => {
  const text = "Source: the institute\nStations move, see the notes\n\nTG = mean (0.1 C), daily\nTN = lowest\n";
  const { records } = await csv(`${text}\nSTN,DAY,TG\n260,1,55\n260,2,-5\n`);
  expect(records.at(0)).toEqual({ STN: 260, DAY: 1, TG: 55 });
});

describe("a small table above the main one", () => {
  const SMALL = `Latitude: 50.5\nmonth,year\n${numbered(12, (i) => `${i + 1},${2011 + i}`)}`;
  const main = (count) => `time,temp,wind\n${numbered(count, (i) => `T${i}:00,${i}.5,2.1`)}`;
  const LEGEND = "\ntemp: air temperature (C)\nwind: speed (m/s)\n\nMade-up Institute 2026\n";

  test.each([
    ["right above it", SMALL + main(48) + LEGEND],
    ["apart, with titles", `${SMALL}\nHourly values\n${main(48)}`],
    ["as wide", `id,lat,lon\n7,50.5,8.25\n\n${main(48)}`],
    ["wider", `id,name,lat,lon\n7,Mill,50.5,8.25\n${main(48)}`],
    ["two of them", `id,lat\n7,50.5\n\n${SMALL}${main(48)}`],
  ])("%s is named in a notice", async (_, content) => {
    const { records, codes } = await table(content);
    expect([records.length, records[47]]).toEqual([48, { time: "T47:00", temp: 47.5, wind: 2.1 }]);
    expect(codes).toContain("CSV_TABLE_CHOSEN");
  });

  test("as wide and with no gap, is told apart by its kinds of value", async () => {
    const { records } = await table(`source,lat,lon\nSat,50.5,8.25\nyear,day,sun\n${"2026,1,0\n".repeat(12)}`);
    expect([records.length, records[0]]).toEqual([12, { year: 2026, day: 1, sun: 0 }]);
  });

  test("is passed over in a later file whose main table is smaller", async () => {
    const { inferred } = await csv(SMALL + main(48));
    expect((await table(SMALL + main(2) + LEGEND, { inferred })).records).toHaveLength(2);
    expect((await table(SMALL + main(0) + LEGEND, { inferred })).records).toEqual([]);
    expect((await table(SMALL + main(2), { columns: { temp: { type: "number" } } })).records).toHaveLength(2);
  });

  test("is read if the setting in the notice, or an earlier file, says so", async () => {
    expect((await csv(SMALL + main(48))).said).toContain("set csv.skip_rows to 1.");
    const { inferred } = await csv(SMALL);
    for (const options of [{ csv: { skip_rows: 1 } }, { inferred }])
      expect((await csv(SMALL + main(48), options)).records.at(-1)).toEqual({ month: 12, year: 2022 });
  });

  test("is not passed over if it has the same names", async () => {
    const { records, rejects } = await csv(`time,temp\nT1,2\nT2,3\n\n${main(48)}`);
    expect([records.length, rejects.length]).toEqual([2, 49]);
  });

  test.each([
    LEGEND,
    "temp: air temperature\nwind: speed\n",
    "\nLegend\nQ = quality flag\n",
    `\nLegend:\n${numbered(14, (i) => `Q${i} = quality flag`)}`,
  ])("the legend %j is no records", async (legend) => {
    expect((await table(SMALL + main(48) + legend, { csv: { skip_rows: 14 } })).records).toHaveLength(48);
  });

  test("nor is a legend with commas in it", async () => {
    const { records, rejects } = await csv(`${main(5)}\ntemp: air, at 2 m, in C\nwind: speed, mean\n`);
    expect([records.length, rejects]).toEqual([5, []]);
  });
});

describe("comments that outnumber the rows", () => {
  const section = (name) => `\n#\n# ${name}\n#\n`;
  const many = numbered(150, (i) => section(`PART ${i}`));
  const ROWS = "1,North Ridge,412\n2,Harbour,3\n";

  test.each([
    ["below", `# Export\n${section("STATIONS")}id,name,height\n${ROWS}${section("FAULTS").repeat(9)}`],
    ["above", `${many}id,name,height\n${ROWS}`],
    ["between", `# Export\nid,name,height\n#\n${ROWS.replace("\n", `\n${many}`)}`],
  ])("%s", async (_, content) => {
    expect((await table(content)).records).toEqual([
      { id: 1, name: "North Ridge", height: 412 },
      { id: 2, name: "Harbour", height: 3 },
    ]);
  });
});

describe("a header of numbers", () => {
  test.each([
    "region,2021,2022,2023\nNorth,1980,2010,2044\nSouth,2100,1999,2001\n",
    "Output\n\nregion,2020,2015,2010\nNorth,1980,2010,2044\nSouth,2100,1999,2001\n",
    "region,1,2,3,4,5,6\nNorth,4,4,5,1,0,2\nSouth,1,2,3,9,9,9\n",
  ])("%j names the columns", async (content) => {
    const { records, said } = await table(content);
    expect(records.map(({ region }) => region)).toEqual(["North", "South"]);
    expect(said).toContain("set csv.header");
  });

  test.each(["Al,2019,2020\nBo,2003,2004\n", "Al,1,2,3\nBo,7,2,9\n"])("%j has none", async (content) => {
    expect((await table(content)).records).toHaveLength(2);
  });
});

describe("several record types", () => {
  const day = (date, count) => `300,${date},${"0.5,".repeat(count)}A`;
  const METER = "200,NMI0000001,E1B1,E1,kWh,30";
  const LINES = [
    "100,NEM12,202603030100,AAA",
    METER,
    day(20260301, 12),
    day(20260302, 12),
    METER,
    day(20260301, 20),
    "900",
  ];

  test.each([
    [LINES],
    [["H,2026-03-01", "D,Mill,5,kWh", "D,Quay,6,kWh", "T,2"]],
    [[...LINES.slice(0, 3), ...Array(400).fill(LINES[3]), ...LINES.slice(4)]],
  ])("keep every row, with its cells in order (%#)", async (lines) => {
    const { records, codes } = await table(`${lines.join("\n")}\n`);
    expect(records.map((record) => Object.values(record).filter(Boolean).join())).toEqual(lines);
    expect(codes).toEqual(["CSV_RECORD_TYPES"]);
  });

  test("a later file with no readings has the same keys", async () => {
    const first = await csv(LINES.join("\n"));
    const later = await csv(`${LINES[0]}\n900\n`, { inferred: first.inferred });
    expect([later.records.map(Object.keys), later.inferred]).toEqual([
      first.records.slice(0, 2).map(Object.keys),
      first.inferred,
    ]);
  });

  test.each(["A,1\nA,2\nB,1,2\nB,3,4\n", "ID,N,M\nA,1\nA,2\nB,1,2\n", "1,a\n2,5,c\n3,d,e\n"])(
    "are not seen in the ragged table %j",
    async (content) => {
      expect((await csv(content)).codes).not.toContain("CSV_RECORD_TYPES");
    },
  );
});

describe("a row of only text in a sparse table", () => {
  const TOP = "site,a,b,c,note\nMill,1,,,\nQuay,,2,,\nDock,,,3,\n";
  const BOTTOM = "Pier,4,,,\nYard,,5,6,\n";

  test.each(["Farm,closed,moved,sold,\n", "Farm,closed,,,note\n", "\nFarm,closed,,,since May\n", "site,closed,,,\n"])(
    "%j starts no second table",
    async (row) => {
      const { records } = await table(TOP + row + BOTTOM);
      expect(records.map(({ site }) => site).slice(-2)).toEqual(["Pier", "Yard"]);
      expect(records).toHaveLength(6);
    },
  );

  test("nor is it the header of a main table", async () => {
    const { records } = await table(`${TOP}Farm,closed,moved,sold,gone\n${BOTTOM.repeat(20)}`);
    expect(records).toHaveLength(44);
  });

  test("nor where rows leave off their empty cells", async () => {
    const { records, rejects } = await csv("site,state,n,note\nMill,open,1\nQuay\nFarm,closed\nPier,4\nYard,open,2\n");
    expect([records.length, rejects]).toEqual([5, []]);
  });
});

test("a file of one number is a record as CSV, and is named as JSON", async () => {
  expect((await csv("42")).records).toEqual([{ column_1: 42 }]);
  await expect(read("json", "42\n")).rejects.toMatchObject({ message: expect.stringContaining('only the value "42"') });
});
