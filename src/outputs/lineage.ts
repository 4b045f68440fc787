import { createHash } from "node:crypto";
import { CLOSE_BRACE, COMMA, LF } from "../formats/ascii.js";
import { JsonCursor } from "../formats/json/cursor.js";
import { type Lineage, LINEAGE_KEY, type StagedLineage } from "../schema/stored/lineage.js";
import { OutputBuffer, Snippets } from "../workers/output-buffer.js";

const MEMBER_START = `"${LINEAGE_KEY}":`;
const MEMBER_START_BYTES = Buffer.from(`${MEMBER_START}{"source":`);
const RECORD_END = "}}\n";
const MOST_DIGITS = String(Number.MIN_SAFE_INTEGER).length;

/** Adds lineage to records as their last member, without parsing them. Each must be an object that has none. */
export class Stamper {
  /** The most that a record grows by. */
  readonly bytesPerRecord: number;
  private readonly member: Snippets;
  private readonly out = new OutputBuffer();
  private given?: StagedLineage["sequences"];

  /** `take` reserves so many consecutive sequence numbers, and returns the first. */
  constructor(
    { source, run_id, at }: Omit<Lineage, "sequence">,
    private readonly take: (count: number) => number,
  ) {
    const upToSequence = `${MEMBER_START}${JSON.stringify({ source, run_id, at }).slice(0, -1)},"sequence":`;
    this.member = new Snippets([upToSequence]);
    this.bytesPerRecord = ",".length + Buffer.byteLength(upToSequence) + MOST_DIGITS + "}".length;
  }

  /** The lowest and the highest number that it has given to a record. */
  get sequences(): StagedLineage["sequences"] {
    return this.given;
  }

  /** The result's memory is reused by the next call. */
  stamp(lines: Buffer, count: number): Buffer {
    const { out, member } = this;
    out.length = 0;
    // A snippet is copied in whole words.
    out.reserve(lines.length + count * this.bytesPerRecord + 8);
    const { bytes, view } = out;
    // The lines go to the end of the room in one piece, since a copy within a buffer costs less than one between two.
    let start = count * this.bytesPerRecord + 8;
    bytes.set(lines, start);
    let at = 0;
    let sequence = this.take(count);
    this.given = [this.given?.[0] ?? sequence, sequence + count - 1];
    for (let i = 0; i < count; i++) {
      const closingBrace = bytes.indexOf(LF, start) - 1;
      bytes.copyWithin(at, start, closingBrace);
      at += closingBrace - start;
      if (closingBrace - start > 1) bytes[at++] = COMMA;
      at = member.copy(0, view, at);
      const end = `${sequence++}${RECORD_END}`;
      for (let j = 0; j < end.length; j++) bytes[at++] = end.charCodeAt(j);
      start = closingBrace + 2;
    }
    return bytes.subarray(0, at);
  }
}

/** Where the value of a record's `_harvester` starts and ends. */
function placeIn(record: Buffer): { start: number; end: number } | undefined {
  const member = record.lastIndexOf(MEMBER_START_BYTES);
  if (member >= 0) {
    const cursor = new JsonCursor(record, member + MEMBER_START.length);
    cursor.skip();
    if (cursor.at === record.length - 1) return { start: member + MEMBER_START.length, end: cursor.at };
  }
  // In Parquet, the columns that came later follow it.
  const cursor = new JsonCursor(record);
  let place: { start: number; end: number } | undefined;
  if (!cursor.isObject) return undefined;
  cursor.eachMember((key) => {
    if (key !== LINEAGE_KEY || !cursor.isObject) return;
    const start = cursor.at;
    cursor.skip();
    place = { start, end: cursor.at };
  });
  return place;
}

export function lineageOf(record: Buffer): Lineage | undefined {
  const place = placeIn(record);
  return place && (JSON.parse(record.toString("utf8", place.start, place.end)) as Lineage);
}

/** JSON Lines with each record's lineage as `change` gives it. Gives `lines` itself if nothing has changed. */
export function withChangedLineage(lines: Buffer, change: (lineage: Lineage) => Lineage): Buffer {
  const pieces: Buffer[] = [];
  let copied = 0;
  for (let at = 0, end; at < lines.length; at = end + 1) {
    end = lines.indexOf(LF, at);
    const place = placeIn(lines.subarray(at, end));
    if (!place) continue;
    const lineage = JSON.parse(lines.toString("utf8", at + place.start, at + place.end)) as Lineage;
    const changed = change(lineage);
    if (changed === lineage) continue;
    pieces.push(lines.subarray(copied, at + place.start), Buffer.from(JSON.stringify(changed)));
    copied = at + place.end;
  }
  return copied === 0 ? lines : Buffer.concat([...pieces, lines.subarray(copied)]);
}

/** Finds what `StagedLineage` says of a file's records, which come in the order of their `sequence`. */
export class LineageObserver {
  private readonly hash = createHash("sha256");
  private readonly bare = new OutputBuffer();
  private first?: number;
  private last?: number;

  async *through(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const lines of blocks) {
      if (lines.length > 0) this.observe(lines);
      yield lines;
    }
  }

  result(): StagedLineage {
    const { first, last } = this;
    const sequences: StagedLineage["sequences"] = first === undefined || last === undefined ? undefined : [first, last];
    return { bare_sha256: this.hash.digest("hex"), sequences };
  }

  private observe(lines: Buffer): void {
    this.first ??= lineageOf(lines.subarray(0, lines.indexOf(LF)))?.sequence;
    this.last = lineageOf(lines.subarray(lines.lastIndexOf(LF, -2) + 1, -1))?.sequence;
    this.bare.length = 0;
    this.bare.add(lines);
    const { bytes } = this.bare;
    const text = lines.toString("latin1");
    let kept = 0;
    for (let at = 0, end; at < text.length; at = end + 1) {
      end = text.indexOf("\n", at);
      const member = text.slice(at, end).lastIndexOf(MEMBER_START);
      const bareEnd = member < 0 ? end : at + member;
      bytes.copyWithin(kept, at, bareEnd);
      kept += bareEnd - at;
      bytes[kept++] = CLOSE_BRACE;
    }
    this.hash.update(bytes.subarray(0, kept));
  }
}

/** The lowest and the highest `sequence` in these files. */
export function sequencesIn(parts: StagedLineage[]): StagedLineage["sequences"] {
  const ranges = parts.flatMap(({ sequences }) => (sequences ? [sequences] : []));
  if (ranges.length === 0) return undefined;
  return ranges.reduce((a, b) => [Math.min(a[0], b[0]), Math.max(a[1], b[1])]);
}
