import { quote } from "../../lib/words.js";
import type { ReplyTraits, TextFormat } from "../format.js";
import { checkEmptyCsv } from "./empty-reply.js";
import { readCsv } from "./read-csv.js";

export const csv: TextFormat & { replies: ReplyTraits } = {
  isText: true,
  isTable: true,
  sniff: () => true,
  describe(head) {
    const [firstLine = ""] = head
      .toString()
      .trimStart()
      .split(/[\r\n]/);
    return `CSV or plain text, which starts with ${quote(firstLine, 40)}`;
  },
  read: ({ text }, readContext) => readCsv(text, readContext),
  replies: {
    infersTypes: true,
    mayBeBlank: true,
    checkEmpty: (before, { table }) => checkEmptyCsv(before, table),
  },
};
