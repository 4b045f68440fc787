import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import type { Context } from "../clients/session/context.js";
import { decodeText } from "../formats/text.js";
import { systemClock } from "../lib/clock.js";
import { hideCredentials } from "../lib/hide-credentials.js";
import { MIB } from "../lib/limits.js";
import { codeOf, messageOf, UsageError } from "../lib/problem.js";
import { quote } from "../lib/words.js";
import type { LastConfig } from "../pipeline/last-config.js";
import type { Config } from "../schema/config/config.js";
import { validateConfigText } from "../schema/config/config-text.js";
import { isPipelineId } from "../schema/config/pipeline-id.js";
import { ConfigError, validateConfig, type Validation } from "../schema/config/validate.js";
import { readSettings, type Settings } from "../schema/settings/settings.js";
import { keys } from "../storage/keys.js";
import { getRecord } from "../storage/records.js";
import { openStore } from "../storage/stores/open-store.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { warnNotice, warnWaiting } from "./terminal.js";

const MAX_CONFIG_BYTES = 4 * MIB;

export async function readConfig(file: string): Promise<Validation> {
  try {
    if ((await stat(file)).size > MAX_CONFIG_BYTES) throw new Error("it is too large to be a config");
    return validateConfigText(await decodeText(await readFile(file)), file);
  } catch (error) {
    const reason = codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    const hint = "Name the config first, then any data files. `harvester init FILE` drafts a config.";
    return {
      ok: false,
      problems: [{ code: "CONFIG_UNREADABLE", message: `Cannot read ${file}: ${reason}`, hint, path: "", file }],
    };
  }
}

export async function requireConfig(file: string): Promise<Config> {
  const validation = await readConfig(file);
  if (!validation.ok) throw new ConfigError(validation.problems);
  return validation.config;
}

export async function requireFile(path: string): Promise<string> {
  if ((await stat(path).catch(() => undefined))?.isFile()) return path;
  throw new UsageError("FILE_UNREADABLE", `${path} is not a file`, "Check the path.");
}

export function requireId(id: string): string {
  if (isPipelineId(id)) return id;
  throw new UsageError(
    "ID_INVALID",
    `${quote(hideCredentials(id))} is not a pipeline id`,
    'Give the "id" from the config; `harvester status` lists them.',
  );
}

export async function withStore<T>(action: (store: ObjectStore, settings: Settings) => Promise<T>): Promise<T> {
  const settings = readSettings(process.env);
  const store = await openStore(settings.store);
  return action(store, settings).finally(() => store.close());
}

/** The context for a command that calls a source outside a run. */
export function contextOf(store: ObjectStore, settings: Settings): Context {
  const { signal } = new AbortController();
  return { store, settings, signal, clock: systemClock, notify: warnNotice, onWait: warnWaiting };
}

/**
 * Loads the config from the `named` file, or else from the last run's file as it is now, or else from that run's stored
 * copy.
 */
export async function currentConfig(
  store: ObjectStore,
  id: string,
  named: string | undefined,
  hint = "Name its file with --config.",
): Promise<Config> {
  const last = await getRecord<LastConfig>(store, keys.config(id));
  const file = named ?? (last?.path !== undefined && existsSync(last.path) ? last.path : undefined);
  if (file !== undefined) {
    const config = await requireConfig(file);
    if (config.id === id) return config;
    throw new UsageError(
      "USAGE",
      `${file} is the config of ${config.id}, not of ${id}`,
      "Name the right one with --config.",
    );
  }
  if (!last?.config) {
    const message = `The config of ${id} is not kept in the store, since it may hold credentials`;
    throw new UsageError("USAGE", message, hint);
  }
  const validation = validateConfig(last.config);
  if (!validation.ok) throw new ConfigError(validation.problems);
  return validation.config;
}
