import { LF } from "../../formats/ascii.js";
import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, type Key, LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import { pathKeys } from "../../lib/path.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { DEFER } from "./compiled-step.js";
import { endOfPiece, type Lines, PIECE_BYTES } from "./program.js";
import { type Constant, StepOutput } from "./step-output.js";

const { ARRAY, INPUT, MAX_INPUT_BYTES, NULL, OBJECT, OUTPUT } = layout;

export interface ExplodeSetup {
  kind: "explode";
  paths: string[];
  /** Whether a single value shows that a path is right. XML cannot mark a list of one element as a list. */
  takesSingleValues: boolean;
}

export interface ExplodeResult {
  /** How many bytes of the input the run has taken. */
  consumed: number;
  /** For each parent that it has taken: how many records that one and those before it have given. */
  totals: number[];
  /** Whether it has stopped at a parent that only the reference form can take. */
  defersNext: boolean;
  findings: PathFindings[];
}

/** What a run has seen at one path. A `null` or an empty list on the way shows neither that it is right nor that it is wrong. */
export interface PathFindings {
  hasList: boolean;
  /** Where the first parent starts that lacks a key of the path, or has a single value there. */
  firstMiss?: number;
}

interface CompiledPath {
  steps: { key: Key; /** `,"name":null` */ asNull: Constant }[];
  findings: PathFindings;
}

/** The compiled form of `explode`. Its reference is steps/explode.ts. It keeps nothing between blocks. */
export class Exploder {
  private readonly record = new LazyRecord();
  private readonly out = new StepOutput(this.record);
  private readonly paths: CompiledPath[];
  private readonly nullText = this.out.constant("null");
  /** The lists that the walk is inside, outermost first, each followed by its element in hand. */
  private readonly chosen: JsonNode[] = [];
  /** How many records the latest path has made of the parent in hand. */
  private count = 0;
  /** Where the parent in hand starts in the input. */
  private parentStart = 0;

  constructor(private readonly setup: ExplodeSetup) {
    const { record, out } = this;
    this.paths = setup.paths.map((text) => ({
      steps: pathKeys(text).map((name) => ({
        key: record.key(name),
        asNull: out.constant(`,${JSON.stringify(name)}:null`),
      })),
      findings: { hasList: false },
    }));
  }

  /** Appends the exploded records to `output`. It stops once they pass `maxBytes`, or at a parent that it defers. */
  run({ lines, tombstones }: Lines, output: OutputBuffer, maxBytes: number): ExplodeResult {
    const { record, out } = this;
    const totals: number[] = [];
    const tombstoneSet = new Set(tombstones);
    const outputLimit = output.length + maxBytes;
    let total = 0;
    let consumed = 0;
    let pieceStart = 0;
    let pieceEnd = 0;
    let defersNext = false;
    out.at = OUTPUT;
    while (consumed < lines.length && output.length < outputLimit) {
      if (consumed === pieceEnd) {
        pieceStart = consumed;
        pieceEnd = endOfPiece(lines, pieceStart);
        defersNext = pieceEnd - pieceStart > MAX_INPUT_BYTES;
        if (defersNext) break;
        record.load(lines.subarray(pieceStart, pieceEnd));
      }
      const start = INPUT + consumed - pieceStart;
      this.parentStart = consumed;
      const end = this.tryParent(start, tombstoneSet.size > 0 && tombstoneSet.has(totals.length));
      defersNext = end === 0;
      if (defersNext) break;
      total += this.count;
      totals.push(total);
      consumed += end + 1 - start;
      if (out.at - OUTPUT > 4 * PIECE_BYTES) this.flush(output);
    }
    this.flush(output);
    const findings = this.paths.map((path) => path.findings);
    for (const path of this.paths) path.findings = { hasList: false };
    return { consumed, totals, defersNext, findings };
  }

  /** Returns where the parent's LF is. Returns 0, having written nothing, if the parent is deferred. */
  private tryParent(start: number, isTombstone: boolean): number {
    const outputStart = this.out.at;
    try {
      return isTombstone ? this.copyLine(start) : this.explodeParent(start);
    } catch (error) {
      if (error !== DEFER) throw error;
      this.out.at = outputStart;
      this.chosen.length = 0;
      return 0;
    }
  }

