import { userInfo } from "node:os";
import { type Act, recordAct } from "../documents/audit/record.js";
import type { Actor } from "../schema/documents/audit.js";
import type { ObjectStore } from "../storage/stores/store.js";

/** Whoever runs this command. */
export function commandActor(): Actor {
  try {
    return { actor: userInfo().username, via: "cli" };
  } catch {
    // A container may run under a user id that has no name.
    return { actor: `uid ${process.getuid!()}`, via: "cli" };
  }
}

/** Puts on record what the user of this command is about to do. See `recordAct`. */
export async function audit(store: ObjectStore, act: Act): Promise<void> {
  await store.prepare();
  await recordAct(store, commandActor(), act);
}
