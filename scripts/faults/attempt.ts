import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import type { TcpProxy, Turn } from "./proxy.js";

const MAIN = resolve(import.meta.dirname, "../../dist/cli/main.js");
/** Above the longest of Harvester's time-outs that a fault can reach. */
const DEADLINE_MS = 300_000;

export interface Ending {
  status: number | null;
  stdout: string;
  stderr: string;
}

/** One process of Harvester, with the proxies that it talks through. */
export class Attempt {
  static readonly running = new Set<ChildProcess>();
  readonly startedAt = performance.now();
  readonly ended: Promise<Ending>;
  /** By server, how many requests and replies have passed. */
  readonly turns: Record<string, number> = {};
  /** When it first spoke to a server, and last. */
  readonly activeMs = { from: Infinity, to: 0 };
  onTurn?: (server: string, turn: Turn) => void;
  hasHung = false;
  private readonly child: ChildProcess;

  constructor(
    args: string[],
    env: Record<string, string>,
    readonly proxies: Record<string, TcpProxy>,
  ) {
    for (const [server, proxy] of Object.entries(proxies)) {
      proxy.onTurn = (turn) => {
        this.turns[server] = (this.turns[server] ?? 0) + 1;
        this.activeMs.to = performance.now() - this.startedAt;
        this.activeMs.from = Math.min(this.activeMs.from, this.activeMs.to);
        this.onTurn?.(server, turn);
      };
    }
    // It leads a process group, so that a pause reaches a worker's runners too.
    const child = spawn(process.execPath, [MAIN, ...args], { env: { PATH: process.env.PATH, ...env }, detached: true });
    this.child = child;
    Attempt.running.add(child);
    const deadline = setTimeout(() => ((this.hasHung = true), this.signal("SIGKILL")), DEADLINE_MS);
    this.ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]).then(
      ([stdout, stderr]) => {
        clearTimeout(deadline);
        Attempt.running.delete(child);
        return { status: child.exitCode, stdout, stderr };
      },
    );
  }

  get isAlive(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  signal(name: NodeJS.Signals): void {
    const isPausing = name === "SIGSTOP" || name === "SIGCONT";
    if (isPausing && this.isAlive) process.kill(-this.child.pid!, name);
    else this.child.kill(name);
  }
}
