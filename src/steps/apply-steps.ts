import type { Block, ReadContext } from "../formats/read-context.js";
import type { Config } from "../schema/config/config.js";
import { CompiledGroup, Programs } from "./compiled-group.js";
import type { GroupSetup } from "./compiled/chain.js";
import type { StepSetup } from "./compiled/compilers.js";
import { ExplodeGroup } from "./explode-group.js";
import { withoutUnfitForLineage } from "./lineage-check.js";
import { MAX_KEYS_SAMPLED, ReferenceGroup, type Seen } from "./reference-group.js";
import { STEPS } from "./registry.js";
import type { ExplodeStage, PreparedStep, Stage, StageTraits, StepFindings, StepServices } from "./step.js";

export type Steps = (blocks: AsyncIterable<Block>, readContext: ReadContext) => AsyncIterable<Block>;

/** The config's steps, in the registry's order. With none of them, blocks pass through unparsed. */
export function compileSteps(
  config: Config,
  { trust }: { trust?: unknown },
  given: Omit<StepServices, "isTenants"> = {},
): Steps {
  const services = { ...given, isTenants: trust !== undefined };
  const prepared = STEPS.flatMap((step) => step(config, services) ?? []);
  const programs = new Programs();
  return async function* (blocks, readContext) {
    // Only once the reader has seen the data is it known which steps it applies itself.
    let pass: Pass | undefined;
    const open = (): Pass => (pass ??= new Pass(prepared, programs, readContext));
    // The records of a reader with a copy of the context, or with columns yet to be added, are not the steps' input.
    readContext.stepsForThreads = (asker) =>
      asker === readContext && !readContext.partitionKeys ? open().leadingSetups : undefined;
    async function* exploded(): AsyncGenerator<Block> {
      for await (const block of blocks) {
        if (block.count === 0 || block.isExploded) yield block;
        else yield* open().applyUpToExplode(block);
      }
    }
    const records = config.explode === undefined ? blocks : exploded();
    for await (const block of readContext.screen?.(records) ?? records) {
      if (block.count === 0) yield block;
      else if (!config.output?.lineage) yield* open().applyAfterExplode(block);
      else for await (const result of open().applyAfterExplode(block)) yield withoutUnfitForLineage(result);
    }
    if (given.onFindings) given.onFindings(open().findings);
    else open().report();
  };
}

/** Gives the notices, or throws the error, with which the steps end a file. `ranges` are in the file's order. */
export function reportOnRanges(config: Config, readContext: ReadContext, ranges: StepFindings[]): void {
  const prepared = STEPS.flatMap((step) => step(config, { isTenants: false }) ?? []);
  const { fieldsApplied, pinsApplied } = ranges[0]!;
  const pass = new Pass(prepared, new Programs(), { ...readContext, fieldsApplied, pinsApplied });
  for (const findings of ranges) pass.merge(findings);
  pass.report();
}

type Group = CompiledGroup | ReferenceGroup | ExplodeGroup;

interface OpenStep {
  stage: Stage | ExplodeStage;
  setup?: StepSetup;
}

/** The steps and their state for one source file or batch. */
class Pass {
  private readonly stages: StageTraits[];
  /** The stages that are configured with paths. `ReadContext.unmatched` has a list for each. */
  private readonly pathStages: StageTraits[];
  private readonly groups: Group[];
  /** The first group that takes exploded records. Without `explode`, it is the first of all. */
  private readonly afterExplode: number;
  private readonly seen: Seen;

