import type { ConvertedRange, RangeReport, RangeTasks } from "../formats/ranges.js";
import type { Notify, ReadContext } from "../formats/read-context.js";
import type { SourceFile } from "../handlers/handler.js";

/**
 * Converts a file as several tasks, and returns the reports that count, in the file's order. `readContext` then has the
 * whole file's inferred schema, table and assumptions, and the reader's notices. Counts and the steps' findings are in
 * the reports. Undefined means that the file must be one task, and leaves `readContext` as it was.
 */
export async function convertInRanges<Report extends RangeReport>(
  sourceFile: Pick<SourceFile, "archive" | "records">,
  readContext: ReadContext,
  tasks: RangeTasks<Report>,
): Promise<ConvertedRange<Report>[] | undefined> {
  // A member of an archive can be unpacked only from its start.
  if (sourceFile.archive !== undefined) return undefined;
  const notices: Parameters<Notify>[] = [];
  const planning: ReadContext = { ...readContext, notify: (...notice) => notices.push(notice), split: { tasks } };
  try {
    // Under `split` a reader yields no blocks.
    await sourceFile.records(planning)[Symbol.asyncIterator]().next();
    if (!planning.split!.converted) notices.length = 0;
  } finally {
    for (const notice of notices) readContext.notify(...notice);
  }
  const { converted } = planning.split!;
  if (!converted) return undefined;
  const { inferred, table, assumptions, fieldsApplied, pinsApplied, partitionKeys } = planning;
  Object.assign(readContext, { inferred, table, assumptions, fieldsApplied, pinsApplied, partitionKeys });
  return converted as ConvertedRange<Report>[];
}
