import { RecordError } from "../formats/read-context.js";
import { contractStep } from "./contract.js";
import { filterStage, transformStage } from "./expression-steps.js";
import { fieldsStep } from "./fields.js";
import { pinsStep } from "./pins.js";
import type { Stage, Step, TreeStep } from "./step.js";

/** Replies may be far larger than their records, so only this many are held at once. */
const ENRICHED_AT_ONCE = 256;

const columns: Step = {
  compile: () => (readContext) => {
    const { options, pinsApplied, notify } = readContext;
    return options.columns && !pinsApplied ? stageOf(pinsStep(options.columns, notify)) : undefined;
  },
};

const filter: Step = {
  compile: ({ filter: expression }, { sandbox }) =>
    expression === undefined ? undefined : ({ notify }) => filterStage(expression, sandbox!, notify),
};

const enrich: Step = {
  compile: (_config, { enrich: apply }) => apply && (() => ({ takes: "trees", apply, sliceSize: ENRICHED_AT_ONCE })),
};

const transform: Step = {
  compile: ({ transform: expression }, { sandbox }) =>
    expression === undefined ? undefined : ({ notify }) => transformStage(expression, sandbox!, notify),
};

const fields: Step = {
  compile(config) {
    const { fields: paths } = config;
    if (!paths) return undefined;
    return ({ fieldsApplied, notify }) => (fieldsApplied ? undefined : stageOf(fieldsStep(paths, config, notify)));
  },
};

const contract: Step = {
  compile(config, { isTenants }) {
    if (!config.contract) return undefined;
    const apply = contractStep(config, isTenants);
    return () => ({ takes: "text", apply, onlyJudges: true });
  },
};

/** In the order in which they apply. A step that shapes the output must also join `outputFingerprint`. */
export const STEPS: Step[] = [columns, filter, enrich, transform, fields, contract];

function stageOf(step: TreeStep): Stage {
  return {
    takes: "trees",
    apply: (records) => records.map((record) => (record instanceof RecordError ? record : step.apply(record))),
    unmatched: () => step.unmatched(),
    report({ unmatched, present }) {
      if (unmatched) step.report(unmatched, present);
    },
  };
}
