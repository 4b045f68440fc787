import { randomUUID } from "node:crypto";
import type { Holder } from "../../schema/stored/log.js";
import { serviceKeys } from "../../storage/keys.js";
import { hasDiedHere, thisHolder } from "../../storage/log/lease.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";

interface HeartbeatRecord {
  holder: Holder;
  expires_at: string;
}

/**
 * Writes this worker's heartbeat and checks those of other workers. One heartbeat covers all of a worker's job leases.
 */
export class Heartbeat {
  readonly name = randomUUID();
  private readonly others = new Map<string, HeartbeatRecord>();
  private timer?: NodeJS.Timeout;
  private beating?: Promise<unknown>;

  constructor(
    private readonly store: ObjectStore,
    private readonly leaseMs: number,
  ) {}

  async begin(): Promise<void> {
    for (const file of await this.store.names(serviceKeys.workers, "", Infinity)) {
      const name = file.replace(/\.json$/, "");
      if (!(await this.isAlive(name))) await this.store.remove(serviceKeys.worker(name));
    }
    await this.beat();
    // A failed heartbeat is ignored: at worst, other workers try to take over this worker's jobs.
    const renew = (): unknown =>
      (this.beating ??= Promise.allSettled([this.beat()]).then(() => (this.beating = undefined)));
    this.timer = setInterval(renew, this.leaseMs / 3);
  }

  async isAlive(name: string): Promise<boolean> {
    if (isFresh(this.others.get(name))) return true;
    this.others.delete(name);
    const heartbeat = await getRecord<HeartbeatRecord>(this.store, serviceKeys.worker(name));
    if (isFresh(heartbeat)) this.others.set(name, heartbeat!);
    return this.others.has(name);
  }

  async end(): Promise<void> {
    clearInterval(this.timer);
    await this.beating;
    await this.store.remove(serviceKeys.worker(this.name));
  }

  private beat(): Promise<void> {
    const heartbeat: HeartbeatRecord = {
      holder: thisHolder(),
      expires_at: new Date(Date.now() + this.leaseMs).toISOString(),
    };
    return putRecord(this.store, serviceKeys.worker(this.name), heartbeat);
  }
}

function isFresh(heartbeat: HeartbeatRecord | undefined): boolean {
  return heartbeat !== undefined && Date.parse(heartbeat.expires_at) > Date.now() && !hasDiedHere(heartbeat.holder);
}
