import { HarvesterError } from "../../lib/problem.js";
import { dryRunOperation, runOperation } from "../../pipeline/operations.js";
import { NEEDS_YES, type Operation } from "../../schema/lifecycle/operations.js";
import type { Settings } from "../../schema/settings/settings.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import { hasRun } from "../../storage/log/pipeline-state.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { requireId, contextOf, withStore } from "../inputs.js";
import { showRun } from "../run-report.js";
import { configOrId, hasStoredConfig, type RunnableConfig, storedConfig } from "../stored-config.js";
import { EXIT, say, sayJson, warn } from "../terminal.js";

interface Flags {
  yes?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

export async function backfill(config: string, flags: Flags & { from: string }): Promise<void> {
  await onSource(config, { type: "backfill", from: flags.from }, flags);
}

export async function rebuild(config: string, flags: Flags & { from?: string; allowLoss?: boolean }): Promise<void> {
  await onSource(config, { type: "rebuild", from: flags.from, allow_loss: flags.allowLoss }, flags);
}

export function pause(id: string, flags: Flags): Promise<void> {
  return onStored(id, { type: "pause" }, flags);
}

export function resume(id: string, flags: Flags): Promise<void> {
  return onStored(id, { type: "resume" }, flags);
}

export function remove(id: string, names: string[], flags: Flags): Promise<void> {
  return onStored(id, { type: "remove", names }, flags);
}

export function erase(id: string, flags: Flags & { field: string; value: string[] }): Promise<void> {
  return onStored(id, { type: "erase", field: flags.field, values: flags.value }, flags);
}

export function purge(id: string, flags: Flags): Promise<void> {
  return onStored(id, { type: "purge" }, flags);
}

function onSource(argument: string, operation: Operation, flags: Flags): Promise<void> {
  return withStore(async (store, settings) => {
    const runnable = await configOrId(argument, store, settings);
    await carryOut(runnable.config.id, operation, flags, { store, ...runnable });
  });
}

function onStored(id: string, operation: Operation, flags: Flags): Promise<void> {
  return withStore(async (store, settings) => {
    await requireKnown(store, id, operation);
    // These operations work on what is stored, so a config that is lost or no longer valid must not stand in their way.
    const runnable = await storedConfig(id, store, settings).catch(() => undefined);
    await carryOut(id, operation, flags, { store, settings, ...runnable });
  });
}

async function requireKnown(store: ObjectStore, id: string, operation: Operation): Promise<void> {
  const { state } = await CommitLog.open(store, requireId(id));
  // A purge may be repeated. Any other operation would bring a purged id back into the lists.
  if ((operation.type === "purge" ? state.head > 0 : hasRun(state)) || (await hasStoredConfig(store, id))) return;
  const hint = "`harvester status` lists the pipelines. Check HARVESTER_STORE if it is not among them.";
  throw new HarvesterError("PIPELINE_UNKNOWN", `There is no pipeline ${id} in ${store.location}`, hint);
}

async function carryOut(
  id: string,
  operation: Operation,
  { json, dryRun, yes }: Flags,
  { store, settings, config, path }: Partial<RunnableConfig> & { store: ObjectStore; settings: Settings },
): Promise<void> {
  const lacksYes = NEEDS_YES.includes(operation.type) && !yes;
  if (!dryRun && !lacksYes) {
    const options = { settings, store, config, configPath: path };
    return showRun({ json, store: settings.store }, (hooks) => runOperation(id, operation, { ...hooks, ...options }));
  }
  const impact = await dryRunOperation(id, operation, { ...contextOf(store, settings), config });
  if (json) sayJson(impact);
  else say(impact.effects.join("\n"));
  if (dryRun) return;
  warn("Nothing was changed. To do this, add --yes.");
  process.exitCode = EXIT.usage;
}
