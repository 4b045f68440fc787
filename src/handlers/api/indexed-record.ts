import { LF } from "../../formats/ascii.js";
import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import { type JsonTree, parseTree } from "../../formats/json/tree.js";
import type { Content } from "../dedupe-index.js";
import { CanonicalWriter } from "./canonical-writer.js";
import { type ComparedFields, ParsedRecord, type RecordView } from "./record-view.js";

const { ARRAY, INPUT, OBJECT } = layout;

/** Lines are taken in pieces that stay in the processor's cache. */
const PIECE_BYTES = 32 * 1024;
/** The canonical form of a longer record might not fit the output area: at worst, `1,` becomes `null,`. */
const MAX_PIECE_BYTES = (layout.OUTPUT_END - layout.OUTPUT) / 3;

/** Gets a record and where its line starts and ends. Without `record`, the line must be parsed. */
export type RecordVisitor = (record: RecordView | undefined, start: number, end: number) => void;

/** The fast path of `RecordView`: one scan of a JSON record's bytes, and no tree. */
class IndexedRecord implements RecordView {
  private readonly record = new LazyRecord();
  private readonly writer = new CanonicalWriter(this.record);

  forEach(lines: Buffer, visit: RecordVisitor): void {
    for (let start = 0, end; start < lines.length; start = end) {
      end = Math.max(lines.lastIndexOf(LF, start + PIECE_BYTES), lines.indexOf(LF, start)) + 1;
      if (end - start > MAX_PIECE_BYTES) visit(undefined, start, end - 1);
      else this.visitPiece(lines.subarray(start, end), start, visit);
    }
  }

  valueAt(keys: readonly string[]): JsonTree | undefined {
    const { record } = this;
    let node = ROOT;
    for (const key of keys) {
      if (record.kindOf(node) === ARRAY) return this.parsed().valueAt(keys);
      node = this.memberOf(node, key);
      if (node === ABSENT) return undefined;
    }
    const kind = record.kindOf(node);
    return kind === ARRAY || kind === OBJECT ? this.parsed().valueAt(keys) : record.json(node);
  }

  asSent(value: JsonTree): JsonTree {
    return value;
  }

  canonical(fields?: ComparedFields): Content {
    return this.writer.write(fields?.selection) ?? this.parsed().canonical(fields);
  }

  private visitPiece(piece: Buffer, offset: number, visit: RecordVisitor): void {
    const { record } = this;
    record.load(piece);
    for (let start = 0, end; start < piece.length; start = end + 1) {
      const indexedTo = record.index(INPUT + start);
      end = indexedTo === 0 ? piece.indexOf(LF, start) : indexedTo - INPUT;
      visit(indexedTo === 0 ? undefined : this, offset + start, offset + end);
    }
  }

  /** By name, since a `Key` would keep each pipeline's names in the shared record for ever. */
  private memberOf(object: JsonNode, name: string): JsonNode {
    const { record } = this;
    for (let member = record.first(object); member < record.after(object); member = record.after(member)) {
      if (record.nameOf(member) === name) return member;
    }
    return ABSENT;
  }

  private parsed(): ParsedRecord {
    return new ParsedRecord(parseTree(this.record.json(ROOT)), false);
  }
}

/** All polls share one, since its memory is too costly to set up for each. It holds nothing between calls. */
let shared: IndexedRecord | undefined;

/** Visits each record of checked, compact JSON Lines. A view is valid only during its visit. */
export function forEachIndexed(lines: Buffer, visit: RecordVisitor): void {
  shared ??= new IndexedRecord();
  shared.forEach(lines, visit);
}
