import { unwatched } from "../../inspect/sample.js";
import { dryRunOperation } from "../../pipeline/operations.js";
import type { Config } from "../../schema/config/config.js";
import { ConfigError } from "../../schema/config/validate.js";
import { type Impact, type Operation, READS_SOURCE } from "../../schema/lifecycle/operations.js";
import type { TaskContext } from "../runners/task-context.js";
import { validateAgain } from "../tenant-config.js";

/** Says what an operation would do. It runs in a runner, since it may read all that a pipeline holds. */
export function dryRunIn(
  { id, operation, config }: { id: string; operation: Operation; config?: Config },
  { settings, store, signal }: TaskContext,
): Promise<Impact> {
  const validation = validateAgain(config, settings);
  if (!validation.ok && READS_SOURCE.includes(operation.type))
    return Promise.reject(new ConfigError(validation.problems));
  const context = unwatched({ settings, store, signal }, () => undefined);
  return dryRunOperation(id, operation, { ...context, config: validation.ok ? validation.config : undefined });
}
