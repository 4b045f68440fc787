import type { RowGroup } from "hyparquet";
import { Coverage } from "../../schema/stored/coverage.js";
import type { ConvertedRange, FileRange, RangeTasks } from "../ranges.js";
import type { Input, ReadContext } from "../read-context.js";
import { ExpansionLimit, rowCountOf } from "./expansion.js";
import { planParquet } from "./footer.js";

/** `ReadContext.rangeFindings` for Parquet. */
export interface RowsRead {
  start: number;
  end: number;
  /** The size of those rows as JSON. */
  bytes: number;
}

/** The footer has the types and each group's rows, so nothing is guessed and no task is redone. */
export async function splitParquet(
  input: Input,
  readContext: ReadContext,
  tasks: RangeTasks,
): Promise<ConvertedRange[] | undefined> {
  const expansion = new ExpansionLimit(input.size);
  const { metadata } = await planParquet(input, readContext, expansion);
  if (metadata.row_groups.some(({ num_rows }) => num_rows < 0)) return undefined;
  const ranges = rangesOf(metadata.row_groups, input.size, tasks.rangeBytes);
  if (ranges.length < 2) return undefined;

  const rowCount = rowCountOf(metadata);
  const coverage = new Coverage("record");
  const converted: ConvertedRange[] = [];
  // The error that counts is the first in the file, and not the first in time.
  for (const outcome of await Promise.allSettled(ranges.map((range) => tasks.run(range)))) {
    if (outcome.status === "rejected") throw outcome.reason;
    const { start, end, bytes } = outcome.value.rangeFindings as RowsRead;
    coverage.add({ start, end });
    expansion.add({ rows: end - start, bytes, rowsLeft: rowCount - end });
    converted.push({ report: outcome.value, lineShift: 0 });
  }
  coverage.expect(rowCount);
  return converted;
}

/** Gathers whole row groups up to `rangeBytes` before compression, since that is what the work goes with. */
function rangesOf(groups: RowGroup[], fileBytes: number, rangeBytes: number): FileRange[] {
  const ends: number[] = [];
  let rowCount = 0;
  let gathered = Infinity;
  for (const group of groups.filter(({ num_rows }) => num_rows > 0)) {
    const bytes = Number(group.total_byte_size);
    if (gathered + bytes > rangeBytes) gathered = 0;
    else ends.pop();
    gathered += bytes;
    rowCount += Number(group.num_rows);
    ends.push(rowCount);
  }
  const bytesUpTo = (row: number): number => Math.round(fileBytes * (row / rowCount));
  return ends.map((end, index) => {
    const start = ends[index - 1] ?? 0;
    return { start, end, bytes: bytesUpTo(end) - bytesUpTo(start) };
  });
}
