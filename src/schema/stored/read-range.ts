import type { TopicPosition } from "./topic.js";

/** Where the range that a stream has read starts. Its position says where that range ends. */
export interface ReadRange {
  cursor?: CursorStart;
  /** The start of an API's earliest time window. */
  window?: string;
  /** The first offsets, by topic. A partition that is not listed was read from offset 0. */
  topics?: Record<string, TopicPosition>;
  table?: TableStart;
}

export interface CursorStart {
  path: string;
  /** As JSON text. Absent if the API was asked for everything. */
  from?: string;
  /** Whether records with exactly that cursor were read. Some APIs give only those after it. */
  is_included?: true;
}

export interface TableStart {
  table: string;
  cursor: string;
  /** Absent if the table was read from its lowest cursor. */
  from?: string;
  is_included?: true;
}
