/** A table pipeline's position, in a commit's `advance.position`. */
export interface StoredTablePosition {
  basis: string;
  order?: string[];
  types?: [type: number, modifier: number][];
  floor?: string[];
  top?: { cursor: string; relation: string | null; file: string | null; witness?: string };
  /** The cursors of the first and the last row of the commit that led here. */
  extent?: [lowest: string, highest: string];
  marks: { cursor: string; open: string[]; seenAt?: number }[];
}

/** One line of a table pipeline's source state. */
export interface StoredTableStateLine {
  /** The cursor and key of each stored row above the low watermark, as JSON. */
  places?: string[];
  /** The ranges of cursors below the low watermark that a late row may still take. */
  gaps?: [from: string, to: string][];
}
