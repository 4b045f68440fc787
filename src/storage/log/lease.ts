import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import type { Clock } from "../../lib/clock.js";
import { codeOf } from "../../lib/problem.js";
import type { Waiting } from "../../schema/stored/events.js";
import type { Holder } from "../../schema/stored/log.js";
import { keys } from "../keys.js";
import { getRecord, putRecord } from "../records.js";
import type { ObjectStore } from "../stores/store.js";
import type { CommitLog } from "./commit-log.js";
import { currentRun, type OpenRun } from "./pipeline-state.js";

// A lease only keeps a second run from displacing a live one. Safety never rests on it, or on any clock.

interface LeaseRecord {
  expires_at: string;
  waiting?: Waiting;
}

export function thisHolder(): Holder {
  return { host: hostname(), pid: process.pid, started: startOf(process.pid) ?? "" };
}

export function hasDiedHere({ host, pid, started }: Holder): boolean {
  return host === hostname() && startOf(pid) !== started;
}

/** The run that holds the pipeline now, if any. */
export async function liveRun({ store, id, state }: CommitLog, clock: Clock): Promise<OpenRun | undefined> {
  const run = currentRun(state);
  return run && (await leaseOf(store, id, run, clock)) && run;
}

/** Undefined if the run has died, or its lease has lapsed. */
export async function leaseOf(
  store: ObjectStore,
  id: string,
  { number, claim }: Pick<OpenRun, "number" | "claim">,
  clock: Clock,
): Promise<{ waiting?: Waiting } | undefined> {
  if (hasDiedHere(claim.holder)) return undefined;
  const lease = await getRecord<LeaseRecord>(store, keys.lease(id, number));
  const expires = lease ? Date.parse(lease.expires_at) : Date.parse(claim.at) + claim.lease_ms;
  return clock.now().getTime() < expires ? { waiting: lease?.waiting } : undefined;
}

export class Lease {
  private readonly key: string;
  private readonly timer: NodeJS.Timeout;
  private renewal?: Promise<void>;
  private waiting?: Waiting;
  /** A short run never renews the lease that its claim states. */
  private isWritten = false;

  constructor(
    private readonly log: CommitLog,
    private readonly leaseMs: number,
    private readonly clock: Clock,
  ) {
    this.key = keys.lease(log.id, log.state.lastClaim);
    this.timer = setInterval(() => this.renew(), leaseMs / 3).unref();
  }

  showWaiting(waiting: Waiting): void {
    this.waiting = waiting;
    this.renew();
  }

  /**
   * Stops renewing. A run that is still `open` in the log leaves an expired lease, so that the next run need not wait.
   */
  async end(open: boolean): Promise<void> {
    clearInterval(this.timer);
    await this.renewal;
    if (open) await this.expireAt(0);
    else if (this.isWritten) await this.log.store.remove(this.key).catch(() => undefined);
  }

  private renew(): void {
    this.renewal ??= this.expireAt(this.clock.now().getTime() + this.leaseMs).finally(() => (this.renewal = undefined));
  }

  /** A failed write only lets the lease lapse, so it is not an error. */
  private expireAt(time: number): Promise<void> {
    this.isWritten = true;
    const record: LeaseRecord = { expires_at: new Date(time).toISOString(), waiting: this.waiting };
    return putRecord(this.log.store, this.key, record).catch(() => undefined);
  }
}

/** A process's start time on Linux, "" elsewhere, and undefined if it is dead. */
export function startOf(pid: number): string | undefined {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) === "ESRCH") return undefined;
  }
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z" ? undefined : fields[19];
  } catch {
    return "";
  }
}
