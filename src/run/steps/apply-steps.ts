import type { Sandbox } from "../../expressions/sandbox.js";
import { linesOf } from "../../formats/ascii.js";
import { type JsonTree, parseTree, RepeatedKey, stringifyTree } from "../../formats/json/tree.js";
import { type Block, BlockBuilder, type Reading, Unfit } from "../../formats/reading.js";
import type { Config } from "../../schema/config.js";
import type { Origin } from "../../schema/reject.js";
import type { Settings } from "../../schema/settings.js";
import { quoteAll } from "../../schema/words.js";
import { type Contract, contractStep } from "./contract.js";
import type { Enricher } from "./enrich.js";
import { type ExpressionStep, type Fate, filterStep, SKIPPED, transformStep } from "./expressions.js";
import { fieldsStep } from "./fields.js";
import { pinsStep } from "./pins.js";
import type { TreeStep } from "./step.js";

export type Steps = (blocks: AsyncIterable<Block>, reading: Reading) => AsyncIterable<Block>;

interface Helpers {
  enrich?: Enricher;
  sandbox?: Sandbox;
  contract?: Contract;
}

/** A record between two steps. It is parsed only when one needs that, and an untouched one stays text. */
type Item = Fate | { tree: JsonTree };

const MAX_KEYS_SAMPLED = 200;
/** Replies may be far larger than their records, so only this many are held at once. */
const ENRICHED_AT_ONCE = 256;

/** In order: `source.columns`, `filter`, `enrich`, `transform`, `fields`, `contract`. With none of them, blocks pass through unparsed. */
export function compileSteps(
  config: Config,
  { trust }: Pick<Settings, "trust">,
  given: Omit<Helpers, "contract"> = {},
): Steps {
  const helpers = { ...given, contract: config.contract && contractStep(config, trust !== undefined) };
  return async function* (blocks, reading) {
    let pass: Pass | undefined;
    for await (const block of blocks) {
      // Only once the reader has seen the data is it known which steps it has applied itself.
      if (!pass && block.count === 0) yield block;
      else yield* (pass ??= new Pass(config, reading, helpers)).apply(block);
    }
    (pass ?? new Pass(config, reading, helpers)).report();
  };
}

/** The steps, as they go over one file or stretch. */
class Pass {
  private readonly treeSteps: TreeStep[];
  /** Each gets the records that are still on their way, and gives one item for each. */
  private readonly stages: ((items: Item[]) => Item[] | Promise<Item[]>)[];
  private readonly present = new Set<string>();
  private readonly unseenKeys = new Set<string>();
  private readonly counts = { passed: 0, records: 0, unfiltered: 0 };

  constructor(
    config: Config,
    private readonly reading: Reading,
    private readonly helpers: Helpers,
  ) {
    const { options, pinsApplied, fieldsApplied, notify } = reading;
    const { enrich, sandbox, contract } = helpers;
    const pins = options.columns && !pinsApplied ? pinsStep(options.columns, notify) : undefined;
    const fields = config.fields && !fieldsApplied ? fieldsStep(config.fields, config, notify) : undefined;
    const onTrees = (step: TreeStep) => (items: Item[]) =>
      items.map((item) => this.withTree(item, (tree) => step.apply(tree)));
    const onTexts = (step: ExpressionStep | Contract) => (items: Item[]) => step(items.map(textOfItem) as string[]);
    this.treeSteps = [pins, fields].filter((step) => step !== undefined);
    this.stages = [
      pins && onTrees(pins),
      config.filter === undefined
        ? undefined
        : onTexts(filterStep(config.filter, sandbox!, () => this.counts.unfiltered++)),
      enrich && (async (items: Item[]) => (await enrich(items.map((item) => this.treeOf(item)))).map(itemOf)),
      config.transform === undefined ? undefined : onTexts(transformStep(config.transform, sandbox!, this.unseenKeys)),
      fields && onTrees(fields),
      contract && onTexts(contract),
    ].filter((stage) => stage !== undefined);
  }

