import { linesOf } from "../formats/ascii.js";
import { type JsonTree, parseTree, RepeatedKey, stringifyTree } from "../formats/json/tree.js";
import { type Block, BlockBuilder, RecordError } from "../formats/read-context.js";
import type { Origin, Reject } from "../schema/stored/reject.js";
import { SKIPPED, type Stage, type StepResult } from "./step.js";

/** What the steps have seen of one source file or batch, for their notices. */
export interface Seen {
  readonly lastChanging?: Stage;
  /** Whether a record has come out of `lastChanging`. */
  hasPassed: boolean;
  /** The keys at the top of the first records. */
  readonly present: Set<string>;
}

/** A record between two steps. It is parsed only when a step needs that, and an untouched record stays text. */
type Item = StepResult | { tree: JsonTree };

const MAX_KEYS_SAMPLED = 200;

/** Steps that follow each other, in their reference forms. */
export class ReferenceGroup {
  constructor(
    readonly stages: Stage[],
    private readonly seen: Seen,
  ) {}

  async *apply(block: Block): AsyncGenerator<Block, void, undefined> {
    const lines = linesOf(block.lines);
    const tombstones = new Set(block.tombstones);
    const size = Math.min(lines.length, ...this.stages.map(({ sliceSize = Infinity }) => sliceSize));
    let laterRejects = block.rejects;
    for (let first = 0; first < lines.length; first += size) {
      const results = await this.resultsOf(lines.slice(first, first + size), (i) => tombstones.has(first + i));
      const next = new BlockBuilder();
      const keptTombstones: number[] = [];
      let kept = 0;
      let skipped = first === 0 ? (block.skipped ?? 0) : 0;
      for (const [i, result] of results.entries()) {
        if (tombstones.has(first + i)) keptTombstones.push(kept);
        if (result instanceof RecordError) {
          next.reject(block.origin(first + i), result.reason);
        } else if (result === SKIPPED) {
          skipped++;
        } else {
          next.add(result, () => block.origin(first + i));
          kept++;
        }
      }
      const slice = next.take();
      // Each of the reader's rejects goes with the slice that covers its position, to keep slices in source order.
      const sliceEnd = first + size < lines.length ? placeOf(block.origin(first + size)) : Infinity;
      const rejects = inSourceOrder([...laterRejects.filter((reject) => placeOf(reject) < sliceEnd), ...slice.rejects]);
      laterRejects = laterRejects.filter((reject) => placeOf(reject) >= sliceEnd);
      const bookmark = first === 0 ? block.bookmark : undefined;
      yield { ...slice, rejects, skipped, tombstones: keptTombstones, bookmark };
    }
  }

  async resultsOf(lines: string[], isTombstone: (index: number) => boolean): Promise<StepResult[]> {
    const items: Item[] = [...lines];
    /** The indexes of the records that no step has rejected or skipped. */
    let going = lines.flatMap((_, i) => (isTombstone(i) ? [] : i));
    for (const stage of this.stages) {
      const given = going.map((i) => items[i]!);
      const results = await this.applyStage(stage, given);
      for (const [n, i] of going.entries()) items[i] = results[n]!;
      going = going.filter((i) => items[i] !== SKIPPED && !(items[i] instanceof RecordError));
      if (going.length > 0) this.notePassed(stage);
    }
    return items.map(textOfItem);
  }

  notePassed(stage: Stage): void {
    this.seen.hasPassed ||= stage === this.seen.lastChanging;
  }

  notePresent(keys: Iterable<string>): void {
    const { present } = this.seen;
    if (present.size < MAX_KEYS_SAMPLED) for (const key of keys) present.add(key);
  }

  private async applyStage(stage: Stage, items: Item[]): Promise<Item[]> {
    if (stage.takes === "text") return stage.apply(items.map(textOfItem) as string[]);
    return (await stage.apply(items.map((item) => this.treeOf(item)))).map(itemOf);
  }

  private treeOf(item: Item): JsonTree | RecordError {
    if (typeof item !== "string") return (item as { tree: JsonTree }).tree;
    let record: JsonTree;
    try {
      record = parseTree(item);
    } catch (error) {
      if (error instanceof RepeatedKey) return new RecordError(error.message);
      throw error;
    }
    if (record instanceof Map) this.notePresent(record.keys());
    return record;
  }
}

export function inSourceOrder(rejects: Reject[]): Reject[] {
  return rejects.toSorted((a, b) => placeOf(a) - placeOf(b));
}

function placeOf({ position }: Origin): number {
  return position.record ?? position.line ?? position.offset ?? 0;
}

function itemOf(result: JsonTree | RecordError): Item {
  return result instanceof RecordError ? result : { tree: result };
}

function textOfItem(item: Item): StepResult {
  return typeof item === "object" && "tree" in item ? stringifyTree(item.tree) : item;
}
