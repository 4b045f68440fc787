import { linesOf } from "../formats/ascii.js";
import { type JsonTree, parseTree, RepeatedKey, stringifyTree } from "../formats/json/tree.js";
import { type Block, BlockBuilder, type ReadContext, RecordError } from "../formats/read-context.js";
import type { Config } from "../schema/config/config.js";
import type { Settings } from "../schema/settings/settings.js";
import type { Origin } from "../schema/stored/reject.js";
import { STEPS } from "./registry.js";
import { type OpenStage, SKIPPED, type Stage, type StepResult, type StepServices } from "./step.js";

export type Steps = (blocks: AsyncIterable<Block>, readContext: ReadContext) => AsyncIterable<Block>;

/** A record between two steps. It is parsed only when a step needs that, and an untouched record stays text. */
type Item = StepResult | { tree: JsonTree };

const MAX_KEYS_SAMPLED = 200;

/** The config's steps, in the registry's order. With none of them, blocks pass through unparsed. */
export function compileSteps(
  config: Config,
  { trust }: Pick<Settings, "trust">,
  given: Omit<StepServices, "isTenants"> = {},
): Steps {
  const services = { ...given, isTenants: trust !== undefined };
  const compiled = STEPS.flatMap((step) => step.compile(config, services) ?? []);
  return async function* (blocks, readContext) {
    let pass: Pass | undefined;
    for await (const block of blocks) {
      // Only once the reader has seen the data is it known which steps it has applied itself.
      if (!pass && block.count === 0) yield block;
      else yield* (pass ??= new Pass(compiled, readContext)).apply(block);
    }
    (pass ?? new Pass(compiled, readContext)).report();
  };
}

/** The steps and their state for one source file or batch. */
class Pass {
  private readonly stages: Stage[];
  /** The stages that are configured with paths. `ReadContext.unmatched` has a list for each. */
  private readonly pathStages: Stage[];
  private readonly present = new Set<string>();
  private readonly counts = { passed: 0, records: 0 };

  constructor(
    compiled: OpenStage[],
    private readonly readContext: ReadContext,
  ) {
    this.stages = compiled.flatMap((open) => open(readContext) ?? []);
    this.pathStages = this.stages.filter((stage) => stage.unmatched !== undefined);
  }

  async *apply(block: Block): AsyncGenerator<Block, void, undefined> {
    const { readContext } = this;
    if (block.count === 0 || this.stages.length === 0) return yield block;
    const lines = linesOf(block.lines);
    const tombstones = new Set(block.tombstones);
    const size = Math.min(lines.length, ...this.stages.map(({ sliceSize = Infinity }) => sliceSize));
    let laterRejects = block.rejects;
    for (let first = 0; first < lines.length; first += size) {
      const items = await this.through(lines.slice(first, first + size), (i) => tombstones.has(first + i));
      const next = new BlockBuilder();
      for (const [i, stepResult] of items.map(textOfItem).entries()) {
        if (stepResult instanceof RecordError) next.reject(block.origin(first + i), stepResult.reason);
        else if (stepResult !== SKIPPED) next.add(stepResult, () => block.origin(first + i));
      }
      const earlier = readContext.unmatched;
      if (this.counts.passed > 0)
        readContext.unmatched = this.pathStages.map((stage, i) =>
          stage.unmatched!().filter((path) => earlier?.[i]?.includes(path) ?? true),
        );
      const result = next.take();
      // Each of the reader's rejects goes with the slice that covers its position, to keep slices in source order.
      const sliceEnd = first + size < lines.length ? placeOf(block.origin(first + size)) : Infinity;
      const rejects = [...laterRejects.filter((reject) => placeOf(reject) < sliceEnd), ...result.rejects];
      rejects.sort((a, b) => placeOf(a) - placeOf(b));
      laterRejects = laterRejects.filter((reject) => placeOf(reject) >= sliceEnd);
      const skipped = items.filter((item) => item === SKIPPED).length;
      yield { ...result, rejects, skipped, bookmark: first === 0 ? block.bookmark : undefined };
    }
  }

  report(): void {
    const present = [...this.present];
    for (const stage of this.stages) {
      const unmatched = this.readContext.unmatched?.[this.pathStages.indexOf(stage)];
      stage.report?.({ ...this.counts, unmatched, present });
    }
  }

  private async through(lines: string[], isTombstone: (index: number) => boolean): Promise<Item[]> {
    const items: Item[] = [...lines];
    /** The indexes of the records that no step has rejected or skipped. */
    let going = lines.flatMap((_, i) => (isTombstone(i) ? [] : i));
    let passed = going.length;
    this.counts.records += going.length;
    for (const stage of this.stages) {
      const given = going.map((i) => items[i]!);
      const results = await this.applyStage(stage, given);
      for (const [n, i] of going.entries()) items[i] = results[n]!;
      going = going.filter((i) => items[i] !== SKIPPED && !(items[i] instanceof RecordError));
      if (!stage.onlyJudges) passed = going.length;
    }
    this.counts.passed += passed;
    return items;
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
    const { present } = this;
    if (record instanceof Map && present.size < MAX_KEYS_SAMPLED) for (const key of record.keys()) present.add(key);
    return record;
  }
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
