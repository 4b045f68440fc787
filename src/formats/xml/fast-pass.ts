import { isDeepStrictEqual } from "node:util";
import { MIB } from "../../lib/limits.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { lineFinder, SPACE } from "../ascii.js";
import { convertText, type Strategy, type TextBlock } from "../blocks/text-blocks.js";
import type { Block, ReadContext, Tuning } from "../read-context.js";
import type { Text } from "../text.js";
import type { Guess, XmlJob, XmlResult } from "./block.js";
import { type Run, type Scope, xmlKernel } from "./kernel.js";
import { GREATER, SLICE_BYTES, XmlParser, type XmlPassOptions } from "./parser.js";
import { ShapeTable } from "./shape-table.js";

/** What takes a pass's records. */
export interface RecordTarget {
  counter: Pick<ReadContext, "decoded">;
  /** The steps that threads may apply. */
  steps?: () => unknown[] | undefined;
}

const SLASH = 0x2f;
/** A new `ShapeTable` waits until this many bytes have been read for each shape, so that making tables stays cheap. */
const BYTES_A_SHAPE = 256;
/** A shorter run does not pay for the change from saxes to the kernel and back. */
const MIN_RUN_BYTES = 128;
const TURNS_A_LEAP = 16;

/**
 * A pass in which saxes and the kernel take turns. saxes reads until it is between two elements outside the records.
 * The kernel reads siblings from there for as long as it can, and saxes skips those. Threads run the kernel ahead, on a
 * guess at the state in which each block starts. A block whose guess was wrong is read again on this thread.
 */
export class FastPass {
  private readonly parser: XmlParser;
  private table: ShapeTable;
  /** The records that this thread has made and not yet yielded, and their lines. */
  private readonly out = new OutputBuffer();
  private recordLines: number[] = [];
  /** The bytes that have been read since the table was made. */
  private tableAge = 0;
  /** The turns that saxes has had since the kernel last got far. */
  private turns = 0;
  /** The longest run in the last block. The coming blocks are expected to start with more such siblings. */
  private model?: { bytes: number; guess: Guess; startTag: string };

  constructor(
    private readonly options: XmlPassOptions,
    private readonly target?: RecordTarget,
  ) {
    const onRecord = (json: string, line: number): void => {
      this.out.write(`${json}\n`);
      this.recordLines.push(line);
    };
    this.parser = new XmlParser(options, target && onRecord);
    this.table = new ShapeTable(options.top, options.path);
  }

  async *read(text: Text, tuning: Tuning): AsyncGenerator<Block> {
    const strategy: Strategy<XmlJob, XmlResult> = {
      // The kernel checks no limit, so a block must be smaller than a large record.
      blockBytes: () => Math.min(tuning.blockBytes, MIB),
      cut: (window, from) => (this.model ? cutBefore(this.model.startTag, window, from) : from),
      setup: () => this.table.setup,
      job: (window) => ({ ...window, guess: this.model?.guess }),
      accept: () => true,
    };
    const blocks = convertText(text, { offset: 0, line: 1 }, strategy, tuning, this.target?.steps?.());
    for await (const block of blocks) yield* this.readBlock(block);
    this.parser.end();
    yield this.takeRecords();
  }

  private *readBlock({ result, input, lines, stepped }: TextBlock<XmlResult>): Generator<Block> {
    const { parser, out } = this;
    const { guess, run } = result;
    const bytes = input.subarray(0, result.consumed);
    let at = 0;
    if (this.model) this.model.bytes = 0;
    if (run && guess!.version === parser.shapeChanges && isDeepStrictEqual(guess!.scope, this.scope())) {
      const firstLine = parser.line;
      this.skip(run, guess!.scope);
      yield { ...this.blockOf(lines, run.recordLines, firstLine), stepped };
      at = run.bytes;
    }
    while (at < bytes.length) {
      at += this.convert(bytes, at);
      if (at < bytes.length) at += this.parse(bytes.subarray(at, at + SLICE_BYTES));
      if (out.length >= MIB) yield this.takeRecords();
    }
    if (out.length > 0) yield this.takeRecords();
  }

