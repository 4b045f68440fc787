import { ignoring } from "../../lib/problem.js";
import type { Holder } from "../../schema/stored/log.js";
import { getRecord, putRecord } from "../records.js";
import type { ObjectStore } from "../stores/store.js";
import { hasDiedHere, thisHolder } from "./lease.js";

interface PresenceRecord {
  holder: Holder;
  expires_at: string;
}

/** A record that shows that a run without a claim is alive. Like a lease it lapses, and safety never rests on it. */
export class Presence {
  private timer?: NodeJS.Timeout;
  private renewal?: Promise<void>;

  constructor(
    private readonly store: ObjectStore,
    private readonly key: string,
    private readonly leaseMs: number,
  ) {}

  /** Does nothing if it has begun already. */
  async begin(): Promise<void> {
    if (this.timer) return;
    this.timer = setInterval(() => void this.renew(), this.leaseMs / 3).unref();
    await this.renew();
  }

  async end(): Promise<void> {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.timer = undefined;
    await this.renewal;
    await this.store.remove(this.key).catch(() => undefined);
  }

  /** A failed write only lets the record lapse. */
  private renew(): Promise<void> {
    const record: PresenceRecord = {
      holder: thisHolder(),
      expires_at: new Date(Date.now() + this.leaseMs).toISOString(),
    };
    return (this.renewal ??= putRecord(this.store, this.key, { format: 2, ...record })
      .catch(() => undefined)
      .finally(() => (this.renewal = undefined)));
  }
}

/** Whether the process that keeps this record is alive. A dead one's record is removed. */
export async function isPresent(store: ObjectStore, key: string): Promise<boolean> {
  const record = await getRecord<PresenceRecord>(store, key).catch(ignoring("STORE_DAMAGED"));
  if (!record) return false;
  if (!hasDiedHere(record.holder) && Date.now() < Date.parse(record.expires_at)) return true;
  await store.remove(key);
  return false;
}
