import { join } from "node:path";
import { messageOf } from "../../src/lib/problem.js";
import { csvChecks } from "./csv.js";
import { parquetChecks } from "./parquet.js";
import { xmlChecks } from "./xml.js";

const root = process.argv[2];
if (root === undefined) {
  console.error("Usage: npm run test:corpus -- DIR\ndocs/development.md says what DIR holds.");
  process.exit(2);
}

let passed = 0;
let failed = 0;
for (const [name, check] of [
  ...csvChecks(join(root, "csv")),
  ...xmlChecks(join(root, "xml")),
  ...parquetChecks(join(root, "parquet")),
]) {
  try {
    const remark = await check();
    if (remark) console.log(`ok    ${name}: ${remark}`);
    passed++;
  } catch (error) {
    console.log(`FAIL  ${name}: ${messageOf(error).slice(0, 1200)}`);
    failed++;
  }
}
console.log(`corpus: ${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
