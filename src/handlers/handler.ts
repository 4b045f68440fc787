import type { Context } from "../clients/session/context.js";
import type { Dataset } from "../formats/partitions.js";
import type { Block, Input, ReadContext } from "../formats/read-context.js";
import { MIB } from "../lib/limits.js";
import type { Problem } from "../lib/problem.js";
import type { Config } from "../schema/config/config.js";
import type { Progress } from "../schema/stored/events.js";
import type { SourceRecord } from "../schema/stored/log.js";
import type { ObjectInfo } from "../storage/stores/store.js";

/** A file in a store or an archive gets a content hash up to this size. */
export const HASHED_BYTES = 64 * MIB;

export interface Locator {
  /** The object in the inbox. */
  upload: ObjectInfo;
  /** For a member: its index among the `entriesOf` each archive around it, outermost first. */
  entries?: number[];
  /** The name that its reader is given. */
  readAs: string;
  dataset: Dataset;
}

/** One source file. Its output is committed whole or not at all. */
export interface SourceFile {
  /** The file's identity in the pipeline: a later source file of this name replaces its output. */
  name: string;
  /** Set if it is stored under another name than it has at the source. */
  nameAtSource?: string;
  /** For a member of a ZIP: the name of the outermost archive. */
  archive?: string;
  version: string;
  modifiedAt?: string;
  whereabouts?: Pick<SourceRecord, "kept_at" | "moved_to">;
  /** The SHA-256 of its content, where that is cheap to get. */
  sha256(): Promise<string | undefined>;
  /** The file's raw bytes. */
  input: Input;
  /** Set once its server has failed to give bytes of this version. An archive's further members are then not tried. */
  readError?(): unknown;
  records(readContext: ReadContext): AsyncIterable<Block>;
  /** For an upload, or a member of one: how another process finds it. */
  locator?: Locator;
  /** How much of the source has been read. `bytesRead` is for a file that another process reads. */
  progress(bytesRead?: number): Pick<Progress, "bytes_done" | "bytes_total">;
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
  /**
   * Whether `pattern` and `exclude` take a file of this name, or may take a member of it. Those left out are counted.
   * Unless `mayOpenAnyArchive`, which is the default, a pattern must name an archive for it to be opened.
   */
  isSelected?: (name: string, mayOpenAnyArchive?: boolean) => boolean;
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
  /** For a member of a ZIP: the name of the outermost archive. */
  archive?: string;
}

/** Marks the end of a poll. Everything yielded before it is committed before the handler is asked for its next item. */
export interface PollEnd {
  isPollEnd: true;
  /** The names of the files that the source has now. A failed file that is not among them is gone. */
  present?: string[];
}

/** Comes in place of a ZIP. Its listing, its members and its end follow. */
export interface ArchiveStart {
  archiveStart: Pick<SourceRecord, "name" | "version" | "content" | "modified_at" | "kept_at" | "moved_to">;
}

/** The names of all the files in a ZIP, or in a ZIP inside it. It comes before the first of them. */
export interface ArchiveListing {
  archiveListing: { name: string; names: string[] };
}

export type Member = Pick<SourceFile, "name" | "version">;

/** The archive is harvested once all of `members` are. */
export interface ArchiveEnd {
  archiveEnd: { name: string; members: Member[] };
}

/** A source's own handler yields no archive items: `unwrapping` adds them. */
export type HandlerItem = SourceFile | Failure | PollEnd | ArchiveStart | ArchiveListing | ArchiveEnd;

export function isSourceFile(item: HandlerItem): item is SourceFile {
  return "records" in item;
}

/** Yields the source files that still need harvesting. The caller commits and reports them. */
export type Handler = (context: HandlerContext) => AsyncIterable<HandlerItem>;
