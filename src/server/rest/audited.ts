import { type Act, recordAct } from "../../documents/audit/record.js";
import type { Actor } from "../../schema/documents/audit.js";
import type { Call } from "./route.js";

export function actorOf({ caller }: Call): Actor {
  return { actor: caller.name, actor_name: caller.displayName, via: caller.isByLink ? "link" : "rest" };
}

/** Puts on record what the caller is about to do. See `recordAct`. */
export async function audit(call: Call, act: Act): Promise<void> {
  const { store, documents, log } = call;
  await recordAct(store, actorOf(call), act);
  documents.fileAuditSoon(store, log);
}
