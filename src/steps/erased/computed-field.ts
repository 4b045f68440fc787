import { LF } from "../../formats/ascii.js";
import type { Block, ReadContext } from "../../formats/read-context.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { type Config, needsWholeRecords, readOptionsOf } from "../../schema/config/config.js";
import { compileSteps, type Steps } from "../apply-steps.js";
import type { Sandbox } from "../expressions/sandbox.js";
import type { SoughtField } from "./erasures.js";
import type { Found } from "./field-finder.js";

/** The readers of these formats leave out the columns that `fields` does not name. */
const TABLE_FORMATS = ["csv", "excel", "parquet"];

/** Whether `transform` computed the field at the erase, and has been edited since. Throws if it cannot be run again. */
export function needsRecomputing({ field, computed }: SoughtField, config: Config): boolean {
  if (!computed || computed.transform === config.transform) return false;
  const refusal = (why: string, hint: string): HarvesterError =>
    new HarvesterError(
      "ERASED_FIELD_COMPUTED",
      `Values were erased by the field ${quote(field)}, which transform computed. ${why}, so their records could return`,
      hint,
    );
  if (computed.reads_enrich)
    throw refusal("It read the replies of enrich, and has been edited", "Put transform back as it was at the erase.");
  if (config.fields && !needsWholeRecords(config) && TABLE_FORMATS.includes(readOptionsOf(config).format))
    throw refusal("Now fields leaves out columns that it may need", "Choose the columns with transform instead.");
  return true;
}

/** Finds erased records among the source's, by running the `transform` that they were erased under. */
export class ComputedField {
  private readonly steps: Steps;
  /** Exploded records have been through `source.columns`. */
  private readonly getsPinnedRecords: boolean;

  constructor(
    private readonly erased: SoughtField,
    { id, source, explode }: Config,
    sandbox: Sandbox,
  ) {
    const config = { id, source, transform: erased.computed!.transform } as Config;
    this.steps = compileSteps(config, { trust: undefined }, { sandbox });
    this.getsPinnedRecords = explode !== undefined;
  }

  /** `hasFailed` is set if that `transform` fails for one of the records. */
  async find({ lines, count, tombstones }: Block, readContext: ReadContext): Promise<Found & { hasFailed: boolean }> {
    const found = { starts: new Set<number>(), hasField: false, hasFailed: false };
    const starts = lineStartsOf(lines);
    const origin: Block["origin"] = (index) => ({ position: { offset: starts[index] }, raw: "" });
    async function* input(): AsyncGenerator<Block> {
      yield await Promise.resolve({ lines, count, tombstones, rejects: [], origin });
    }
    const own: ReadContext = { ...readContext, notify: () => undefined, unmatched: undefined, screen: undefined };
    if (this.getsPinnedRecords) own.pinsApplied = true;
    for await (const result of this.steps(input(), own)) {
      const inResult = this.erased.finder.find(result.lines);
      found.hasField ||= inResult.hasField;
      found.hasFailed ||= result.rejects.length > 0;
      if (inResult.starts.size === 0) continue;
      for (const [index, start] of lineStartsOf(result.lines).entries())
        if (inResult.starts.has(start)) found.starts.add(result.origin(index).position.offset!);
    }
    return found;
  }
}

function lineStartsOf(lines: Buffer): number[] {
  const starts: number[] = [];
  for (let start = 0; start < lines.length; start = lines.indexOf(LF, start) + 1) starts.push(start);
  return starts;
}
