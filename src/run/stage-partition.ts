import { countLineEnds } from "../formats/line-ends.js";
import { LineageObserver } from "../outputs/lineage.js";
import { stageLines } from "../outputs/output.js";
import type { ParquetOptions } from "../outputs/stage-parquet.js";
import type { Stager } from "../outputs/staging.js";
import type { Output } from "../schema/config/config.js";
import type { StagedPart } from "../schema/stored/log.js";
import { PartRoom } from "./part-room.js";

/** Stages one partition's records as one file, or as several if they are more than `output.partBytes`. */
export async function stagePartition(
  stage: Stager,
  partition: string,
  lines: AsyncIterable<Buffer>,
  output: Output,
  parquet: ParquetOptions,
): Promise<StagedPart[]> {
  // Lineage moves the cuts between the parts, so they are compared with an earlier output as a whole.
  const observer = output.lineage && new LineageObserver();
  const blocks = (observer?.through(lines) ?? lines)[Symbol.asyncIterator]();
  const nextBlock = async (): Promise<Buffer | undefined> => (await blocks.next()).value as Buffer | undefined;
  let unwritten = await nextBlock();
  async function* linesOfPart(): AsyncGenerator<Buffer> {
    const room = new PartRoom(output);
    while (unwritten) {
      const all = unwritten.length;
      const taken = await room.take(unwritten, countLineEnds(unwritten));
      if (taken.end > 0) yield unwritten.subarray(0, taken.end);
      unwritten = taken.end < all ? unwritten.subarray(taken.end) : await nextBlock();
      if (taken.end < all) return;
    }
  }
  const parts: StagedPart[] = [];
  const unobserved = { ...output, lineage: undefined };
  while (unwritten) parts.push({ ...(await stageLines(stage, linesOfPart(), unobserved, parquet)), partition });
  const lineage = observer?.result();
  return parts.map((part) => ({ ...part, ...lineage }));
}
