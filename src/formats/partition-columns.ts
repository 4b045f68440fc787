import { pathKeys } from "../lib/path.js";
import { HarvesterError } from "../lib/problem.js";
import { quote } from "../lib/words.js";
import type { RecordFormat } from "../schema/sources/read-options.js";
import { OutputBuffer } from "../workers/output-buffer.js";
import { CLOSE_BRACE, COMMA, LF, OPEN_BRACE } from "./ascii.js";
import { matchNames } from "./drift.js";
import { JsonScanner } from "./json/scanner.js";
import { textOf } from "./json/tree.js";
import { Dataset, type Partition, partitionJson, partitionsOf, type PartitionType } from "./partitions.js";
import { type Block, type ReadContext, RecordError } from "./read-context.js";
import { FORMATS } from "./registry.js";
import { cellWriter, pinnedPlan } from "./values/cells.js";

/** A partition's value, ready to go into records. */
interface PartitionColumn extends Partition {
  /** `"key":value` */
  member: Buffer;
}

/** Where a top-level member is in a block. */
interface Member {
  start: number;
  valueStart: number;
  end: number;
}

/**
 * Gives each record of the file at `path` a column for each `key=value` folder above it. `blocks` must not have been
 * started, since its reader has to know that these keys are not missing.
 */
export function withPartitionColumns(
  path: string,
  blocks: AsyncGenerator<Block>,
  readContext: ReadContext,
  dataset = new Dataset(),
): AsyncGenerator<Block> {
  const partitions = partitionsOf(path);
  return partitions.length === 0 ? blocks : addColumns(partitions, blocks, readContext, dataset);
}

async function* addColumns(
  folders: Partition[],
  blocks: AsyncIterable<Block>,
  readContext: ReadContext,
  dataset: Dataset,
): AsyncGenerator<Block> {
  const partitions = withoutRepeats(folders);
  const types = new Map(readContext.inferred.partitions?.map(({ name, type }) => [name, type]));
  for (const { key, value } of partitions) {
    if (value !== null && !types.has(key)) types.set(key, dataset.typeOf(key, value));
  }
  readContext.partitionKeys = partitions.map(({ key }) => key);

  let splicer: Splicer | undefined;
  for await (const block of blocks) {
    if (block.count === 0) {
      yield block;
      continue;
    }
    // Only after the first records is it known whether the reader applies `fields` and `source.columns` itself.
    splicer ??= new Splicer(columnsOf(partitions, types, readContext), readContext);
    yield { ...block, lines: splicer.splice(block.lines) };
  }
  readContext.inferred = { ...readContext.inferred, partitions: [...types].map(([name, type]) => ({ name, type })) };
}

function withoutRepeats(partitions: Partition[]): Partition[] {
  const byKey = new Map<string, Partition>();
  for (const partition of partitions) {
    const outer = byKey.get(partition.key);
    if (outer && outer.value !== partition.value) {
      const message = `its folders give ${quote(partition.key)} two values`;
      throw new HarvesterError("PARTITION_INVALID", message, "Rename one of the two folders.");
    }
    byKey.set(partition.key, partition);
  }
  return [...byKey.values()];
}

function columnsOf(
  partitions: Partition[],
  types: Map<string, PartitionType>,
  readContext: ReadContext,
): PartitionColumn[] {
  const keys = partitions.map(({ key }) => key);
  const pins = Object.entries(readContext.options.columns ?? {});
  const pinnedIndexes = matchNames(
    pins.map(([path]) => columnName(path)),
    keys,
  );
  const fields = appliedFields(readContext);
  const chosenIndexes = fields && matchNames(fields, keys);

  function jsonOf({ key, value }: Partition, index: number): string {
    if (value === null) return "null";
    const pin = pins[pinnedIndexes.indexOf(index)]?.[1];
    const plan = pin && pinnedPlan(pin);
    if (!plan) return partitionJson(key, value, types.get(key)!);
    // The `source.columns` step will convert the value later, and expects text.
    if (!readContext.pinsApplied) return JSON.stringify(value);
    const json = cellWriter({ ...plan, decimal: ".", thousands: "" })(value);
    if (!(json instanceof RecordError)) return json;
    const hint = "Rename the folder, or change the type in source.columns.";
    throw new HarvesterError("PARTITION_INVALID", `in its folder for ${quote(key)}, ${json.reason}`, hint);
  }

  return partitions.flatMap((partition, index) => {
    // As for a file's own columns, a key is spelt as in `fields`.
    const key = fields ? fields[chosenIndexes!.indexOf(index)] : partition.key;
    if (key === undefined) return [];
    return [{ key, value: partition.value, member: Buffer.from(`${JSON.stringify(key)}:${jsonOf(partition, index)}`) }];
  });
}

/** The names in `fields`, if the reader has chosen its columns by them. */
function appliedFields({ fields, fieldsApplied, extraFields = [] }: ReadContext): string[] | undefined {
  return fieldsApplied ? fields?.map(columnName).concat(extraFields) : undefined;
}

function columnName(path: string): string {
  const keys = pathKeys(path);
  return keys.length === 1 ? keys[0]! : path;
}

