import { CommitLog } from "../storage/log/commit-log.js";
import type { ObjectStore } from "../storage/stores/store.js";

const MAX_KEPT = 2000;

/** An LRU cache of commit logs for reading, so that a request fetches only the entries added since the last request. */
export class LogViews {
  private readonly logs = new Map<string, Promise<CommitLog>>();

  constructor(private readonly store: ObjectStore) {}

  /** Returns the pipeline's up-to-date commit log. The log is shared, so its `state` may advance at any `await`. */
  current(id: string): Promise<CommitLog> {
    const known = this.logs.get(id);
    const log = known?.then((open) => open.catchUp().then(() => open)) ?? CommitLog.open(this.store, id);
    this.logs.delete(id);
    if (this.logs.set(id, log).size > MAX_KEPT) this.logs.delete(this.logs.keys().next().value!);
    log.catch(() => this.logs.get(id) === log && this.logs.delete(id));
    return log;
  }
}
