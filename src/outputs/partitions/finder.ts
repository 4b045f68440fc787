import { LF } from "../../formats/ascii.js";
import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type Key, LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import { JsonDocument } from "../../formats/json/lookup.js";
import { textOf } from "../../formats/json/tree.js";
import { RecordError } from "../../formats/read-context.js";
import { hasIndex, pathKeys } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import type { PartitionLevel } from "../../schema/config/partition-by.js";
import { folderOf } from "./folders.js";
import { Periods } from "./periods.js";

const { ARRAY, INPUT, MAX_INPUT_BYTES, NULL, STRING } = layout;
const PIECE_BYTES = 32 * 1024;
/** The most values that are remembered, and the longest. */
const MAX_KEPT = 50_000;
const MAX_KEPT_LENGTH = 200;

const NESTED = Symbol("an object or a list");
/** A field as text, which is empty for null. Undefined if the record lacks the field. */
type Value = string | typeof NESTED | undefined;

interface Level extends PartitionLevel {
  path: string;
  steps: string[];
  keys: Key[];
  periods?: Periods;
}

/** A partition's folders down to some level, and those that were seen below it by their values. */
interface Branch {
  folders: string;
  below?: Map<string, Branch>;
}

/** Finds records' partitions by the record index, which decodes only the fields that are asked for. */
export class PartitionFinder {
  /** The paths that no record has had. */
  readonly unmatched = new Set<string>();
  private readonly record = new LazyRecord();
  private readonly levels: Level[];
  /** The index takes no path such as `readings[0]`. */
  private readonly usesIndex: boolean;
  private readonly root: Branch = { folders: "" };
  private kept = 0;

  /** Levels with no `path` are left out. They get their folders at the commit. */
  constructor(levels: PartitionLevel[]) {
    this.levels = levels.flatMap(({ path, ...level }) => {
      if (path === undefined) return [];
      const steps = pathKeys(path);
      const keys = steps.map((step) => this.record.key(step));
      return { ...level, path, steps, keys, periods: level.by && new Periods(level) };
    });
    this.usesIndex = !this.levels.some(({ path }) => hasIndex(path));
  }

  /** Forgets which paths the records so far have had. */
  restart(): void {
    for (const { path } of this.levels) this.unmatched.add(path);
  }

  /** For each record: its partition, or why it has none. */
  find(lines: Buffer): (string | RecordError)[] {
    const { record } = this;
    const found: (string | RecordError)[] = [];
    for (let start = 0, end; start < lines.length; start = end) {
      end = Math.max(lines.lastIndexOf(LF, start + PIECE_BYTES), lines.indexOf(LF, start)) + 1;
      const isIndexed = this.usesIndex && end - start <= MAX_INPUT_BYTES;
      if (isIndexed) record.load(lines.subarray(start, end));
      for (let at = start, lineEnd; at < end; at = lineEnd + 1) {
        const indexedEnd = isIndexed ? record.index(INPUT + at - start) : 0;
        lineEnd = indexedEnd === 0 ? lines.indexOf(LF, at) : indexedEnd - INPUT + start;
        found.push(this.partitionOf(indexedEnd === 0 ? JsonDocument.of(lines.subarray(at, lineEnd)) : undefined));
      }
    }
    return found;
  }

  /** Of `document`, or else of the record in the index. */
  private partitionOf(document: JsonDocument | undefined): string | RecordError {
    let branch = this.root;
    for (const level of this.levels) {
      const value = document ? valueIn(document, level) : this.indexedValue(level);
      if (value !== undefined && this.unmatched.size > 0) this.unmatched.delete(level.path);
      if (value === NESTED) return unfit(level, "is an object or a list");
      const text = value && level.periods ? level.periods.ofText(value) : (value ?? "");
      if (text === undefined)
        return unfit(
          level,
          `is ${quote(value!, 60)}, which is no ISO time, and no epoch time of 10, 13, 16 or 19 digits`,
        );
      branch = branch.below?.get(text) ?? this.addBranch(branch, level, text);
    }
    return branch.folders;
  }

  private indexedValue({ keys }: Level): Value {
    const { record } = this;
    let node = ROOT;
    for (const key of keys) {
      node = record.member(node, key);
      if (node === ABSENT) return undefined;
    }
    const kind = record.kindOf(node);
    if (kind === STRING) return record.text(node);
    if (kind >= ARRAY) return NESTED;
    return kind === NULL ? "" : record.json(node);
  }

  private addBranch(parent: Branch, { name }: Level, text: string): Branch {
    const folder = folderOf(name, text);
    const branch = { folders: parent === this.root ? folder : `${parent.folders}/${folder}` };
    if (text.length > MAX_KEPT_LENGTH) return branch;
    if (++this.kept % MAX_KEPT === 0) this.root.below = undefined;
    // The text is a slice of the whole piece, which a copy lets go of.
    (parent.below ??= new Map()).set(structuredClone(text), branch);
    return branch;
  }
}

function valueIn(document: JsonDocument, { steps }: Level): Value {
  const json = document.jsonAt(steps)?.toString();
  if (json === undefined) return undefined;
  if (json.startsWith("{") || json.startsWith("[")) return NESTED;
  return json === "null" ? "" : textOf(json);
}

function unfit({ name, path }: Level, fault: string): RecordError {
  return new RecordError(`it has no partition ${quote(name)}: ${quote(path)} ${fault}`);
}
