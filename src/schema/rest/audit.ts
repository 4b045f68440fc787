import { type Static, type TOptional, type TString, Type } from "@sinclair/typebox";
import { oneOf, section } from "../config/building-blocks.js";
import { AUDIT_ACTIONS, AUDIT_WAYS } from "../documents/audit.js";

const optional = (description: string): TOptional<TString> => Type.Optional(Type.String({ description }));

export const AuditEntry = section({
  id: Type.String(),
  time: Type.String({ format: "date-time" }),
  actor: Type.String({ description: "A token's `sub`, a user of the operating system, or a queue or topic." }),
  actor_name: optional("A name that people know, if the token has one."),
  via: oneOf(AUDIT_WAYS, { description: "The way in." }),
  action: oneOf(AUDIT_ACTIONS, {}),
  pipeline: optional("Absent for a stored workflow, expression or tag."),
  document_id: optional("Absent for an upload, which has no id until it is harvested."),
  name: optional("The file's name. It is redacted if the pipeline redacts, and absent after a purge."),
  run_id: optional("The run that carries it out."),
  detail: optional("Such as `redaction off`."),
});
export type AuditEntry = Static<typeof AuditEntry>;
