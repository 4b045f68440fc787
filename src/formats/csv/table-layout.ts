import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import type { Kind } from "./cell-heuristics.js";
import type { RowStart } from "./rows.js";

/** Where a file's table is and what it looks like, found from its first rows. */
export interface Layout {
  dialect: CsvDialect;
  comment?: string;
  /** Where the data starts. */
  start: RowStart;
  /** One for each column; "" where the file gives none. */
  names: string[];
  hasHeader: boolean;
  /** The file has only a title and notes, and the title stands in for the names. */
  isEmptyReport?: true;
  /** Each row's first cell names its type, and the types have different cells. All columns are text. */
  hasRecordTypes?: true;
  /** Many cells are empty, so a row with no values is not unusual. */
  isSparse?: boolean;
  /** A row with fewer cells is short. */
  width: number;
  /** The most cells that an ordinary row has, counting empty ones at its end. */
  usualCells: number;
  /** How many cells most rows have. */
  commonCells: number;
  kinds: (Kind | undefined)[];
  /** Whether the last column is nearly always empty, so that a stray separator would push out only an empty cell. */
  endsEmpty?: boolean;
  /** The lines above the data, which a paged export repeats. */
  topLines: string[];
  /** The first data rows, and whether they are all there is. */
  sample: { rows: string[][]; isWhole: boolean };
}
