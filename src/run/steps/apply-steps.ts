import { linesOf } from "../../formats/ascii.js";
import { type JsonTree, parseTree, RepeatedKey, stringifyTree } from "../../formats/json/tree.js";
import { type Block, BlockBuilder, type Reading, Unfit } from "../../formats/reading.js";
import type { Config } from "../../schema/config.js";
import { compileContract, type ContractCheck } from "../../schema/contract.js";
import { quote } from "../../schema/words.js";
import { fieldsStep } from "./fields.js";
import { pinsStep } from "./pins.js";
import type { TreeStep } from "./step.js";

export type Steps = (blocks: AsyncIterable<Block>, reading: Reading) => AsyncIterable<Block>;

const MAX_KEYS_SAMPLED = 200;

/** In order: `source.columns`, `fields`, `contract`. With none of them, blocks pass through unparsed. */
export function compileSteps(config: Config): Steps {
  const contract = config.contract && compileContract(config.contract);
  return (blocks, reading) => apply(blocks, reading, contract);
}

/** Known only once the reader has seen the file. */
function treeSteps({ options, fields, fieldsApplied, notify }: Reading): TreeStep[] {
  // The CSV reader applies pins itself, before the cells become JSON.
  const pins = options.format !== "csv" && options.columns ? [pinsStep(options.columns, notify)] : [];
  return fields && !fieldsApplied ? [...pins, fieldsStep(fields, notify)] : pins;
}

async function* apply(blocks: AsyncIterable<Block>, reading: Reading, contract?: ContractCheck): AsyncGenerator<Block> {
  let steps: TreeStep[] | undefined;
  const present = new Set<string>();
  let passed = 0;

  function change(json: string): string | Unfit {
    let record: JsonTree | Unfit;
    try {
      record = parseTree(json);
    } catch (error) {
      if (error instanceof RepeatedKey)
        return new Unfit(`it has the key ${quote(error.message)} twice, with different values`);
      throw error;
    }
    if (record instanceof Map && present.size < MAX_KEYS_SAMPLED) for (const key of record.keys()) present.add(key);
    for (const step of steps!) if ((record = step.apply(record)) instanceof Unfit) return record;
    passed++;
    return stringifyTree(record);
  }

  for await (const block of blocks) {
    steps ??= treeSteps(reading);
    if (steps.length === 0 && !contract) {
      yield block;
      continue;
    }
    const next = new BlockBuilder();
    for (const [index, line] of linesOf(block.lines).entries()) {
      const json = steps.length > 0 ? change(line) : line;
      const breach = json instanceof Unfit ? undefined : contract?.(JSON.parse(json));
      if (json instanceof Unfit) next.reject(block.origin(index), json.reason);
      else if (breach) next.reject(block.origin(index), `it breaks the contract: ${breach}`);
      else next.add(json, () => block.origin(index));
    }
    const earlier = reading.unmatched;
    if (passed > 0)
      reading.unmatched = steps.map((step, i) =>
        step.unmatched().filter((path) => earlier?.[i]?.includes(path) ?? true),
      );
    const result = next.take();
    const place = ({ position }: Block["rejects"][number]): number => position.record ?? position.line!;
    yield {
      ...result,
      bookmark: block.bookmark,
      rejects: [...block.rejects, ...result.rejects].sort((a, b) => place(a) - place(b)),
    };
  }
  reading.unmatched?.forEach((paths, i) => steps?.[i]?.report(paths, [...present]));
}