  constructor(
    prepared: PreparedStep[],
    programs: Programs,
    private readonly readContext: ReadContext,
  ) {
    const steps = prepared.flatMap((step): OpenStep[] => {
      const stage = step.open(readContext);
      return stage ? [{ stage, setup: readContext.tuning.fastPath ? step.setup : undefined }] : [];
    });
    this.stages = steps.map(({ stage }) => stage);
    this.pathStages = this.stages.filter((stage) => stage.unmatched !== undefined);
    const lastChanging = this.stages.findLast(({ onlyJudges }) => !onlyJudges);
    this.seen = { lastChanging, hasPassed: false, present: new Set() };
    this.groups = groupsOf(steps).map((group) => {
      const first = group[0]!.stage;
      if (first.takes === "parent") return new ExplodeGroup(first, programs, this.seen, readContext);
      const reference = new ReferenceGroup(
        group.map(({ stage }) => stage as Stage),
        this.seen,
      );
      const setups = group.flatMap(({ setup }) => setup ?? []);
      return setups.length > 0 ? new CompiledGroup(setups, programs, reference) : reference;
    });
    this.afterExplode = this.groups.findIndex((group) => group instanceof ExplodeGroup) + 1;
  }

  /** The compiled groups that come before any other. */
  get leadingSetups(): GroupSetup[] | undefined {
    const setups: GroupSetup[] = [];
    for (const group of this.groups) {
      if (group instanceof ReferenceGroup || !this.readContext.tuning.fastPath) break;
      if (group instanceof ExplodeGroup && !group.stage.isCompiled) break;
      setups.push(group instanceof ExplodeGroup ? group.stage.setup : group.setups);
    }
    return setups.length > 0 ? setups : undefined;
  }

  applyUpToExplode(block: Block): AsyncGenerator<Block, void, undefined> {
    return this.apply(block, 0, this.afterExplode);
  }

  async *applyAfterExplode(block: Block): AsyncGenerator<Block, void, undefined> {
    for await (const result of this.apply(block, this.afterExplode, this.groups.length)) {
      this.updateUnmatched();
      yield result;
    }
  }

  private updateUnmatched(): void {
    if (!this.seen.hasPassed) return;
    const earlier = this.readContext.unmatched;
    this.readContext.unmatched = this.pathStages.map((stage, i) =>
      stage.unmatched!().filter((path) => earlier?.[i]?.includes(path) ?? true),
    );
  }

  get findings(): StepFindings {
    const { fieldsApplied, pinsApplied } = this.readContext;
    const { hasPassed, present } = this.seen;
    const stages = this.stages.map((stage) => stage.saveFindings?.());
    return { fieldsApplied, pinsApplied, hasPassed, present: [...present], stages };
  }

  merge({ hasPassed, present, stages }: StepFindings): void {
    const { seen } = this;
    seen.hasPassed ||= hasPassed;
    if (seen.present.size < MAX_KEYS_SAMPLED) for (const key of present) seen.present.add(key);
    for (const [i, stage] of this.stages.entries()) stage.mergeFindings?.(stages[i]);
    this.updateUnmatched();
  }

  /** Takes a block through the groups from `from` up to `to`. */
  private async *apply(block: Block, from: number, to: number): AsyncGenerator<Block, void, undefined> {
    if (from === to || block.count === 0) return yield block;
    const group = this.groups[from]!;
    for await (const result of group.apply(block)) {
      // With a second group, starting over could repeat the calls of `enrich`.
      if (group instanceof CompiledGroup && this.groups.length === 1) this.readContext.doubtsTypes = group.rejectsMany;
      yield* this.apply(result, from + 1, to);
    }
  }

  report(): void {
    const { hasPassed } = this.seen;
    const present = [...this.seen.present];
    for (const stage of this.stages) {
      const unmatched = this.readContext.unmatched?.[this.pathStages.indexOf(stage)];
      stage.report?.({ hasPassed, unmatched, present });
    }
  }
}

/** Cuts the steps into runs that all have a compiled form, or all have none. `explode` stands alone. */
function groupsOf(steps: OpenStep[]): OpenStep[][] {
  const groups: OpenStep[][] = [];
  for (const step of steps) {
    const last = groups.at(-1);
    if (last && formOf(last[0]!) === formOf(step)) last.push(step);
    else groups.push([step]);
  }
  return groups;
}

function formOf({ stage, setup }: OpenStep): string {
  if (stage.takes === "parent") return "explode";
  return setup === undefined ? "reference" : "compiled";
}
