import type { CompiledStep } from "./compiled-step.js";
import { CompiledContract, type ContractSetup } from "./contract/contract.js";
import { CompiledFilter, CompiledTransform, type FilterSetup, type TransformSetup } from "./expressions/steps.js";
import { CompiledFields, type FieldsSetup } from "./fields.js";
import { CompiledFit, type FitSetup } from "./fit.js";
import { CompiledPins, type PinsSetup } from "./pins.js";
import type { Workspace } from "./step-output.js";

/** All that a compiled step is made from. It is plain data, so it can be sent to a thread. */
export type StepSetup = PinsSetup | FilterSetup | TransformSetup | FieldsSetup | ContractSetup | FitSetup;

/** Threads load this module, so nothing that it imports may load a schema or a client. */
export function compileStep(setup: StepSetup, workspace: Workspace): CompiledStep {
  switch (setup.kind) {
    case "pins":
      return new CompiledPins(setup, workspace);
    case "filter":
      return new CompiledFilter(setup, workspace);
    case "transform":
      return new CompiledTransform(setup, workspace);
    case "contract":
      return new CompiledContract(setup, workspace.record);
    case "fit":
      return new CompiledFit(setup, workspace.record);
    case "fields":
      return new CompiledFields(setup, workspace);
  }
}
