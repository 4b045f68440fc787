import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/world.js";

const TEXT = "a reading of the north meter ".repeat(10);
const RECORD = `{"id":7,"text":"${TEXT}"}`;
const ROWS_A_BLOCK = 3000;

test.each([
  [
    "a 3 GB CSV",
    3400,
    { source: { type: "file", format: "csv" }, head: "id,text\n", row: `7,${TEXT}\n`, tail: `7,${TEXT}` },
  ],
  [
    "records_path into a 2 GB document",
    2200,
    {
      source: { type: "file", format: "json", records_path: "data.items" },
      head: '{"data":{"items":[',
      row: `${RECORD},`,
      tail: `${RECORD}]}}`,
    },
  ],
])("%s goes into a slow store within 512 MB, with the right count and checksum", async (_, blocks, input) => {
  const job = JSON.stringify({ ...input, blocks, rowsABlock: ROWS_A_BLOCK, folder: scratchFolder() });
  const { stdout } = await promisify(execFile)(process.execPath, ["test/support/endless-run.js", job]);
  const { receipt, sha256, peakBytes } = JSON.parse(stdout);

  const expected = createHash("sha256");
  const block = Buffer.from(`${RECORD}\n`.repeat(ROWS_A_BLOCK));
  for (let i = 0; i < blocks; i++) expected.update(block);
  expect(sha256).toBe(expected.update(`${RECORD}\n`).digest("hex"));
  expect(receipt).toMatchObject({
    state: "completed",
    counts: { written: blocks * ROWS_A_BLOCK + 1 },
    files: [{ sha256 }],
  });
  expect(peakBytes).toBeLessThan(512e6);
});
