import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { debianPackage } from "../scripts/services/install.js";

export interface Usage {
  wall: number;
  cpu: number;
  peakMb: number;
}

export const HARVESTER = [process.execPath, resolve("dist/cli/main.js")];

/** Runs a whole process under GNU time. Seconds and megabytes. */
export async function measure(command: string[], env: NodeJS.ProcessEnv = {}): Promise<Usage & { stdout: string }> {
  const time = debianPackage("time", "/usr/bin/time");
  const started = performance.now();
  const child = spawn(time, ["-f", "%U %S %M", ...command], { env: { PATH: process.env.PATH, ...env } });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  const wall = (performance.now() - started) / 1000;
  if (child.exitCode !== 0) throw new Error(`${command.join(" ")} failed:\n${stderr.slice(-2000)}`);
  const [user = 0, system = 0, peakKb = 0] = stderr.trim().split("\n").at(-1)!.split(" ").map(Number);
  return { wall, cpu: user + system, peakMb: (peakKb * 1024) / 1e6, stdout };
}

/** The quickest of three runs, each with `folder` removed first. */
export async function quickest(folder: string, run: () => Promise<Usage>): Promise<Usage> {
  const runs: Usage[] = [];
  while (runs.length < 3) {
    rmSync(folder, { recursive: true, force: true });
    runs.push(await run());
  }
  return quickestOf(runs)!;
}

/** The quickest, since all noise on a shared machine slows a run down. Undefined if there is no run. */
export function quickestOf<Run extends { wall: number }>(runs: Run[]): Run | undefined {
  return runs.toSorted((a, b) => a.wall - b.wall)[0];
}

/** Starts `harvester serve`, with the token "bench". */
export async function startServer(settings: NodeJS.ProcessEnv): Promise<{ server: ChildProcess; url: string }> {
  const env = { ...settings, HARVESTER_PORT: "0", HARVESTER_API_TOKEN: "bench" };
  const server = spawn(HARVESTER[0]!, [HARVESTER[1]!, "serve"], { env, stdio: ["ignore", "pipe", "ignore"] });
  return { server, url: /http:\S+\d/.exec(String(await once(server.stdout, "data")))![0] };
}

export function residentMb(pid: number): number {
  return (Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) * 1024) / 1e6;
}

/** The CPU seconds so far of the processes in these groups, with those of the children that they have waited for. */
export function cpuOfGroups(groups: number[]): number {
  let ticks = 0;
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    const stat = existsSync(`/proc/${pid}`) ? readFileSync(`/proc/${pid}/stat`, "utf8") : "";
    const fields = stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ")
      .map(Number);
    if (groups.includes(fields[2]!)) ticks += fields.slice(11, 15).reduce((sum, part) => sum + part);
  }
  return ticks / 100;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]!;
}

export function printMachine(): void {
  const memory = Math.round(totalmem() / 2 ** 30);
  console.log(
    `${cpus().length} cores of ${cpus()[0]?.model} (${process.arch}), ${memory} GiB, Node ${process.version}`,
  );
}

export function printRow(cells: (string | number)[]): void {
  console.log(`| ${cells.join(" | ")} |`);
}

export function printHeader(cells: string[]): void {
  console.log();
  printRow(cells);
  console.log(`|${"---|".repeat(cells.length)}`);
}
