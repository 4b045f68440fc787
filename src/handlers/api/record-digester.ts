import * as ascii from "../../formats/ascii.js";
import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import { type Selection, comparedSelectionOf } from "../../formats/json/select.js";
import { pathKeys } from "../../lib/path.js";
import { DIGEST_WORDS } from "../dedupe-index.js";
import { BatchHasher, MAX_BATCHED_BYTES } from "./batch-hasher.js";
import { CanonicalWriter } from "./canonical-writer.js";
import type { Cursor } from "./cursor.js";
import { prefixOf, type RecordDigests, type ScopedIdentity } from "./deduplicator.js";

const { CLOSE_BRACKET, COMMA, LF, OPEN_BRACKET } = ascii;
const { ARRAY, INPUT, NULL, OBJECT, OUTPUT, OUTPUT_END } = layout;

/** Lines are taken in pieces that stay in the processor's cache. */
const PIECE_BYTES = 32 * 1024;
const BATCH_RECORDS = 256;
const DIGESTS_A_RECORD = 3;
const MAX_MESSAGES = BATCH_RECORDS * DIGESTS_A_RECORD;
/** The canonical form of a longer record might not fit behind a batch's messages: at worst, `1,` becomes `null,`. */
const MAX_PIECE_BYTES = (OUTPUT_END - OUTPUT - MAX_MESSAGES * MAX_BATCHED_BYTES) / 3;
/** A path that meets an array or ends at an object. `valueIn` has rules for those. */
const UNUSUAL: JsonNode = -2;

/** One line of a block. A record with neither `digests` nor `cursor` must be parsed. */
export interface DigestedRecord {
  start: number;
  /** The position of the line's LF. */
  end: number;
  cursor: Cursor | undefined;
  digests: RecordDigests | undefined;
}

export interface DigestRules {
  identity: ScopedIdentity;
  countsKeys: boolean;
  cursorKeys?: string[];
  /** Undefined for a value that is no valid cursor. */
  readCursor(leaf: string): Cursor | undefined;
  /** A record with such a cursor needs no digests. */
  isTooOld(cursor: Cursor): boolean;
}

interface Workspace {
  record: LazyRecord;
  out: CanonicalWriter;
  hasher: BatchHasher;
}

/** All polls share one, since its memory is too costly to set up for each. It holds nothing between calls. */
let workspace: Workspace | undefined;

function newWorkspace(): Workspace {
  const record = new LazyRecord();
  return { record, out: new CanonicalWriter(record), hasher: new BatchHasher(record.bytes, OUTPUT, MAX_MESSAGES) };
}

/**
 * The fast path of the incremental filter. It scans each JSON record once, with no tree, and computes the digests under
 * which `Deduplicator` indexes a record's first occurrence.
 */
export class RecordDigester {
  private readonly workspace = (workspace ??= newWorkspace());
  private readonly prefix: string;
  private readonly keyPaths: string[][];
  private readonly keyNodes: JsonNode[] = [];
  private readonly selection?: Selection;

  constructor(private readonly rules: DigestRules) {
    const { key, fields } = rules.identity;
    this.prefix = prefixOf(rules.identity);
    this.keyPaths = key.map((path) => pathKeys(path));
    this.selection = fields.length > 0 ? comparedSelectionOf(fields) : undefined;
  }

  /** Takes checked, compact JSON Lines in batches. A batch's digests are valid only during its visit. */
  forEachBatch(lines: Buffer, visit: (batch: DigestedRecord[]) => void): void {
    for (let start = 0, end; start < lines.length; start = end) {
      end = Math.max(lines.lastIndexOf(LF, start + PIECE_BYTES), lines.indexOf(LF, start)) + 1;
      if (end - start > MAX_PIECE_BYTES) {
        visit([{ start, end: end - 1, cursor: undefined, digests: undefined }]);
        continue;
      }
      this.workspace.record.load(lines.subarray(start, end));
      for (let at = start; at < end;) {
        const batch = this.digestBatch(at, end, INPUT - start);
        visit(batch);
        at = batch.at(-1)!.end + 1;
      }
    }
  }

  /** `shift` turns a position in the block into one in the loaded piece. */
  private digestBatch(from: number, to: number, shift: number): DigestedRecord[] {
    const { record, out, hasher } = this.workspace;
    const batch: DigestedRecord[] = [];
    out.at = OUTPUT;
    for (let start = from; start < to && batch.length < BATCH_RECORDS;) {
      const indexedTo = record.index(start + shift);
      const end = (indexedTo || record.bytes.indexOf(LF, start + shift)) - shift;
      const line: DigestedRecord = { start, end, cursor: undefined, digests: undefined };
      if (indexedTo !== 0) this.digest(line, batch.length * DIGESTS_A_RECORD * DIGEST_WORDS);
      batch.push(line);
      start = end + 1;
    }
    hasher.flush(out.at);
    return batch;
  }