  private copyLine(start: number): number {
    const end = this.record.bytes.indexOf(LF, start);
    this.out.copy(start, end + 1);
    this.count = 1;
    return end;
  }

  /** Each path after the first reads the lines that the one before it has written, and its own take their place. */
  private explodeParent(start: number): number {
    const { record, out, paths } = this;
    const outputStart = out.at;
    this.count = 0;
    const end = this.explodeLine(start, paths[0]!);
    for (let i = 1; i < paths.length; i++) {
      const written = out.at;
      this.count = 0;
      for (let line = outputStart; line < written;) line = this.explodeLine(line, paths[i]!) + 1;
      record.bytes.copyWithin(outputStart, written, out.at);
      out.at -= written - outputStart;
    }
    return end;
  }

  private explodeLine(start: number, path: CompiledPath): number {
    const { record } = this;
    const end = record.index(start);
    if (end === 0) throw DEFER;
    if (record.kindOf(ROOT) === OBJECT) this.walk(ROOT, path, 0);
    else this.keepSingleValue(ROOT, path);
    return end;
  }

  private walk(node: JsonNode, path: CompiledPath, depth: number): void {
    const { record } = this;
    const kind = record.kindOf(node);
    const step = path.steps[depth];
    const end = record.endOf(node);
    if (kind === ARRAY) return this.walkList(node, path, depth);
    if (!step) path.findings.hasList ||= kind === NULL || this.setup.takesSingleValues;
    if (kind === NULL) return this.write(end, end, end, end);
    if (kind !== OBJECT || !step) return this.keepSingleValue(node, path);
    const member = record.member(node, step.key);
    if (member !== ABSENT) return this.walk(member, path, depth + 1);
    path.findings.firstMiss ??= this.parentStart;
    const isEmpty = record.first(node) === record.after(node);
    this.write(end - 1, end - 1, step.asNull.start + (isEmpty ? 1 : 0), step.asNull.end);
  }

  private keepSingleValue(node: JsonNode, { findings }: CompiledPath): void {
    const end = this.record.endOf(node);
    findings.firstMiss ??= this.parentStart;
    this.write(end, end, end, end);
  }

  private walkList(list: JsonNode, path: CompiledPath, depth: number): void {
    const { record, chosen, nullText } = this;
    const start = record.startOf(list);
    const end = record.endOf(list);
    const after = record.after(list);
    const isEmpty = record.first(list) === after;
    const isAtEnd = depth === path.steps.length;
    path.findings.hasList ||= isAtEnd;
    if (isEmpty) return this.write(start, end, nullText.start, nullText.end);
    for (let item = record.first(list); item < after; item = record.after(item)) {
      if (isAtEnd) {
        this.write(start, end, record.startOf(item), record.endOf(item));
      } else {
        chosen.push(list, item);
        this.walk(item, path, depth);
        chosen.length -= 2;
      }
    }
  }

  /** Writes the record with the chosen elements in their lists' places, and with one range of bytes replaced by another. */
  private write(oldStart: number, oldEnd: number, newStart: number, newEnd: number): void {
    const { record, out, chosen } = this;
    let from = record.startOf(ROOT);
    for (let i = 0; i < chosen.length; i += 2) {
      out.copy(from, record.startOf(chosen[i]!));
      from = record.startOf(chosen[i + 1]!);
    }
    out.copy(from, oldStart);
    out.copy(newStart, newEnd);
    from = oldEnd;
    for (let i = chosen.length - 2; i >= 0; i -= 2) {
      out.copy(from, record.endOf(chosen[i + 1]!));
      from = record.endOf(chosen[i]!);
    }
    out.copy(from, record.endOf(ROOT) + 1);
    this.count++;
  }

  private flush(output: OutputBuffer): void {
    output.append(this.record.bytes, OUTPUT, this.out.at);
    this.out.at = OUTPUT;
  }
}

/** Where the tombstones among the parents are among the exploded records. */
export function tombstonesAfter({ totals }: ExplodeResult, tombstones?: number[]): number[] | undefined {
  return tombstones?.filter((index) => index < totals.length).map((index) => totals[index]! - 1);
}
