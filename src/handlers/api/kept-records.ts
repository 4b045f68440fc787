import type { Block } from "../../formats/read-context.js";

/** Gathers some of a block's records into a new block, without decoding them. */
export class KeptRecords {
  /** Each kept record's index in the source block. */
  private readonly indexes: number[] = [];
  /** The byte ranges of kept records that follow each other. */
  private readonly runs: { start: number; end: number }[] = [];
  private noted = 0;

  constructor(private readonly block: Block) {}

  get count(): number {
    return this.indexes.length;
  }

  /** Call it for each record in turn. `lineEnd` is the position of its LF. */
  note(isKept: boolean, start: number, lineEnd: number): void {
    const index = this.noted++;
    if (!isKept) return;
    this.indexes.push(index);
    const run = this.runs.at(-1);
    if (run?.end === start) run.end = lineEnd + 1;
    else this.runs.push({ start, end: lineEnd + 1 });
  }

  toBlock(): Block {
    const { block, indexes } = this;
    const pieces = this.runs.map(({ start, end }) => block.lines.subarray(start, end));
    const lines = pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
    return { lines, count: indexes.length, rejects: [], origin: (index) => block.origin(indexes[index]!) };
  }
}
