/** A part of a file that one task converts. It is plain data, and the same file and config give the same ranges. */
export interface FileRange {
  /** Where it starts and ends: about these bytes of a text file, or exactly these rows of a Parquet file. */
  start: number;
  end: number;
  /** About how many of the file's bytes it stands for. The first attempts at a file's ranges add up to its size. */
  bytes: number;
  /** What else its format's reader is told. */
  given?: unknown;
}

/** What a task says of its range. */
export interface RangeReport {
  /** The task's `ReadContext.rangeFindings`, once it has taken all blocks. It survives `JSON.stringify`. */
  rangeFindings?: unknown;
}

/** How a file's ranges are converted. */
export interface RangeTasks<Report extends RangeReport = RangeReport> {
  /** About how many bytes a range should have. */
  rangeBytes: number;
  /**
   * Reads the file with `ReadContext.range` set, and with the inferred schema from before the file. It is called for all
   * ranges of a round at once, and again for a range whose guess was wrong. It throws what the read throws, code included.
   * A wrong guess may give any number of rejects, so `max_rejects` is judged only on the reports that are kept.
   */
  run(range: FileRange): Promise<Report>;
}

/** A report that is kept. In order, these hold each of the file's records once. */
export interface ConvertedRange<Report extends RangeReport = RangeReport> {
  report: Report;
  /** What to add to `position.line` of its rejects, since a task does not know how many lines precede it. */
  lineShift: number;
}
