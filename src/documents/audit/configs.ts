import { digest } from "../../lib/digest.js";
import { ignoring } from "../../lib/problem.js";
import { type Config, readOptionsOf } from "../../schema/config/config.js";
import { masked } from "../../schema/config/masking.js";
import type { Actor } from "../../schema/documents/audit.js";
import { actionsOf, isRedaction, type Workflow } from "../../schema/documents/workflow.js";
import { keys } from "../../storage/keys.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { type Kind, VersionedRegistry } from "../../storage/versioned-registry.js";
import { recordAct } from "./record.js";

// Changes of configs and of stored workflows are audited, since they can switch redaction off.

/** Whether the pipeline has documents, or has had some since its last purge. Their originals outlast the config. */
export async function isAudited(store: ObjectStore, id: string, config: Config | undefined): Promise<boolean> {
  return config?.documents !== undefined || (await store.names(keys.plans(id), "", 1)).length > 0;
}

/** Like `isAudited`, for what is done under this config. It makes no request for a pipeline of records. */
export async function isAuditedUnder(store: ObjectStore, config: Config): Promise<boolean> {
  return readOptionsOf(config).format === "other" && (await isAudited(store, config.id, config));
}

/** Records that this config is about to become the pipeline's. */
export async function recordConfig(store: ObjectStore, actor: Actor, config: Config, run_id?: string): Promise<void> {
  const detail = await describe(store, config);
  await recordAct(store, actor, { action: "configure", pipeline: config.id, run_id, detail });
  await putRecord(store, keys.auditedConfig(config.id), { digest: digest(masked(config)) });
}

/** For a run that brings its own config: records that config, unless it is the last one on record. */
export async function recordIfChanged(store: ObjectStore, actor: Actor, config: Config, run_id: string): Promise<void> {
  if (!(await isAuditedUnder(store, config))) return;
  const last = await getRecord<{ digest: string }>(store, keys.auditedConfig(config.id));
  if (last?.digest !== digest(masked(config))) await recordConfig(store, actor, config, run_id);
}

/** A registry that records each new version before it stores it. */
export function auditedRegistry<K extends Kind>(store: ObjectStore, kind: K, actor: Actor): VersionedRegistry<K> {
  return new VersionedRegistry(store, kind, ({ name, version, value }) => {
    const subject = `${kind} ${name}`;
    if (!value) return recordAct(store, actor, { action: "unconfigure", detail: subject });
    const redaction = kind === "workflow" ? `, ${redactionIn(value as Workflow)}` : "";
    return recordAct(store, actor, { action: "configure", detail: `${subject}, version ${version}${redaction}` });
  });
}

async function describe(store: ObjectStore, { documents }: Config): Promise<string> {
  if (!documents) return "documents off";
  const { workflow = { rules: [] } } = documents;
  if (typeof workflow !== "string") return redactionIn(workflow);
  const stored = await new VersionedRegistry(store, "workflow").get(workflow).catch(ignoring("NAME_INVALID"));
  return stored ? `workflow ${workflow}, ${redactionIn(stored.value)}` : "its workflow is not stored";
}

function redactionIn(workflow: Workflow): string {
  return actionsOf(workflow).some(isRedaction) ? "redaction on" : "redaction off";
}
