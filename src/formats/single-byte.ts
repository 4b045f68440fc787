import { CHUNK_BYTES, returnChunk, takeChunk } from "../lib/chunks.js";
import { iconv } from "../lib/iconv.js";
import { growTo, loadKernel } from "./kernel.js";

// iconv-lite goes from bytes to UTF-8 by way of a string, which takes longer than converting the text does.

interface Kernel {
  memory: WebAssembly.Memory;
  transcode(from: number, end: number, out: number): number;
}

/** Gives a chunk as pieces of UTF-8, or undefined if it holds a byte that the code page lacks. */
export type Transcoder = (chunk: Buffer) => Buffer[] | undefined;

const INPUT_AT = 4 * 256;
/** Bytes are copied to the kernel in pieces that stay in the processor's cache. */
const PIECE_BYTES = 32 * 1024;
const OUTPUT_AT = INPUT_AT + PIECE_BYTES + 16;
const MAX_PIECE_OUTPUT = 3 * PIECE_BYTES;

/** Undefined unless the encoding has one character for each byte, and ASCII for the first 128. */
export function singleByteTranscoder(encoding: string): Transcoder | undefined {
  const table = tableOf(encoding);
  if (!table) return undefined;
  const kernel = loadKernel("transcode") as Kernel;
  growTo(kernel.memory, OUTPUT_AT + CHUNK_BYTES + 16);
  const memory = Buffer.from(kernel.memory.buffer);
  table.copy(memory);

  /** The output goes to the end of a pooled chunk, since only a chunk's last slice can be given back. */
  function takeOutput(end: number): Buffer {
    const output = takeChunk(CHUNK_BYTES).subarray(CHUNK_BYTES - (end - OUTPUT_AT));
    memory.copy(output, 0, OUTPUT_AT, end);
    return output;
  }

  return (chunk) => {
    const pieces: Buffer[] = [];
    let end = OUTPUT_AT;
    for (let at = 0; at < chunk.length; at += PIECE_BYTES) {
      if (end - OUTPUT_AT + MAX_PIECE_OUTPUT > CHUNK_BYTES) {
        pieces.push(takeOutput(end));
        end = OUTPUT_AT;
      }
      const length = chunk.copy(memory, INPUT_AT, at, at + PIECE_BYTES);
      end = kernel.transcode(INPUT_AT, INPUT_AT + length, end);
      if (end < 0) return undefined;
    }
    // A short piece gets memory of its own size, so that many of them do not each hold a whole chunk.
    const isShort = end - OUTPUT_AT < CHUNK_BYTES / 4;
    pieces.push(isShort ? Buffer.from(memory.subarray(OUTPUT_AT, end)) : takeOutput(end));
    returnChunk(chunk);
    return pieces;
  };
}

export function isSingleByte(encoding: string): boolean {
  return tableOf(encoding) !== undefined;
}

/** Asks iconv-lite what each byte is by itself. */
function tableOf(encoding: string): Buffer | undefined {
  const table = Buffer.alloc(INPUT_AT);
  const decoder = iconv().getDecoder(encoding);
  for (let byte = 0; byte < 256; byte++) {
    const character = decoder.write(Buffer.of(byte));
    if (character.length !== 1 || (byte < 128 && character.charCodeAt(0) !== byte)) return undefined;
    if (character !== "\ufffd") table[4 * byte + 3] = table.write(character, 4 * byte);
  }
  return table;
}
