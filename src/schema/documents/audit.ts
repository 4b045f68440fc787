export const AUDIT_ACTIONS = [
  "upload",
  "replace",
  "withdraw",
  "harvest",
  "download",
  "export",
  "tag",
  "retry",
  "reprocess",
  "adopt",
  "delete",
  "remove",
  "expire",
  "rebuild",
  "purge",
  "configure",
  "unconfigure",
] as const;

export type AuditAction = (typeof AUDIT_ACTIONS)[number];

/** The ways in. `link` is a download link, and `run` is what a run does by its config. */
export const AUDIT_WAYS = ["rest", "link", "cli", "rabbitmq", "kafka", "library", "run"] as const;

/** Who acts, and by which way. */
export interface Actor {
  /** A token's `sub`, a user of the operating system, or the name of a queue or topic. */
  actor: string;
  /** A name that people know, if the token has one. */
  actor_name?: string;
  via: (typeof AUDIT_WAYS)[number];
}

export const RUN_ACTOR: Actor = { actor: "harvester", via: "run" };
/** A program that imports Harvester, and names no actor. */
export const LIBRARY_ACTOR: Actor = { actor: "unknown", via: "library" };