  /** Fills in what it can of the current record. Its digests go to the hasher's words from `target` on. */
  private digest(line: DigestedRecord, target: number): void {
    const { rules } = this;
    const cursorNode = rules.cursorKeys ? this.leafAt(rules.cursorKeys) : ABSENT;
    if (cursorNode === UNUSUAL) return;
    if (cursorNode !== ABSENT) {
      line.cursor = rules.readCursor(this.workspace.record.json(cursorNode));
      if (!line.cursor || rules.isTooOld(line.cursor)) return;
    }
    const keyBytes = this.findKey();
    if (keyBytes === 0) line.digests = this.digestContent(target);
    else if (keyBytes + (line.cursor?.leaf.length ?? 0) < MAX_BATCHED_BYTES)
      line.digests = this.digestKeyed(cursorNode, target);
  }

  /** Sets `keyNodes`, and returns how many bytes their values have. Infinity if one is unusual. */
  private findKey(): number {
    const { record } = this.workspace;
    let bytes = 0;
    for (let i = 0; i < this.keyPaths.length; i++) {
      const node = this.leafAt(this.keyPaths[i]!);
      if (node === UNUSUAL) return Infinity;
      this.keyNodes[i] = node;
      if (node !== ABSENT) bytes += record.endOf(node) - record.startOf(node);
    }
    return bytes;
  }

  /** The text is that of `Deduplicator.meetByContent`. */
  private digestContent(identity: number): RecordDigests | undefined {
    const { out, hasher } = this.workspace;
    const start = out.at;
    out.ascii(this.prefix);
    out.ascii("0 ");
    if (!out.canonical()) {
      out.at = start;
      return undefined;
    }
    this.hashFrom(start, identity);
    return { words: hasher.digests, identity, version: undefined, key: undefined };
  }

  /** The texts are those of `Deduplicator.meetByKey`. */
  private digestKeyed(cursorNode: JsonNode, identity: number): RecordDigests | undefined {
    const { out, hasher } = this.workspace;
    const version = identity + DIGEST_WORDS;
    const versionStart = out.at;
    if (!out.canonical(this.selection)) return undefined;
    this.hashFrom(versionStart, version);

    const identityStart = out.at;
    out.ascii(this.prefix);
    this.writeKey();
    out.ascii(" ");
    if (cursorNode === ABSENT) out.ascii("undefined");
    else out.leaf(cursorNode);
    out.ascii(" 0");
    this.hashFrom(identityStart, identity);

    const key = cursorNode !== ABSENT && this.rules.countsKeys ? version + DIGEST_WORDS : undefined;
    if (key !== undefined) {
      const keyStart = out.at;
      out.ascii("key ");
      this.writeKey();
      this.hashFrom(keyStart, key);
    }
    return { words: hasher.digests, identity, version, key };
  }

  private writeKey(): void {
    const { out } = this.workspace;
    for (let i = 0; i < this.keyNodes.length; i++) {
      const node = this.keyNodes[i]!;
      out.byte(i === 0 ? OPEN_BRACKET : COMMA);
      if (node === ABSENT) out.ascii("null");
      else out.leaf(node);
    }
    out.byte(CLOSE_BRACKET);
  }

  private hashFrom(start: number, target: number): void {
    const { out, hasher } = this.workspace;
    out.at = hasher.add(start, out.at, target);
  }

  /** Null counts as `ABSENT`. */
  private leafAt(keys: string[]): JsonNode {
    const { record } = this.workspace;
    let node = ROOT;
    for (let i = 0; i < keys.length; i++) {
      if (record.kindOf(node) === ARRAY) return UNUSUAL;
      node = this.memberOf(node, keys[i]!);
      if (node === ABSENT) return ABSENT;
    }
    const kind = record.kindOf(node);
    if (kind === ARRAY || kind === OBJECT) return UNUSUAL;
    return kind === NULL ? ABSENT : node;
  }

  /** By name, since a `Key` would keep each pipeline's names in the shared record for ever. */
  private memberOf(object: JsonNode, name: string): JsonNode {
    const { record } = this.workspace;
    for (let member = record.first(object); member < record.after(object); member = record.after(member)) {
      if (record.nameOf(member) === name) return member;
    }
    return ABSENT;
  }
}
