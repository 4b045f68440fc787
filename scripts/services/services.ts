import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startOf } from "../../src/storage/log/lease.js";
import type { Place } from "./server.js";
import { SERVERS } from "./servers.js";

const START_TIMEOUT_MS = 180_000;
const STOP_TIMEOUT_MS = 20_000;
const BRIEF = {
  _JAVA_OPTIONS: "-XX:TieredStopAtLevel=1 -XX:+NeverActAsServerClassMachine -XX:-UsePerfData",
  MINIO_SCANNER_SPEED: "slowest",
};

interface Process {
  pid: number;
  /** Keeps a reused pid from being taken for ours. */
  started?: string;
}

interface Instance extends Place {
  processes: Process[];
}

/** Starts and stops servers whose data lives under one folder. A server keeps its data and ports across restarts. */
export class Services {
  /** `isBrief` is for servers that live for minutes and are not timed. They start with much less work. */
  constructor(
    private readonly root: string,
    private readonly isBrief = false,
  ) {}

  async up(name: string): Promise<void> {
    const server = SERVERS[name]!;
    if (this.isUp(name)) return;
    await this.down(name);
    const folder = join(this.root, name);
    mkdirSync(folder, { recursive: true });
    const place = { folder, ports: this.instance(name)?.ports ?? (await freePorts(server.portCount)) };
    const launches = server.launches(place);

    const logFile = join(folder, "server.log");
    const log = openSync(logFile, "a");
    const processes: Process[] = [];
    for (const { command, env } of launches) {
      const child = spawn(command[0]!, command.slice(1), {
        cwd: folder,
        env: { PATH: process.env.PATH, LANG: "C.UTF-8", HOME: folder, ...(this.isBrief && BRIEF), ...env },
        stdio: ["ignore", log, log],
        detached: true,
      });
      await once(child, "spawn");
      child.unref();
      processes.push({ pid: child.pid!, started: startOf(child.pid!) });
      writeFileSync(this.fileOf(name), JSON.stringify({ ...place, processes }));
    }
    closeSync(log);

    // There is a try after the deadline, since installing another server may have blocked this process until then.
    const deadline = Date.now() + START_TIMEOUT_MS;
    for (let isLast = false; !isLast && this.isUp(name); await sleep(250)) {
      isLast = Date.now() > deadline;
      const [answer] = await Promise.allSettled([server.ready(place)]);
      if (answer.status === "fulfilled") return;
    }
    await this.down(name);
    throw new Error(`${name} did not start. Its log ends:\n${readFileSync(logFile, "utf8").slice(-2000)}`);
  }

  /** Throws if the server cannot be had. */
  install(name: string): void {
    SERVERS[name]!.install?.();
  }

  /** Ends it with no time to save anything. */
  crash(name: string): Promise<void> {
    return this.down(name, SERVERS[name]!.crashSignal ?? "SIGKILL");
  }

  async down(name: string, signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    for (const running of (this.instance(name)?.processes ?? []).filter(isAlive).reverse()) {
      signalGroup(running, signal);
      for (const deadline = Date.now() + STOP_TIMEOUT_MS; Date.now() < deadline && isAlive(running);) await sleep(100);
      signalGroup(running, "SIGKILL");
    }
  }

  isUp(name: string): boolean {
    return this.instance(name)?.processes.every(isAlive) ?? false;
  }

  /** The process groups of a server, each led by a process that was started here. */
  groupsOf(name: string): number[] {
    return this.instance(name)?.processes.map(({ pid }) => pid) ?? [];
  }

  /** The settings of every server that is up. */
  settings(): Record<string, string> {
    const up = Object.entries(SERVERS).filter(([name]) => this.isUp(name));
    return Object.fromEntries(up.flatMap(([name, server]) => Object.entries(server.settings(this.instance(name)!))));
  }

  private fileOf(name: string): string {
    return join(this.root, name, "instance.json");
  }

  private instance(name: string): Instance | undefined {
    const file = this.fileOf(name);
    return existsSync(file) ? (JSON.parse(readFileSync(file, "utf8")) as Instance) : undefined;
  }
}

function isAlive({ pid, started }: Process): boolean {
  return started !== undefined && startOf(pid) === started;
}

function signalGroup({ pid }: Process, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch {
    // The group has ended.
  }
}

export async function freePorts(count: number): Promise<number[]> {
  const listeners = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(listeners.map((listener) => once(listener, "listening")));
  const ports = listeners.map((listener) => (listener.address() as AddressInfo).port);
  await Promise.all(listeners.map((listener) => once(listener.close(), "close")));
  return ports;
}