  /** The scope in which the kernel can go on from here, if it can. */
  private scope(): Scope | undefined {
    const { parentOfNext, shapeChanges, nils, writesRecords } = this.parser;
    if (!parentOfNext) return undefined;
    if (this.table.version !== shapeChanges) {
      const { top, path } = this.options;
      if (this.tableAge < BYTES_A_SHAPE * top.paths) return undefined;
      this.table = new ShapeTable(top, path, shapeChanges);
      this.tableAge = 0;
      this.model = undefined;
    }
    return { parent: this.table.indexes.get(parentOfNext)!, xsiPrefixes: nils.xsiPrefixes(), writesRecords };
  }

  /** The kernel's turn. Returns how many bytes it has read. */
  private convert(bytes: Buffer, from: number): number {
    const scope = this.scope();
    const run = scope && xmlKernel().convert(this.table.setup, bytes, from, scope, this.out);
    if (!run) return 0;
    const firstLine = this.parser.line;
    for (const line of run.recordLines) this.recordLines.push(firstLine + line);
    this.skip(run, scope);
    return run.bytes;
  }

  private skip(run: Run, scope: Scope): void {
    const { shapes, version } = this.table;
    const { bytes, lastSibling } = run;
    this.parser.skip(run.extent);
    for (const index of run.outerShapes) shapes[index]!.count++;
    this.tableAge += bytes;
    if (bytes >= MIN_RUN_BYTES) this.turns = 0;
    if (lastSibling > 0 && bytes > (this.model?.bytes ?? 0))
      this.model = { bytes, guess: { version, scope }, startTag: `<${shapes[lastSibling]!.name}` };
  }

  /** The turn of saxes: it reads to the end of a tag, that of the open record if there is one. Returns how far. */
  private parse(slice: Buffer): number {
    const record = this.parser.openRecord;
    const from = leapAt(++this.turns);
    const tag = record ? slice.indexOf(`</${record.name}`, from) : from;
    const tagEnd = tag < 0 ? -1 : slice.indexOf(GREATER, tag);
    const length = tagEnd < 0 ? slice.length : tagEnd + 1;
    this.parser.write(slice.subarray(0, length));
    this.tableAge += length;
    return length;
  }

  private takeRecords(): Block {
    const block = this.blockOf(this.out.contents(), this.recordLines, 0);
    this.out.length = 0;
    this.recordLines = [];
    return block;
  }

  private blockOf(lines: Buffer, recordLines: ArrayLike<number>, firstLine: number): Block {
    const counter = this.target?.counter ?? { decoded: 0 };
    const firstRecord = counter.decoded + 1;
    counter.decoded += recordLines.length;
    const lineAt = lineFinder(lines);
    return {
      lines,
      count: recordLines.length,
      rejects: [],
      origin: (index) => ({
        position: { line: firstLine + recordLines[index]!, record: firstRecord + index },
        raw: lineAt(index),
      }),
    };
  }
}

/** Short turns are slow. So while the kernel gets nowhere, saxes now and then reads this far without a stop. */
function leapAt(turn: number): number {
  if (turn % TURNS_A_LEAP !== 0) return 0;
  return Math.min(MIN_RUN_BYTES * 2 ** (turn / TURNS_A_LEAP), SLICE_BYTES / 2);
}

/** Finds the last start tag of this name up to `from`, and cuts after the markup that precedes it. */
function cutBefore(startTag: string, window: Buffer, from: number): number {
  const length = Buffer.byteLength(startTag);
  for (let at = window.lastIndexOf(startTag, from); at > 0; at = window.lastIndexOf(startTag, at - 1)) {
    const next = window[at + length] ?? 0;
    if (next !== GREATER && next !== SLASH && next > SPACE) continue;
    let cut = at;
    while (cut > 1 && window[cut - 1]! <= SPACE) cut--;
    if (window[cut - 1] === GREATER) return cut;
  }
  return from;
}
