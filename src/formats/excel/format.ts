import type { BinaryFormat } from "../format.js";
import { viaLocalCopy } from "../local-input.js";
import { COMPOUND_START } from "./errors.js";

const ZIP_START = "PK\x03\x04";
/** Where an entry's name stands in its local header. */
const NAME_OFFSET = 30;
const PACKAGE_PART = /^(?:\[Content_Types\]\.xml|_rels\/|docProps\/|customXml\/|xl\/)/;

export const excel: BinaryFormat = {
  isText: false,
  isTable: true,
  sniff(head) {
    const [before, ...entries] = head.toString("latin1").split(ZIP_START);
    const names = entries.map((entry) => entry.slice(NAME_OFFSET - ZIP_START.length));
    return before === "" && PACKAGE_PART.test(names[0] ?? "") && names.some((name) => name.startsWith("xl/"));
  },
  // Only a ZIP's directory, at its end, tells for sure. The reader also names the kinds of workbook that it refuses.
  mayAccept: (head) => [ZIP_START, COMPOUND_START].includes(head.toString("latin1", 0, 4)),
  describe: () => "an Excel workbook",
  async *read({ file, content }, readContext) {
    const { readExcel } = await import("./read-excel.js");
    yield* content.gzipped
      ? viaLocalCopy(content, (copy) => readExcel(copy, readContext))
      : readExcel(file, readContext);
  },
};
