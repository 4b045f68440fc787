import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { LastConfig } from "../pipeline/last-config.js";
import type { Config } from "../schema/config/config.js";
import { isPipelineId } from "../schema/config/pipeline-id.js";
import { ConfigError } from "../schema/config/validate.js";
import type { Settings } from "../schema/settings/settings.js";
import type { Pipelines } from "../server/pipelines.js";
import { keys, serviceKeys } from "../storage/keys.js";
import { getRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { currentConfig, requireConfig } from "./inputs.js";

export interface RunnableConfig {
  config: Config;
  /** For a tenant's config, these hold the operator's rules. */
  settings: Settings;
  /** The config's file. */
  path?: string;
}

export async function hasStoredConfig(store: ObjectStore, id: string): Promise<boolean> {
  return Boolean((await store.stat(serviceKeys.pipeline(id))) ?? (await store.stat(keys.config(id))));
}

/** The stored config of the pipeline that a command's argument names, if any. A file of that name comes first. */
export async function namedPipeline(
  argument: string,
  store: ObjectStore,
  settings: Settings,
): Promise<RunnableConfig | undefined> {
  if (!isPipelineId(argument) || statSync(argument, { throwIfNoEntry: false })?.isFile()) return undefined;
  return (await hasStoredConfig(store, argument)) ? storedConfig(argument, store, settings) : undefined;
}

export async function configOrId(argument: string, store: ObjectStore, settings: Settings): Promise<RunnableConfig> {
  const stored = await namedPipeline(argument, store, settings);
  return stored ?? { config: await requireConfig(argument), settings, path: resolve(argument) };
}

/** The config that a service stores for the pipeline, or else that of its last run. */
export async function storedConfig(id: string, store: ObjectStore, settings: Settings): Promise<RunnableConfig> {
  if (await store.stat(serviceKeys.pipeline(id))) return tenantConfig(store, id);
  const { path } = (await getRecord<LastConfig>(store, keys.config(id))) ?? {};
  const config = await currentConfig(store, id, undefined, "Name its file in place of the id.");
  return { config, settings, path: path !== undefined && existsSync(path) ? path : undefined };
}

/** The configs that a service has stored. */
export async function servicePipelines(store: ObjectStore, settings: Settings): Promise<Pipelines> {
  const [{ Keyring }, { Pipelines }] = await Promise.all([
    import("../storage/keyring.js"),
    import("../server/pipelines.js"),
  ]);
  return new Pipelines(store, await Keyring.open(store, settings));
}

async function tenantConfig(store: ObjectStore, id: string): Promise<RunnableConfig> {
  const [{ readServiceSettings }, { validateAgain }] = await Promise.all([
    import("../schema/settings/service-settings.js"),
    import("../server/tenant-config.js"),
  ]);
  const settings = readServiceSettings(process.env);
  const pipelines = await servicePipelines(store, settings);
  const validation = validateAgain(await pipelines.configOf(id), settings);
  if (!validation.ok) throw new ConfigError(validation.problems);
  return { config: validation.config, settings };
}
