import { EACH } from "../../lib/path.js";
import type { JsonDocument } from "./lookup.js";

/** Which element holds the records in `[{"page": 1, "total": 12}, [records]]` or `[[records], 12]`. Undefined for any other document. */
export function wrappedListIndex(document: JsonDocument): number | undefined {
  const marks = document.elementMarks(4);
  if (marks.length < 2 || marks.length > 3) return undefined;
  const lists = marks.filter((mark) => mark === "[").length;
  const hasRecords = lists === 1 && document.keys([EACH, EACH]).length > 0;
  const pageKeys = document.keys([EACH]).filter((key) => /^(pages?|per_?page|total)$/i.test(key));
  const isEmptyPage = pageKeys.length > 1 && (lists === 1 || marks.includes("n"));
  if (!hasRecords && !isEmptyPage) return undefined;
  return marks.indexOf(lists === 1 ? "[" : "n");
}
