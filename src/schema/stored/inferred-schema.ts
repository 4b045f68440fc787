export type DecimalMark = "." | ",";
export type DateOrder = "dmy" | "mdy";

export interface InferredColumn {
  name: string;
  /** Absent until a file's values determine the type. */
  type?: string;
  decimal?: DecimalMark;
  date_order?: DateOrder;
  /** Different files have proved conflicting interpretations of the column. */
  contested?: true;
  /** The column is text only because of stray values among typed ones, or of values that may be codes. */
  mixed?: true;
}

export interface InferredElement {
  name: string;
  array?: true;
  object?: true;
  children?: InferredElement[];
}

/** The schema inferred from a pipeline's earlier files. Later files inherit it. */
export interface InferredSchema {
  columns?: InferredColumn[];
  /** False when the last CSV file had no header. */
  header?: boolean;
  delimiter?: string;
  /** What later CSV files inherit their decimal marks and date orders from. */
  proofs?: Proof[];
  /** The code page of the last non-Unicode file whose encoding was detected with confidence. */
  encoding?: string;
  elements?: InferredElement[];
  /** The type of each key of `key=value` folders. */
  partitions?: { name: string; type: "integer" | "string" }[];
}

/** A decimal mark or date order that a column's values have shown. A guess or a setting is no proof. */
export interface Proof {
  column: string;
  /** The separator of the files that it holds for. */
  delimiter: string;
  key: "decimal" | "date_order";
  /** Absent once different files have proved conflicting values. */
  value?: string;
  /** Taken from an older inferred schema, which did not distinguish proofs from guesses. */
  isUnsure?: true;
}

/** Something about a column that its file's own values did not decide. */
export interface Assumption {
  column: string;
  /** The file's separator. */
  delimiter: string;
  key: "type" | "decimal" | "date_order";
  /** Absent if nothing decided it, so that the values stayed as typed or were rejected. */
  value?: string;
}

export interface CsvDialect {
  /** Empty for one column, and `whitespace` for aligned text, with or without `widths`. */
  delimiter: string;
  /** Each cell's width in characters, in fixed-width text. */
  widths?: number[];
  /** The widths were found in the file. The last cell then runs to the line's end, and no word may span two cells. */
  hasGuessedWidths?: true;
  /** Empty when cells are never quoted. */
  quote: string;
  escape: "double" | "backslash";
  trim: boolean;
  /** The text was made from a workbook's sheet, and its text cells are marked. */
  isSheet?: true;
}

/** What it takes to read a CSV file's rejected rows again without the file. */
export interface CsvTable {
  dialect: CsvDialect;
  /** In the file's order; null for a column that has neither name nor values. */
  columns: (InferredColumn | null)[];
  /** The file had several sheets, so each reject has a table of its own. */
  isInRejects?: true;
}
