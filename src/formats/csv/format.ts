import { quote } from "../../lib/words.js";
import type { ReplyTraits, TextFormat } from "../format.js";
import { checkEmptyCsv } from "./empty-reply.js";
import { readCsvRange, splitCsv } from "./ranges.js";
import { readCsv } from "./read-csv.js";

/** Valid JSON, but no record. */
const SINGLE_VALUE = /^\s*(?:-?\d[\d.eE+-]*|true|false|null|"[^"\n]*")\s*$/;

export const csv: TextFormat & { replies: ReplyTraits } = {
  isText: true,
  isTable: true,
  sniff: () => true,
  describe(head) {
    const [firstLine = ""] = head
      .toString()
      .trimStart()
      .split(/[\r\n]/);
    if (SINGLE_VALUE.test(head.toString()))
      return `only the value ${quote(firstLine.trim(), 40)}, with no record around it`;
    return `CSV or plain text, which starts with ${quote(firstLine, 40)}`;
  },
  read: ({ text }, readContext) =>
    readContext.range ? readCsvRange(text, readContext.range, readContext) : readCsv(text, readContext),
  split: ({ text }, readContext, tasks) => splitCsv(text, readContext, tasks),
  replies: {
    infersTypes: true,
    mayBeBlank: true,
    checkEmpty: (before, { table }) => checkEmptyCsv(before, table),
  },
};
