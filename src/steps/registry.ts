import { contractStep } from "./contract.js";
import { filterStep, transformStep } from "./expression-steps.js";
import { fieldsStep } from "./fields.js";
import { columnsStep } from "./pins.js";
import type { Step } from "./step.js";

/** Replies may be far larger than their records, so only this many are held at once. */
const ENRICHED_AT_ONCE = 256;

/** It does I/O, so it has no compiled form, and stays on the run's own thread. */
const enrichStep: Step = (_config, { enrich: apply }) =>
  apply && { setup: undefined, open: () => ({ takes: "normal", apply, sliceSize: ENRICHED_AT_ONCE }) };

/** In the order in which they apply. A step that shapes the output must also join `outputFingerprint`. */
export const STEPS: Step[] = [columnsStep, filterStep, enrichStep, transformStep, fieldsStep, contractStep];
