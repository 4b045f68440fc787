import { COMMA, LF } from "../formats/ascii.js";
import { copyInto } from "../lib/chunks.js";
import type { Output } from "../schema/config/config.js";

/** How records are laid out in an output file, before any compression. Each record has a line of its own. */
export interface OutputFormat {
  extension: string;
  /** The bytes that the format adds to the records' lines. */
  framing: { bytesPerFile: number; bytesPerRecord: number };
  /**
   * The text before a file's first record and after its last, and the separator that replaces both when files are
   * concatenated.
   */
  joint: { opening: string; closing: string; between: string };
  /** Blocks of JSON Lines, as the bytes of a file. */
  encode(blocks: AsyncIterable<Buffer>): AsyncIterable<Buffer>;
  /** Whole lines of a file, as JSON Lines. */
  decode(lines: Buffer, isFirst: boolean): Buffer;
  recordsOnLines(lines: number): number;
}

const JSON_LINES: OutputFormat = {
  extension: ".jsonl",
  framing: { bytesPerFile: 0, bytesPerRecord: 0 },
  joint: { opening: "", closing: "", between: "" },
  encode: (blocks) => blocks,
  decode: (lines) => lines,
  recordsOnLines: (lines) => lines,
};

const JSON_ARRAY: OutputFormat = {
  extension: ".json",
  framing: { bytesPerFile: 3, bytesPerRecord: 1 },
  joint: { opening: "[\n", closing: "\n]\n", between: ",\n" },
  encode: asArray,
  decode(lines, isFirst) {
    // No record is a lone bracket, or ends with a comma.
    const text = lines.toString("latin1", isFirst ? lines.indexOf(LF) + 1 : 0);
    return Buffer.from(text.replace(/(?<=^|\n)\]\n$/, "").replaceAll(",\n", "\n"), "latin1");
  },
  // The brackets have a line each, and share one when there is no record.
  recordsOnLines: (lines) => Math.max(0, lines - 2),
};

export const OUTPUT_FORMATS: Record<Output["format"], OutputFormat> = { json: JSON_ARRAY, jsonl: JSON_LINES };

async function* asArray(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let opening = "[\n";
  let joined = Buffer.alloc(0);
  for await (const lines of blocks) {
    if (lines.length === 0) continue;
    const ends: number[] = [];
    for (let end = lines.indexOf(LF); end >= 0; end = lines.indexOf(LF, end + 1)) ends.push(end);
    // The block is copied to the end of its space, and each line then moves up to make room for its comma.
    const shift = 2 + ends.length;
    if (joined.length < shift + lines.length) joined = Buffer.allocUnsafe(Math.ceil(1.25 * (shift + lines.length)));
    joined.write(opening);
    copyInto(joined, shift, lines);
    let out = opening.length;
    let start = 0;
    for (const end of ends) {
      joined.copyWithin(out, shift + start, shift + end);
      out += end - start;
      joined[out++] = COMMA;
      joined[out++] = LF;
      start = end + 1;
    }
    yield joined.subarray(0, out - 2);
    opening = ",\n";
  }
  yield Buffer.from(opening === "[\n" ? "[]\n" : "\n]\n");
}