/** How the records that have certain keys are written. */
interface Layout {
  /** The columns that follow the record's own members, joined by commas. */
  suffix: Buffer;
  /**
   * Set if `fields` needs another member order. Each entry is a partition column's bytes, or the index of one of the
   * record's own members.
   */
  order?: (Buffer | number)[];
}

/** Adds columns to the bytes of records, which it does not parse. */
class Splicer {
  private readonly out = new OutputBuffer();
  private readonly scanner = new JsonScanner();
  private readonly fields?: string[];
  /** All records of a table have the same keys. */
  private readonly isTable: boolean;
  /** For a record that has none of the columns itself. */
  private readonly usual: Layout;

  constructor(
    private readonly columns: PartitionColumn[],
    private readonly readContext: ReadContext,
  ) {
    this.fields = appliedFields(readContext);
    this.isTable = FORMATS[readContext.options.format as RecordFormat].isTable;
    this.usual = { suffix: joinMembers(columns) };
  }

  /** The result is valid until the next call. */
  splice(lines: Buffer): Buffer {
    if (this.columns.length === 0) return lines;
    const { out } = this;
    out.length = 0;
    let shared: Layout | undefined;
    if (this.isTable) shared = this.layoutOf(lines, 0);
    else if (!this.mayHaveKeys(lines)) shared = this.usual;

    for (let start = 0; start < lines.length;) {
      const end = lines.indexOf(LF, start);
      if (lines[start] === OPEN_BRACE) {
        this.writeRecord(lines, start, end, shared ?? this.layoutOf(lines, start));
      } else {
        this.readContext.notify("PARTITION_NOT_ADDED", "Records that are not objects lack the columns of its folders.");
        out.append(lines, start, end + 1);
      }
      start = end + 1;
    }
    return out.contents();
  }

  private mayHaveKeys(lines: Buffer): boolean {
    return lines.includes("\\") || this.columns.some(({ key }) => lines.includes(`${JSON.stringify(key)}:`));
  }

  /** A record's own value wins over its folder's, which is often coarser: a time under `date=2026-03-01`. */
  private layoutOf(lines: Buffer, start: number): Layout {
    const members = this.membersOf(lines, start);
    const keys = members.map((member) => textOf(lines.toString("utf8", member.start, member.valueStart - 1)));
    for (const { key, value } of this.columns) {
      const own = members[keys.indexOf(key)];
      if (!own || textOf(lines.toString("utf8", own.valueStart, own.end)) === String(value)) continue;
      const message = `Its records have ${quote(key)} themselves, and keep that in place of their folder's value.`;
      this.readContext.notify("PARTITION_NOT_ADDED", message);
    }
    const added = this.columns.filter(({ key }) => !keys.includes(key));
    const suffix = added.length === this.columns.length ? this.usual.suffix : joinMembers(added);
    const { fields } = this;
    if (!fields) return { suffix };
    const appended = [...keys, ...added.map(({ key }) => key)];
    const wanted = appended.toSorted((a, b) => fields.indexOf(a) - fields.indexOf(b));
    if (wanted.every((key, index) => key === appended[index])) return { suffix };
    return { suffix, order: wanted.map((key) => added.find((one) => one.key === key)?.member ?? keys.indexOf(key)) };
  }

  private writeRecord(lines: Buffer, start: number, end: number, { suffix, order }: Layout): void {
    const { out } = this;
    out.reserve(end - start + suffix.length + 2);
    const { bytes } = out;
    if (order) {
      const members = this.membersOf(lines, start);
      for (const [index, part] of order.entries()) {
        bytes[out.length++] = index === 0 ? OPEN_BRACE : COMMA;
        if (typeof part === "number")
          out.length += lines.copy(bytes, out.length, members[part]!.start, members[part]!.end);
        else out.length += part.copy(bytes, out.length);
      }
    } else {
      const isEmpty = end - start === "{}".length;
      out.length += lines.copy(bytes, out.length, start, end - 1);
      if (!isEmpty && suffix.length > 0) bytes[out.length++] = COMMA;
      bytes.set(suffix, out.length);
      out.length += suffix.length;
    }
    bytes[out.length++] = CLOSE_BRACE;
    bytes[out.length++] = LF;
  }

  /** Readers write compact JSON, so one byte stands between a key, its value and the next key. */
  private membersOf(lines: Buffer, recordStart: number): Member[] {
    const members: Member[] = [];
    if (lines[recordStart + 1] === CLOSE_BRACE) return members;
    for (let separator = recordStart; lines[separator] !== CLOSE_BRACE;) {
      const start = separator + 1;
      const valueStart = this.valueEnd(lines, start) + 1;
      separator = this.valueEnd(lines, valueStart);
      members.push({ start, valueStart, end: separator });
    }
    return members;
  }

  private valueEnd(lines: Buffer, start: number): number {
    const end = this.scanner.scan(lines, start, lines.length);
    if (end < 0) throw new Error("a reader gave a record that is not compact JSON");
    return end;
  }
}

function joinMembers(columns: PartitionColumn[]): Buffer {
  return Buffer.from(columns.map(({ member }) => member.toString()).join(","));
}
