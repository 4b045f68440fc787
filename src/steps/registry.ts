import { contractStep } from "./contract.js";
import { explodeStep } from "./explode.js";
import { filterStep, transformStep } from "./expression-steps.js";
import { fieldsStep } from "./fields.js";
import { fitStep } from "./fit.js";
import { columnsStep } from "./pins.js";
import type { Step } from "./step.js";

/** It does I/O, so it has no compiled form, and stays on the run's own thread. */
const enrichStep: Step = (_config, { enrich }) =>
  enrich && { setup: undefined, open: () => ({ takes: "normal", ...enrich }) };

/** In the order in which they apply. A step that shapes the output must also join `outputFingerprint`. */
export const STEPS: Step[] = [
  columnsStep,
  explodeStep,
  filterStep,
  enrichStep,
  transformStep,
  fieldsStep,
  contractStep,
  fitStep,
];
