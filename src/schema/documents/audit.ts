export const AUDIT_ACTIONS = [
  "upload",
  "replace",
  "download",
  "export",
  "tag",
  "retry",
  "reprocess",
  "delete",
  "adopt",
  "withdraw",
  "remove",
  "erase",
  "purge",
  "rebuild",
  "expire",
  "configure",
  "unconfigure",
] as const;

export type AuditAction = (typeof AUDIT_ACTIONS)[number];

/** The ways in: a request with a token, a download link, a command, the operations topic, or a run by its config. */
export const AUDIT_WAYS = ["rest", "link", "cli", "kafka", "run"] as const;

/** Who acts, and by which way. */
export interface Actor {
  /** A token's `sub`, a user of the operating system, or the name of what acts by itself. */
  actor: string;
  /** A name that people know, if the token has one. */
  actor_name?: string;
  via: (typeof AUDIT_WAYS)[number];
}
