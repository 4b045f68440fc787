import { LF } from "../formats/ascii.js";
import { copyWithCommas } from "../formats/line-ends.js";
import type { Output } from "../schema/config/config.js";

export interface OutputFormat {
  extension: string;
  /** The bytes that the format adds to the records' lines. */
  framing: { bytesPerFile: number; bytesPerRecord: number };
}

/** How records are laid out in a JSON file, before any compression. Each record has a line of its own. */
export interface TextFormat extends OutputFormat {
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

const JSON_LINES: TextFormat = {
  extension: ".jsonl",
  framing: { bytesPerFile: 0, bytesPerRecord: 0 },
  joint: { opening: "", closing: "", between: "" },
  encode: (blocks) => blocks,
  decode: (lines) => lines,
  recordsOnLines: (lines) => lines,
};

const JSON_ARRAY: TextFormat = {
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

export type TextFormatName = Exclude<Output["format"], "parquet">;

export const TEXT_FORMATS: Record<TextFormatName, TextFormat> = { json: JSON_ARRAY, jsonl: JSON_LINES };

export const OUTPUT_FORMATS: Record<Output["format"], OutputFormat> = {
  ...TEXT_FORMATS,
  parquet: { extension: ".parquet", framing: { bytesPerFile: 0, bytesPerRecord: 0 } },
};

async function* asArray(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let opening = "[\n";
  let joined = Buffer.alloc(0);
  for await (const lines of blocks) {
    if (lines.length === 0) continue;
    const mostBytes = opening.length + 2 * lines.length;
    if (joined.length < mostBytes) joined = Buffer.allocUnsafe(Math.ceil(1.25 * mostBytes));
    joined.write(opening);
    const end = copyWithCommas(joined, opening.length, lines);
    // The last record gets its comma from the next block, if there is one.
    yield joined.subarray(0, end - ",\n".length);
    opening = ",\n";
  }
  yield Buffer.from(opening === "[\n" ? "[]\n" : "\n]\n");
}
