import { leadingLines } from "../formats/ascii.js";
import { countLineEnds } from "../formats/line-ends.js";
import { LineageObserver } from "../outputs/lineage.js";
import { extraRoomFor, stageLines } from "../outputs/output.js";
import { OUTPUT_FORMATS } from "../outputs/output-formats.js";
import type { ParquetOptions } from "../outputs/stage-parquet.js";
import type { Stager } from "../outputs/staging.js";
import type { Output } from "../schema/config/config.js";
import type { StagedPart } from "../schema/stored/log.js";

/** Stages one partition's records as one file, or as several if they are more than `output.partBytes`. */
export async function stagePartition(
  stage: Stager,
  partition: string,
  lines: AsyncIterable<Buffer>,
  output: Output,
  parquet: ParquetOptions,
): Promise<StagedPart[]> {
  const { bytesPerFile, bytesPerRecord } = OUTPUT_FORMATS[output.format].framing;
  // Lineage moves the cuts between the parts, so they are compared with an earlier output as a whole.
  const observer = output.lineage && new LineageObserver();
  const blocks = (observer?.through(lines) ?? lines)[Symbol.asyncIterator]();
  const nextBlock = async (): Promise<Buffer | undefined> => (await blocks.next()).value as Buffer | undefined;
  let unwritten = await nextBlock();
  async function* linesOfPart(): AsyncGenerator<Buffer> {
    let room = (output.partBytes ?? Infinity) - bytesPerFile;
    let hasExtraRoom = false;
    for (let isEmpty = true; unwritten; isEmpty = false) {
      const all = unwritten.length;
      const count = room === Infinity ? 0 : countLineEnds(unwritten);
      const fits = (records: number, bytes: number): boolean =>
        bytes + records * bytesPerRecord <= room || (isEmpty && records === 1);
      if (!hasExtraRoom && !fits(count, all)) {
        room += await extraRoomFor(unwritten, output);
        hasExtraRoom = true;
      }
      const taken = fits(count, all) ? { count, end: all } : leadingLines(unwritten, fits);
      room -= taken.end + taken.count * bytesPerRecord;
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
