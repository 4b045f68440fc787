import { type TObject, Type } from "@sinclair/typebox";
import { quoteAll } from "../../lib/words.js";
import { section } from "../config/building-blocks.js";
import { type Fault, valueAt } from "../config/fault.js";
import { schemaChecker } from "../config/schema-faults.js";
import { OPERATION_OPTIONS, OPERATION_TYPES, type OperationType } from "./operations.js";

const checkers = new Map<OperationType, (value: unknown) => Fault[]>();

/** The faults of an operation as a job or a library call gives it. Their paths start with `operation`. */
export function operationFaults(given: unknown): Fault[] {
  const type = OPERATION_TYPES.find((each) => each === valueAt(given, ["type"]));
  if (!type) {
    const hint = `Use one of: ${quoteAll(OPERATION_TYPES)}.`;
    return [{ at: ["operation", "type"], message: "is not an operation", hint }];
  }
  if (!checkers.has(type)) {
    const { properties }: TObject = OPERATION_OPTIONS[type];
    const operation = section({ type: Type.String(), yes: Type.Optional(Type.Boolean()), ...properties });
    checkers.set(type, schemaChecker(section({ operation })));
  }
  return checkers.get(type)!({ operation: given });
}
