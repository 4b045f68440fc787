import { StoreError } from "../../lib/problem.js";
import type { LogEntry } from "../../schema/stored/log.js";
import { keys } from "../keys.js";
import { decodeRecord, encodeRecord, getRecord } from "../records.js";
import type { ObjectStore } from "../stores/store.js";
import { type Checkpoint, fromCheckpoint, toCheckpoint } from "./checkpoint.js";
import { applyEntry, emptyState, type PipelineState } from "./pipeline-state.js";

export const CHECKPOINT_EVERY = 100;
/** The next run reads the entries since the checkpoint one by one, so a run that ends leaves it fewer. */
const CHECKPOINT_AT_END_EVERY = 10;
/** Writing this many bytes of a checkpoint takes about as long as reading one entry in each of several runs. */
const CHECKPOINT_BYTES_AN_ENTRY = 50_000;

function readEntry(store: ObjectStore, id: string, number: number): Promise<LogEntry | undefined> {
  return getRecord<LogEntry>(store, keys.entry(id, number));
}

/** Reads an entry that must exist, because its number is at or below the log's head. */
export async function requireEntry(store: ObjectStore, id: string, number: number): Promise<LogEntry> {
  const entry = await readEntry(store, id, number);
  if (entry) return entry;
  throw new StoreError("STORE_DAMAGED", `${keys.entry(id, number)} is missing`, "Restore it from a backup.");
}

/** A pipeline's log, and the state that its entries add up to. */
export class CommitLog {
  private checkpointed: number;

  private constructor(
    readonly store: ObjectStore,
    readonly id: string,
    readonly state: PipelineState,
    private checkpointBytes: number,
  ) {
    this.checkpointed = state.head;
  }

  static async open(store: ObjectStore, id: string): Promise<CommitLog> {
    const key = keys.checkpoint(id);
    const bytes = await store.get(key);
    const state = bytes ? fromCheckpoint(decodeRecord<Checkpoint>(key, bytes.toString())) : emptyState();
    const log = new CommitLog(store, id, state, bytes?.length ?? 0);
    await log.catchUp();
    return log;
  }

  async catchUp(): Promise<void> {
    for (;;) {
      const entry = await readEntry(this.store, this.id, this.state.head + 1);
      if (!entry) return;
      applyEntry(this.state, entry);
    }
  }

  /**
   * Returns false if another writer has taken the next entry number. If this throws, the entry may or may not be in the
   * log.
   */
  async append(entry: LogEntry): Promise<boolean> {
    const key = keys.entry(this.id, this.state.head + 1);
    const bytes = encodeRecord(entry);
    while (!(await this.store.create(key, bytes))) {
      // The key may hold this very entry, from a request whose reply was lost. If the key is empty, try the write
      // again.
      const found = await this.store.get(key);
      if (found?.equals(bytes)) break;
      if (found) return false;
    }
    applyEntry(this.state, entry);
    return true;
  }

  async hasSuccessor(): Promise<boolean> {
    return (await this.store.stat(keys.entry(this.id, this.state.head + 1))) !== undefined;
  }

  /**
   * A displaced run may overwrite a newer checkpoint with an older one. That is safe: `open` just replays more entries.
   */
  async checkpointIfDue(every = CHECKPOINT_EVERY): Promise<void> {
    if (this.state.head - this.checkpointed < every) return;
    const bytes = encodeRecord(toCheckpoint(this.state));
    await this.store.put(keys.checkpoint(this.id), [bytes]);
    this.checkpointed = this.state.head;
    this.checkpointBytes = bytes.length;
  }

  /** At a run's end a checkpoint is due sooner, unless it is large. */
  checkpointAtEnd(): Promise<void> {
    const every = CHECKPOINT_AT_END_EVERY + this.checkpointBytes / CHECKPOINT_BYTES_AN_ENTRY;
    return this.checkpointIfDue(Math.min(every, CHECKPOINT_EVERY));
  }
}
