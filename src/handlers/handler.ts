import type { Block, Reading } from "../formats/reading.js";
import type { Config } from "../schema/config.js";
import type { Progress } from "../schema/events.js";
import type { SourceRecord } from "../schema/log.js";
import type { ObjectStore } from "../storage/store.js";

/** One file's worth of work. It lands whole or not at all. */
export interface Unit {
  /** Its identity in the pipeline: a later unit of this name replaces its output. */
  name: string;
  version: string;
  /** How much of the source has been read, for the progress report. */
  progress(reading: Reading): Pick<Progress, "bytes_done" | "bytes_total">;
  records(reading: Reading): AsyncIterable<Block>;
  bytes(): AsyncIterable<Buffer>;
}

export interface HandlerContext {
  config: Config;
  store: ObjectStore;
  signal: AbortSignal;
  /** What is harvested under the current config, by unit name. */
  harvested: ReadonlyMap<string, Pick<SourceRecord, "version">>;
}

/** Yields the work that is left. It never commits or reports. */
export type Handler = (context: HandlerContext) => AsyncIterable<Unit>;
