import { parse as parseJsonc } from "jsonc-parser";
import { expect, test } from "vitest";
import { retryRejects } from "../../src/pipeline/retry.js";
import { harvester } from "../support/cli.js";
import { erase } from "../support/erasing.js";
import { workbookOf } from "../support/workbook.js";
import { newWorld, scratchFile, withServers } from "../support/world.js";

const MAY = [
  ["id", "code", "kwh"],
  [1, "007", 1.234],
  [2, "12", "2,5 kWh"],
];
const JUNE = [
  ["kwh", "code", "id"],
  ["4,5 kWh", "a\nb", 3],
  [5, "13", 4],
];

withServers([], "a workbook", () => {
  test.each([
    ["May", [{ line: 3 }], ['{"code":"12","kwh":2.5}']],
    [
      "*",
      [
        { sheet: 1, line: 3 },
        { sheet: 2, line: 2 },
      ],
      ['{"code":"12","kwh":2.5}', '{"code":"a\\nb","kwh":4.5}'],
    ],
  ])("has the rejects of the sheet %s retried under their own header", async (sheet, positions, retried) => {
    const world = await newWorld();
    await world.upload("readings.xlsx", workbookOf({ May: MAY, June: JUNE }));
    const configOf = (pin, csv) => ({
      source: { format: "excel", excel: { sheet }, csv, columns: { kwh: { type: "number", ...pin } } },
      fields: ["code", "kwh"],
      max_rejects: 10,
    });
    const { counts } = await world.run(configOf());
    expect(counts).toMatchObject({ read: 2 * positions.length, rejected: positions.length });
    expect((await world.rejects()).map(({ position }) => position)).toEqual(positions);
    const before = await world.lines();
    expect(before[0]).toBe('{"code":"007","kwh":1.234}');

    await retryRejects(world.config(configOf({ strip: "kWh" }, { decimal: "," })), { settings: world.settings });
    expect((await world.lines()).toSorted()).toEqual([...before, ...retried].toSorted());
  });

  test("loses the reject of an erased text that has a line break", async () => {
    const world = await newWorld();
    const rows = [
      ["address", "kwh"],
      ["1 Mill Lane\nKiel", 1],
      ["1 Mill Lane\nKiel", "x"],
      ["2 Quay", "y"],
      ["3 Quay", 2],
    ];
    await world.upload("readings.xlsx", workbookOf({ Sheet1: rows }));
    const changes = { source: { format: "excel", columns: { kwh: { type: "number" } } }, max_rejects: 10 };
    await world.run(changes);
    expect(await world.rejects()).toHaveLength(2);
    await erase(world, "address", ["1 Mill Lane\nKiel"]);
    expect((await world.rejects()).map(({ raw }) => raw)).toEqual(["2 Quay,y"]);
  });

  test("gets a config from init, which names a sheet and works in a preview", async () => {
    const file = scratchFile("readings.xlsx", workbookOf({ May: MAY.slice(0, 2), June: JUNE }));
    const { stdout, stderr } = await harvester(["init", file]);
    expect(parseJsonc(stdout).source).toMatchObject({
      format: "excel",
      excel: { sheet: "May" },
      columns: { code: { type: "string" }, kwh: { type: "number" } },
    });
    expect(stderr).toContain('Several sheets have data: "May", "June"');
    const { env } = await newWorld();
    const preview = await harvester(["preview", scratchFile("draft.json", stdout), file], env);
    expect(preview.stdout).toBe('{"id":1,"code":"007","kwh":1.234}\n');
  });
});
