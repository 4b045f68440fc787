import { leadingLines } from "../formats/ascii.js";
import { extraRoomFor } from "../outputs/output.js";
import { OUTPUT_FORMATS } from "../outputs/output-formats.js";
import type { Output } from "../schema/config/config.js";

/** How much more a part takes before it reaches `output.partBytes`. */
export class PartRoom {
  private readonly bytesPerRecord: number;
  private bytesLeft: number;
  private isEmpty = true;
  private hasExtraRoom = false;

  /** `addedPerRecord` is what each record grows by before it is written. */
  constructor(
    private readonly output: Output,
    addedPerRecord = 0,
  ) {
    const { bytesPerFile, bytesPerRecord } = OUTPUT_FORMATS[output.format].framing;
    this.bytesPerRecord = bytesPerRecord + addedPerRecord;
    this.bytesLeft = (output.partBytes ?? Infinity) - bytesPerFile;
  }

  /** Makes room for the first of the `count` records in `lines`. Says how many fit, and where those end. */
  async take(lines: Buffer, count: number): Promise<{ count: number; end: number }> {
    if (count === 0) return { count, end: lines.length };
    const fits = (records: number, bytes: number): boolean =>
      // A record that is larger than a part gets one to itself.
      bytes + records * this.bytesPerRecord <= this.bytesLeft || (this.isEmpty && records === 1);
    if (!this.hasExtraRoom && !fits(count, lines.length)) {
      this.bytesLeft += await extraRoomFor(lines, this.output);
      this.hasExtraRoom = true;
    }
    const taken = fits(count, lines.length) ? { count, end: lines.length } : leadingLines(lines, fits);
    this.bytesLeft -= taken.end + taken.count * this.bytesPerRecord;
    if (taken.count > 0) this.isEmpty = false;
    return taken;
  }
}