  async *apply(block: Block): AsyncGenerator<Block, void, undefined> {
    const { reading } = this;
    if (block.count === 0 || this.stages.length === 0) return yield block;
    const lines = linesOf(block.lines);
    const tombstones = new Set(block.tombstones);
    const size = this.helpers.enrich ? ENRICHED_AT_ONCE : lines.length;
    let laterRejects = block.rejects;
    for (let first = 0; first < lines.length; first += size) {
      const items = await this.through(lines.slice(first, first + size), (i) => tombstones.has(first + i));
      const next = new BlockBuilder();
      for (const [i, fate] of items.map(textOfItem).entries()) {
        if (fate instanceof Unfit) next.reject(block.origin(first + i), fate.reason);
        else if (fate !== SKIPPED) next.add(fate, () => block.origin(first + i));
      }
      const earlier = reading.unmatched;
      if (this.counts.passed > 0)
        reading.unmatched = this.treeSteps.map((step, i) =>
          step.unmatched().filter((path) => earlier?.[i]?.includes(path) ?? true),
        );
      const result = next.take();
      // The reader's rejects go with the slice that they stand in, so that slices are in source order as blocks are.
      const sliceEnd = first + size < lines.length ? placeOf(block.origin(first + size)) : Infinity;
      const rejects = [...laterRejects.filter((reject) => placeOf(reject) < sliceEnd), ...result.rejects];
      rejects.sort((a, b) => placeOf(a) - placeOf(b));
      laterRejects = laterRejects.filter((reject) => placeOf(reject) >= sliceEnd);
      const skipped = items.filter((item) => item === SKIPPED).length;
      yield { ...result, rejects, skipped, bookmark: first === 0 ? block.bookmark : undefined };
    }
  }

  report(): void {
    const { reading, counts } = this;
    reading.unmatched?.forEach((paths, i) => this.treeSteps[i]?.report(paths, [...this.present]));
    if (counts.records > 0 && counts.unfiltered === counts.records)
      reading.notify(
        "FILTER_GIVES_NOTHING",
        "filter has no value for any record, so all are skipped. Check the names in it.",
      );
    if (counts.passed > 0 && this.unseenKeys.size > 0)
      reading.notify(
        "TRANSFORM_GIVES_NOTHING",
        `transform has no value for ${quoteAll(this.unseenKeys)} in any record. Check the names in it.`,
      );
  }

  private async through(lines: string[], isTombstone: (index: number) => boolean): Promise<Item[]> {
    const items: Item[] = [...lines];
    let going = lines.flatMap((_, i) => (isTombstone(i) ? [] : i));
    this.counts.records += going.length;
    for (const [number, stage] of this.stages.entries()) {
      // A contract says nothing of which fields there are.
      if (number === this.stages.length - 1 && this.helpers.contract) this.counts.passed += going.length;
      const results = await stage(going.map((i) => items[i]!));
      going = going.filter((i, n) => (items[i] = results[n]!) !== SKIPPED && !(items[i] instanceof Unfit));
    }
    this.counts.passed += going.length;
    return items;
  }

  private withTree(item: Item, change: (tree: JsonTree) => JsonTree | Unfit): Item {
    const tree = this.treeOf(item);
    return tree instanceof Unfit ? tree : itemOf(change(tree));
  }

  private treeOf(item: Item): JsonTree | Unfit {
    if (typeof item !== "string") return (item as { tree: JsonTree }).tree;
    let record: JsonTree;
    try {
      record = parseTree(item);
    } catch (error) {
      if (error instanceof RepeatedKey) return new Unfit(error.message);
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

function itemOf(result: JsonTree | Unfit): Item {
  return result instanceof Unfit ? result : { tree: result };
}

function textOfItem(item: Item): Fate {
  return typeof item === "object" && "tree" in item ? stringifyTree(item.tree) : item;
}
