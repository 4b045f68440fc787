import type { Context } from "../clients/session/context.js";
import { HarvesterError, UsageError } from "../lib/problem.js";
import { uncovered } from "../lifecycle/erase/uncovered.js";
import { managedSession } from "../lifecycle/managed-session.js";
import type { OperationSpec } from "../lifecycle/operation.js";
import type { SessionOptions } from "../run/session.js";
import type { Config } from "../schema/config/config.js";
import { isPipelineId } from "../schema/config/pipeline-id.js";
import { ConfigError, configFaults, problemsOf } from "../schema/config/validate.js";
import { operationFaults } from "../schema/lifecycle/operation-rules.js";
import {
  type Impact,
  type Operation,
  type OperationOf,
  type OperationType,
  READS_SOURCE,
} from "../schema/lifecycle/operations.js";
import type { Receipt } from "../schema/stored/receipt.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { auditConfig, auditedRuns } from "./audited.js";
import { storeLastConfig } from "./last-config.js";

/** Each operation's code is loaded when it is asked for. */
const SPECS: { [Type in OperationType]: () => Promise<OperationSpec<OperationOf<Type>>> } = {
  backfill: async () => (await import("./backfill.js")).backfill,
  rebuild: async () => (await import("./rebuild.js")).rebuild,
  remove: async () => (await import("../lifecycle/remove/remove.js")).removeSpec,
  purge: async () => (await import("../lifecycle/purge/purge.js")).purgeSpec,
  erase: async () => (await import("../lifecycle/erase/erase.js")).erase,
  pause: async () => (await import("../lifecycle/pause.js")).pause,
  resume: async () => (await import("./resume.js")).resumeAndHarvest,
};

export interface OperationOptions extends SessionOptions {
  /** Needed for `backfill` and `rebuild`. */
  config?: Config;
  /** The config's file. */
  configPath?: string;
}

/** Carries out an operation as a run of its own. One that is refused or fails also resolves, with a `failed` receipt. */
export async function runOperation(id: string, operation: Operation, options: OperationOptions = {}): Promise<Receipt> {
  const { config, configPath, ...sessionOptions } = options;
  const spec = await specFor(id, operation, config);
  return managedSession(id, { ...sessionOptions, operation: operation.type }, async (session) => {
    if (operation.type === "rebuild") {
      await auditConfig(config!, session);
      await (await auditedRuns()).auditOperation(session, config, "rebuild");
    }
    await spec.carryOut(operation, session, config);
    if (READS_SOURCE.includes(operation.type)) await storeLastConfig(config!, session, configPath);
  });
}

/** Says what an operation would do. */
export async function dryRunOperation(
  id: string,
  operation: Operation,
  context: Context & { config?: Config },
): Promise<Impact> {
  const spec = await specFor(id, operation, context.config);
  const log = await CommitLog.open(context.store, id);
  if (READS_SOURCE.includes(operation.type)) await uncovered(log, context.settings);
  return spec.dryRun(operation, { ...context, log });
}

/** The refusal of an operation that was asked for without `yes`. */
export function confirmationNeeded({ effects }: Impact): HarvesterError {
  return new HarvesterError(
    "CONFIRMATION_NEEDED",
    effects.join(" "),
    'Nothing was changed. To do this, add "yes": true.',
  );
}

async function specFor(
  id: string,
  operation: Operation,
  config: Config | undefined,
): Promise<OperationSpec<Operation>> {
  const { type } = operation;
  const faults = [...operationFaults(JSON.parse(JSON.stringify(operation))), ...(config ? configFaults(config) : [])];
  if (faults.length > 0) throw new ConfigError(problemsOf(faults));
  if (!isPipelineId(id) || (config && config.id !== id))
    throw new UsageError("USAGE", "That is not the id of the pipeline", 'Give the "id" from its config.');
  if (!config && READS_SOURCE.includes(type))
    throw new UsageError("USAGE", `A ${type} reads the source, and so needs the config`, "Give the pipeline's config.");
  return SPECS[type]();
}
