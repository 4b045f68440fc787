import { type Config, readOptionsOf } from "../../schema/config/config.js";
import type { Actor } from "../../schema/documents/audit.js";
import { specOf } from "../../schema/sources/registry.js";
import { keys } from "../../storage/keys.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { isAudited } from "./configs.js";
import { recordAct } from "./record.js";

/**
 * A config of records with the id of a pipeline with documents previews that pipeline's uploads, and so shows its
 * originals. `name` is set if only that upload is read.
 */
export async function recordPreview(store: ObjectStore, actor: Actor, config: Config, name?: string): Promise<void> {
  const { id: pipeline, source } = config;
  if (!specOf(source).takesUploads || readOptionsOf(config).format === "other") return;
  // Uploads that no run has taken yet are known by their entries' key.
  if (!(await store.stat(keys.auditKey(pipeline))) && !(await isAudited(store, pipeline, config))) return;
  await recordAct(store, actor, { action: "download", pipeline, documents: [{ name }], detail: "preview" });
}
