import type { Block, Reading } from "../formats/reading.js";
import type { Config } from "../schema/config.js";
import type { Progress } from "../schema/events.js";
import type { Problem } from "../schema/problem.js";
import type { Calls } from "./api/calls.js";
import type { Surroundings } from "./handler.js";

/** One walk through an API's pages, or one flush of a topic. It lands as one file, in the same commit as the position after it. */
export interface Stretch {
  /** For messages and events. */
  name: string;
  /** An empty block whose bookmark is `true` marks a place at which `save` may be called. Throws `StartOver` if it cannot resume. */
  records(reading: Reading, resumed?: Resumed): AsyncIterable<Block>;
  /** The memo holds what is new since the last call. */
  save?(): { bookmark: unknown; memo: object };
  /** Whether what was saved is still worth going on from. */
  outlives?(failure: unknown): boolean;
  /** Called once the records have been read to their end. */
  ending(): Ending;
  afterCommit?(): Promise<void>;
}

export interface Resumed {
  bookmark: unknown;
  memos: AsyncIterable<object>;
}

export interface Ending {
  position: unknown;
  /** What to remember beside the position. Undefined keeps what was remembered. */
  memory?: Iterable<object> | null;
  skipped: number;
  /** Why this is not all that the source has. */
  missing: Problem[];
  /** The source said that nothing has changed. */
  isUnchanged?: boolean;
  /** Whether the source will not give these records again, so that failing them all would only hold it up. */
  movesOn?: boolean;
}

export interface FeedContext extends Surroundings {
  config: Config;
  calls?: Calls;
  /** What the last commit left. Both change between stretches. */
  position(): unknown;
  memory(): AsyncIterable<object>;
  /** Names what to ask for the feed's progress from now on. */
  track(progress: () => Omit<Progress, "records">): void;
  /** For a preview: only the first few records are wanted, and nothing is committed. */
  isSample?: boolean;
}

/** Yields a source's stretches as they fall due. It never commits or reports. */
export type Feed = (context: FeedContext) => AsyncIterable<Stretch>;
