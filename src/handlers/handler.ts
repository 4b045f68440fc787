import type { Block, Input, Reading } from "../formats/reading.js";
import type { Clock } from "../schema/clock.js";
import type { Config } from "../schema/config.js";
import type { Progress, Waiting } from "../schema/events.js";
import type { SourceRecord } from "../schema/log.js";
import type { Problem } from "../schema/problem.js";
import type { Notice } from "../schema/receipt.js";
import type { Settings } from "../schema/settings.js";
import type { ObjectStore } from "../storage/store.js";

/** What any call to the outside is given. */
export interface Surroundings {
  settings: Settings;
  store: ObjectStore;
  clock: Clock;
  signal: AbortSignal;
  /** Adds a notice that belongs to no file. */
  notify: (notice: Notice) => void;
  onWait: (waiting: Waiting) => void;
}

/** One file's worth of work. It lands whole or not at all. */
export interface Unit {
  /** Its identity in the pipeline: a later unit of this name replaces its output. */
  name: string;
  version: string;
  modifiedAt?: string;
  whereabouts?: Pick<SourceRecord, "kept_at" | "moved_to">;
  /** The SHA-256 of its content, where that is cheap to get. */
  content(): Promise<string | undefined>;
  /** Its bytes as they are. */
  input: Input;
  records(reading: Reading): AsyncIterable<Block>;
  /** How much of the source has been read. */
  progress(): Pick<Progress, "bytes_done" | "bytes_total">;
}

export interface HandlerContext extends Surroundings {
  config: Config;
  /** Whether this version is harvested under the current config, or was deleted. */
  isHarvested: (name: string, version: string) => boolean;
  /** By name, as committed so far. */
  stored: ReadonlyMap<string, SourceRecord>;
  /** For a preview or a second reading. The handler looks once, and moves or deletes nothing at its source. */
  isReadOnly?: boolean;
  /** The units that earlier runs left unfinished. They come first, since what other units teach would void their parts. */
  pending?: ReadonlySet<string>;
  /** The one upload to look at. */
  only?: string;
}

/** A file or a poll that has failed. The handler goes on after it. */
export interface Failure {
  error: Problem;
}

/** All that came before it is committed when the handler is asked for its next item. */
export interface PollEnd {
  isPollEnd: true;
}

/** Yields the work that is left. It never commits or reports. */
export type Handler = (context: HandlerContext) => AsyncIterable<Unit | Failure | PollEnd>;
