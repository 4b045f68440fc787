// Relevance on a judged collection, and with no folder the speed of search: npm run bench:search -- [FOLDER]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Services } from "../scripts/services/services.js";
import { printMachine } from "./measure.js";
import { relevance } from "./relevance.js";
import { searchSpeed } from "./search-speed.js";

const folder = process.argv[2];
const servers = folder === undefined ? ["search"] : ["tika", "mongo", "search"];
const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const services = new Services(join(root, "servers"));

try {
  printMachine();
  for (const name of servers) await services.up(name);
  await (folder === undefined ? searchSpeed(services.settings()) : relevance(folder, root, services.settings()));
} finally {
  await Promise.all(servers.map((name) => services.down(name)));
  rmSync(root, { recursive: true, force: true });
}
