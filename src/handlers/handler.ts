import type { Context } from "../clients/session/context.js";
import type { Block, Input, ReadContext } from "../formats/read-context.js";
import type { Problem } from "../lib/problem.js";
import type { Config } from "../schema/config/config.js";
import type { Progress } from "../schema/stored/events.js";
import type { SourceRecord } from "../schema/stored/log.js";

/** One source file. Its output is committed whole or not at all. */
export interface SourceFile {
  /** The file's identity in the pipeline: a later source file of this name replaces its output. */
  name: string;
  version: string;
  modifiedAt?: string;
  whereabouts?: Pick<SourceRecord, "kept_at" | "moved_to">;
  /** The SHA-256 of its content, where that is cheap to get. */
  sha256(): Promise<string | undefined>;
  /** The file's raw bytes. */
  input: Input;
  records(readContext: ReadContext): AsyncIterable<Block>;
  /** How much of the source has been read. */
  progress(): Pick<Progress, "bytes_done" | "bytes_total">;
}

export interface StoredSources {
  size: number;
  get(name: string): SourceRecord | undefined;
  has(name: string): boolean;
  values(): Iterable<SourceRecord>;
}

export interface HandlerContext extends Context {
  config: Config;
  /** Whether this version is harvested under the current config, or was deleted. */
  isHarvested: (name: string, version: string) => boolean;
  /** The source files committed so far, by name. */
  stored: StoredSources;
  /** For a preview or a re-read. The handler lists its source once, and moves or deletes nothing there. */
  isReadOnly?: boolean;
  /** For a preview, which has nothing to show if there is no file. */
  isPreview?: boolean;
  /**
   * The source files that earlier runs left unfinished. They come first, since a schema inferred from other files would
   * invalidate their staged parts.
   */
  pending?: ReadonlySet<string>;
  /** The one upload to look at. */
  only?: string;
}

/** A file or a poll that has failed. The handler goes on after it. */
export interface Failure {
  error: Problem;
}

/** Marks the end of a poll. Everything yielded before it is committed before the handler is asked for its next item. */
export interface PollEnd {
  isPollEnd: true;
  /** The names of the files that the source has now. A failed file that is not among them is gone. */
  present?: string[];
}

/** Yields the source files that still need harvesting. The caller commits and reports them. */
export type Handler = (context: HandlerContext) => AsyncIterable<SourceFile | Failure | PollEnd>;
