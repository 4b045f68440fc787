import { CommitLog } from "../storage/log/commit-log.js";
import type { ObjectStore } from "../storage/stores/store.js";

const MAX_KEPT = 500;
/** A head that is this many uses old makes a push's run read one page of the index at most. */
const USES_OF_A_HEAD = 64;

interface View {
  log: Promise<CommitLog>;
  usesOfHead: number;
}

/** An LRU cache of commit logs for reading, so that a request fetches only the entries added since the last request. */
export class LogViews {
  private readonly views = new Map<string, View>();

  constructor(private readonly store: ObjectStore) {}

  /** Returns the pipeline's up-to-date commit log. The log is shared, so its `state` may advance at any `await`. */
  current(id: string): Promise<CommitLog> {
    const { views } = this;
    const log = views.get(id)?.log.then((open) => open.refreshed()) ?? CommitLog.open(this.store, id);
    views.delete(id);
    views.set(id, { log, usesOfHead: 0 });
    if (views.size > MAX_KEPT) views.delete(views.keys().next().value!);
    log.catch(() => views.get(id)?.log === log && views.delete(id));
    return log;
  }

  /** The number of an entry that the log has reached, and not long ago. It seldom takes a request. */
  async recentHead(id: string): Promise<number> {
    const view = this.views.get(id);
    const isRecent = view !== undefined && ++view.usesOfHead < USES_OF_A_HEAD;
    return (await (isRecent ? view.log : this.current(id))).state.head;
  }
}
