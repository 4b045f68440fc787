import type { Block, ReadContext } from "../formats/read-context.js";
import type { Config } from "../schema/config/config.js";
import type { Settings } from "../schema/settings/settings.js";
import { CompiledGroup, Programs } from "./compiled-group.js";
import type { StepSetup } from "./compiled/compilers.js";
import { ReferenceGroup, type Seen } from "./reference-group.js";
import { STEPS } from "./registry.js";
import type { PreparedStep, Stage, StepServices } from "./step.js";

export type Steps = (blocks: AsyncIterable<Block>, readContext: ReadContext) => AsyncIterable<Block>;

/** The config's steps, in the registry's order. With none of them, blocks pass through unparsed. */
export function compileSteps(
  config: Config,
  { trust }: Pick<Settings, "trust">,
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
    for await (const block of blocks) {
      if (block.count === 0) yield block;
      else yield* open().apply(block);
    }
    open().report();
  };
}

interface OpenStep {
  stage: Stage;
  setup?: StepSetup;
}

/** The steps and their state for one source file or batch. */
class Pass {
  private readonly stages: Stage[];
  /** The stages that are configured with paths. `ReadContext.unmatched` has a list for each. */
  private readonly pathStages: Stage[];
  private readonly groups: (CompiledGroup | ReferenceGroup)[];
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
      const reference = new ReferenceGroup(
        group.map(({ stage }) => stage),
        this.seen,
      );
      const setups = group.flatMap(({ setup }) => setup ?? []);
      return setups.length > 0 ? new CompiledGroup(setups, programs, reference) : reference;
    });
  }

  /** The compiled steps that come before any other. */
  get leadingSetups(): StepSetup[] | undefined {
    const [first] = this.groups;
    return first instanceof CompiledGroup ? first.setups : undefined;
  }

  /** Takes a block through the groups from `from` on. */
  async *apply(block: Block, from = 0): AsyncGenerator<Block, void, undefined> {
    const group = this.groups[from];
    if (group && block.count > 0) {
      for await (const result of group.apply(block)) {
        // With a second group, starting over could repeat the calls of `enrich`.
        if (group instanceof CompiledGroup && this.groups.length === 1)
          this.readContext.doubtsTypes = group.rejectsMany;
        yield* this.apply(result, from + 1);
      }
      return;
    }
    const { readContext } = this;
    const earlier = readContext.unmatched;
    if (this.seen.hasPassed)
      readContext.unmatched = this.pathStages.map((stage, i) =>
        stage.unmatched!().filter((path) => earlier?.[i]?.includes(path) ?? true),
      );
    yield block;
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

/** Cuts the steps into runs that all have a compiled form, or all have none. */
function groupsOf(steps: OpenStep[]): OpenStep[][] {
  const groups: OpenStep[][] = [];
  for (const step of steps) {
    const last = groups.at(-1);
    if (last && (last[0]!.setup === undefined) === (step.setup === undefined)) last.push(step);
    else groups.push([step]);
  }
  return groups;
}
