import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import pMap from "p-map";
import { Services } from "../services/services.js";
import { Attempt } from "./attempt.js";
import {
  type Case,
  FAULT_KINDS,
  planCampaign,
  planCase,
  S3_SERVERS,
  type S3Server,
  serverBehind,
  serversOf,
} from "./plan.js";
import { playCase, type Result } from "./play.js";
import { SOURCES } from "./sources.js";
import { SmallDisk } from "./stores.js";

/** Most of a case is waiting. */
const CASES_AT_ONCE = 5;

const options = new Command("npm run faults --")
  .option("--seed <number>", "chooses the cases, their faults and their moments", Number, 123)
  .option("--count <number>", "how many faults", Number, 36)
  .option("--case <numbers...>", "only these cases of the seed")
  .addOption(new Option("--source <names...>", "only the cases of these sources").choices(Object.keys(SOURCES)))
  .addOption(new Option("--s3 <server>", "the S3 server of every case that has one").choices(S3_SERVERS))
  .addOption(new Option("--break <how>", "break the commit on purpose").choices(["position", "fence"]))
  .parse()
  .opts<{ seed: number; count: number; case?: string[]; source?: string[]; s3?: S3Server; break?: string }>();

const root = mkdtempSync(join(tmpdir(), "harvester-faults-"));
const services = new Services(join(root, "servers"), true);
const canFillDisk = SmallDisk.canMountAt(root);
const cases =
  options.case?.map((number) => planCase(options.seed, Number(number), canFillDisk, options.s3)) ??
  planCampaign(options.seed, options.count, canFillDisk, options.s3, options.source);
const servers = [...new Set(cases.flatMap(serversOf).map(serverBehind))].filter((name) => name !== "api");
if (cases.some(({ source }) => SOURCES[source]!.runsOnSpark)) servers.push("spark");
const results = new Map<Case, Result>();

async function cleanUp(): Promise<void> {
  for (const child of Attempt.running) child.kill("SIGKILL");
  await Promise.all(servers.map((name) => services.crash(name)));
  SmallDisk.unmountAll();
  rmSync(root, { recursive: true, force: true });
}

async function play(plan: Case): Promise<void> {
  const { seed, number, source, store, via, polls, faults } = plan;
  const started = Date.now();
  const ground = {
    root,
    servers: services.settings(),
    restart: (name: string) => services.crash(name).then(() => services.up(name)),
    breaks: options.break,
  };
  const result = await playCase(plan, ground).catch((error: Error) => ({
    struck: [],
    findings: [`the campaign itself failed: ${error.stack}`],
  }));
  results.set(plan, result);
  const story = `${source}${polls ? ", polling," : ""} on ${store} by ${via}: ${faults.map(({ kind, target }) => `${kind} ${target}`).join(", ")}`;
  console.error(
    `${result.findings.length > 0 ? "FAILED" : "ok"} ${number} (${Math.round((Date.now() - started) / 1000)} s) ${story}`,
  );
  for (const text of result.findings) console.error(`  ${text}`);
  const broken = options.break ? ` --break ${options.break}` : "";
  const s3 = options.s3 ? ` --s3 ${options.s3}` : "";
  if (result.findings.length > 0)
    console.error(`  Again: npm run faults -- --seed ${seed}${s3}${broken} --case ${number}`);
}

function printCounts(): void {
  const struck = [...results].flatMap(([{ source }, result]) => result.struck.map(({ kind }) => ({ source, kind })));
  const line = (cells: (string | number)[]): void => console.log(`| ${cells.join(" | ")} |`);
  const counts = (faults: typeof struck): number[] => [
    ...FAULT_KINDS.map((kind) => faults.filter((fault) => fault.kind === kind).length),
    faults.length,
  ];
  line(["Source", ...FAULT_KINDS, "All"]);
  console.log(`|${"---|".repeat(FAULT_KINDS.length + 2)}`);
  for (const source of Object.keys(SOURCES))
    line([source, ...counts(struck.filter((fault) => fault.source === source))]);
  line(["All", ...counts(struck)]);
}

if (cases.length === 0 || !Number.isInteger(options.seed + cases[0]!.number))
  throw new Error("--seed, --count and --case take whole numbers");
if (!canFillDisk) console.error("No file system can be mounted here, which takes root. Kills stand in for full disks.");
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void cleanUp().finally(() => process.exit(130)));
try {
  for (const name of servers) await services.up(name);
  const restarts = (plan: Case): boolean => plan.faults.some(({ kind }) => kind === "restart");
  const shared = cases.filter((plan) => !restarts(plan));
  await pMap(shared, play, { concurrency: CASES_AT_ONCE });
  await pMap(cases.filter(restarts), play, { concurrency: 1 });
} finally {
  await cleanUp();
}
printCounts();
const failed = [...results.values()].filter(({ findings }) => findings.length > 0).length;
console.log(`\nSeed ${options.seed}: ${failed} of ${cases.length} cases failed.`);
process.exitCode = failed > 0 ? 1 : 0;
