import { copyInto } from "../../lib/chunks.js";
import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { LF } from "../ascii.js";
import { growTo } from "../kernel.js";
import { isAligned } from "./aligned-cells.js";
import type { Layout } from "./table-layout.js";

export interface AlignedKernel {
  memory: WebAssembly.Memory;
  alignedLineCount: { value: number };
  configureAligned(widths: number, cells: number, areGuessed: boolean, quote: number, comment: number): void;
  delimitLines(from: number, end: number, out: number, index: number): number;
}

const TAB_SEPARATED: CsvDialect = { delimiter: "\t", quote: '"', escape: "double", trim: true };
/** The kernel reads and writes sixteen bytes at a time. */
const MARGIN = 64;

/** The dialect of the text that the kernel copies rows from. */
export function kernelDialect(dialect: CsvDialect): CsvDialect {
  return isAligned(dialect) ? TAB_SEPARATED : dialect;
}

/** A block of aligned text, rewritten as tab-separated text in the kernel's memory. Both have the same lines. */
export class AlignedBlock {
  /** The size of the rewritten text. */
  readonly length: number;
  /** For each line: its start and end in the block, and its address in the kernel's memory. */
  private readonly index: Int32Array;

  constructor(
    kernel: AlignedKernel,
    private readonly block: Buffer,
    private readonly outAt: number,
    { dialect, names, comment = "" }: Layout,
  ) {
    const { widths = [], hasGuessedWidths = false } = dialect;
    const widthsAt = MARGIN * Math.ceil((outAt + 3 * block.length) / MARGIN + 1);
    const inputAt = widthsAt + 4 * widths.length;
    const indexAt = MARGIN * Math.ceil((inputAt + block.length) / MARGIN + 1);
    growTo(kernel.memory, indexAt + 12 * (block.length + 1));
    const memory = Buffer.from(kernel.memory.buffer);
    new Int32Array(memory.buffer, widthsAt).set(widths);
    memory[inputAt + copyInto(memory, inputAt, block)] = LF;
    const [quoteByte = -1] = Buffer.from(dialect.quote);
    const [commentByte = -1] = Buffer.from(comment);
    const cells = widths.length || names.length;
    kernel.configureAligned(widths.length > 0 ? widthsAt : 0, cells, hasGuessedWidths, quoteByte, commentByte);
    this.length = kernel.delimitLines(inputAt, inputAt + block.length, outAt, indexAt) - outAt;
    this.index = new Int32Array(memory.buffer, indexAt, 3 * kernel.alignedLineCount.value).slice();
  }

  /** Where a line starts in the kernel's memory. */
  addressOf(line: number): number {
    return this.index[3 * line + 2] ?? this.outAt + this.length;
  }

  /** Where a line starts in the block. */
  offsetOf(line: number): number {
    return this.index[3 * line] ?? this.block.length;
  }

  /** The first line that starts at `offset` or later. */
  lineFrom(offset: number): number {
    let line = this.index.length / 3;
    while (line > 0 && this.offsetOf(line - 1) >= offset) line--;
    return line;
  }

  /** Changes the starts and ends of the kernel's origins to those in the block. */
  restoreOrigins(origins: Int32Array): void {
    for (let at = 0; at < origins.length; at += 3) {
      const entry = 3 * origins[at + 2]!;
      origins[at] = this.index[entry]!;
      origins[at + 1] = this.index[entry + 1]!;
    }
  }
}
