import { type Act, recordAct } from "../../documents/audit/record.js";
import type { Call } from "./route.js";

/** Puts on record what the caller is about to do. See `recordAct`. */
export async function audit({ store, caller }: Call, act: Act): Promise<void> {
  const via = caller.isByLink ? "link" : "rest";
  await recordAct(store, { actor: caller.name, actor_name: caller.displayName, via }, act);
}
