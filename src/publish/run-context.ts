import type { Problem } from "../lib/problem.js";
import type { CommitContent } from "../schema/stored/log.js";
import type { Erasures } from "../steps/erased/erasures.js";
import type { Writer } from "../storage/log/writer.js";
import type { ObjectStore } from "../storage/stores/store.js";
import type { PublisherContext } from "./event-publisher.js";

/** What targets need of the run whose commits they follow. */
export interface RunContext extends PublisherContext {
  store: ObjectStore;
  writer: Writer;
  erasures?: Erasures;
  batch: {
    watcher?: { before(content: CommitContent): Promise<void>; after(): void };
    addLater(error: Problem): void;
    commit(): Promise<void>;
  };
  onError?: (problem: Problem) => void;
}
