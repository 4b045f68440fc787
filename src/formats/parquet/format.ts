import type { BinaryFormat } from "../format.js";
import { viaLocalCopy } from "../local-input.js";

export const parquet: BinaryFormat = {
  isText: false,
  isTable: true,
  sniff: (head) => /^PAR[1E]$/.test(head.toString("latin1", 0, 4)) && head.includes(0),
  describe: () => "Parquet",
  async split({ file, content }, readContext, tasks) {
    if (content.gzipped) return undefined;
    const { splitParquet } = await import("./ranges.js");
    return splitParquet(file, readContext, tasks);
  },
  async *read({ file, content }, readContext) {
    const { readParquet } = await import("./read-parquet.js");
    yield* content.gzipped
      ? viaLocalCopy(content, (copy) => readParquet(copy, readContext, file.size))
      : readParquet(file, readContext, file.size);
  },
};
