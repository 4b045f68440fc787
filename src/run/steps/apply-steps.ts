import { linesOf } from "../../formats/ascii.js";
import { type JsonTree, parseTree, RepeatedKey, stringifyTree } from "../../formats/json/tree.js";
import { type Block, BlockBuilder, type Reading, Unfit } from "../../formats/reading.js";
import { type Config, isTopic } from "../../schema/config.js";
import { METADATA_KEY } from "../../schema/message.js";
import type { Settings } from "../../schema/settings.js";
import { quote } from "../../schema/words.js";
import { type Contract, contractStep } from "./contract.js";
import type { Enricher } from "./enrich.js";
import { fieldsStep } from "./fields.js";
import { pinsStep } from "./pins.js";
import type { TreeStep } from "./step.js";

export type Steps = (blocks: AsyncIterable<Block>, reading: Reading) => AsyncIterable<Block>;

const MAX_KEYS_SAMPLED = 200;
/** Replies may be far larger than their records, so only this many are held at once. */
const ENRICHED_AT_ONCE = 256;
const NOT_ENRICHED = new Unfit("");

/** In order: `source.columns`, `enrich`, `fields`, `contract`. With none of them, blocks pass through unparsed. */
export function compileSteps(config: Config, { trust }: Pick<Settings, "trust">, enrich?: Enricher): Steps {
  const contract = config.contract && contractStep(config.contract, trust !== undefined);
  return async function* (blocks, reading) {
    let pass: Pass | undefined;
    for await (const block of blocks) {
      // Only once the reader has seen the data is it known which steps it has applied itself.
      if (!pass && block.count === 0) yield block;
      else yield* (pass ??= new Pass(config, reading, enrich, contract)).apply(block);
    }
    (pass ?? new Pass(config, reading, enrich, contract)).report();
  };
}

/** The steps, as they go over one file or stretch. */
class Pass {
  private readonly pins?: TreeStep;
  private readonly fields?: TreeStep;
  private readonly steps: TreeStep[];
  private readonly present = new Set<string>();
  private readonly isTopic: boolean;
  private passed = 0;

  constructor(
    config: Config,
    private readonly reading: Reading,
    private readonly enrich?: Enricher,
    private readonly contract?: Contract,
  ) {
    const { options, pinsApplied, fieldsApplied, notify } = reading;
    this.pins = options.columns && !pinsApplied ? pinsStep(options.columns, notify) : undefined;
    this.fields = config.fields && !fieldsApplied ? fieldsStep(config.fields, config, notify) : undefined;
    this.isTopic = isTopic(config.source);
    this.steps = [this.pins, this.fields].filter((step) => step !== undefined);
  }

  async *apply(block: Block): AsyncGenerator<Block, void, undefined> {
    const { enrich, contract, reading } = this;
    const parses = this.steps.length > 0 || enrich !== undefined;
    if (block.count === 0 || (!parses && !contract)) return yield block;
    const lines = linesOf(block.lines);
    const tombstones = new Set(block.tombstones);
    const size = enrich ? ENRICHED_AT_ONCE : lines.length;
    for (let first = 0; first < lines.length; first += size) {
      const some = lines.slice(first, first + size);
      const enriched = await enrich?.(
        some.map((line, i) => (tombstones.has(first + i) ? NOT_ENRICHED : this.opened(line))),
      );
      const next = new BlockBuilder();
      const results = some.map((line, i) =>
        parses && !tombstones.has(first + i) ? this.closed(enriched?.[i] ?? this.opened(line)) : line,
      );
      const breaches = contract?.(results, (json, i) =>
        json instanceof Unfit || tombstones.has(first + i) ? undefined : this.ownPartOf(json),
      );
      for (const [i, json] of results.entries()) {
        const breach = breaches?.[i];
        if (json instanceof Unfit) next.reject(block.origin(first + i), json.reason);
        else if (breach) next.reject(block.origin(first + i), `it breaks the contract: ${breach}`);
        else next.add(json, () => block.origin(first + i));
      }
      const earlier = reading.unmatched;
      if (this.passed > 0)
        reading.unmatched = this.steps.map((step, i) =>
          step.unmatched().filter((path) => earlier?.[i]?.includes(path) ?? true),
        );
      const result = next.take();
      const place = ({ position }: Block["rejects"][number]): number =>
        position.record ?? position.line ?? position.offset ?? 0;
      const rejects = [...(first === 0 ? block.rejects : []), ...result.rejects].sort((a, b) => place(a) - place(b));
      yield { ...result, rejects, bookmark: first === 0 ? block.bookmark : undefined };
    }
  }

  report(): void {
    this.reading.unmatched?.forEach((paths, i) => this.steps[i]?.report(paths, [...this.present]));
  }

  /** A contract describes the producer's message. */
  private ownPartOf(json: string): unknown {
    const record = JSON.parse(json) as Record<string, unknown>;
    if (this.isTopic) delete record[METADATA_KEY];
    return record;
  }

  private opened(json: string): JsonTree | Unfit {
    let record: JsonTree;
    try {
      record = parseTree(json);
    } catch (error) {
      if (error instanceof RepeatedKey)
        return new Unfit(`it has the key ${quote(error.message)} twice, with different values`);
      throw error;
    }
    const { present } = this;
    if (record instanceof Map && present.size < MAX_KEYS_SAMPLED) for (const key of record.keys()) present.add(key);
    return this.pins?.apply(record) ?? record;
  }

  private closed(record: JsonTree | Unfit): string | Unfit {
    const kept = record instanceof Unfit ? record : (this.fields?.apply(record) ?? record);
    if (kept instanceof Unfit) return kept;
    this.passed++;
    return stringifyTree(kept);
  }
}
