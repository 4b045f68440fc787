import type * as AuditedRuns from "../documents/sync/audited-runs.js";
import type { Session } from "../run/session.js";
import { type Config, readOptionsOf } from "../schema/config/config.js";

/** A run of records does not load the audit's code. */
export function auditedRuns(): Promise<typeof AuditedRuns> {
  return import("../documents/sync/audited-runs.js");
}

/** Records the config that a run is about to work under, if it has changed. */
export async function auditConfig(config: Config, session: Session): Promise<void> {
  if (readOptionsOf(config).format === "other") await (await auditedRuns()).auditConfig(config, session);
}
