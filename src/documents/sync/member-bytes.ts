import { hash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { systemClock } from "../../lib/clock.js";
import { HarvesterError } from "../../lib/problem.js";
import { bytesOf } from "../../lib/units.js";
import { checkedBytes } from "../../outputs/read-stored.js";
import { DOCUMENT_DEFAULTS, type Documents } from "../../schema/documents/documents.js";
import type { Settings } from "../../schema/settings/settings.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { Toolbox } from "../workflow/toolbox.js";
import type { OriginalPlace } from "./sources.js";

export interface MemberOrder extends OriginalPlace {
  /** The pipeline's config, for its size limit. */
  documents?: Documents;
}

/** Unpacks a member from its source file again. It is found by its hash, since its stored name may be redacted. */
export async function memberBytes(
  { file, steps, documents }: MemberOrder,
  { settings, store, signal }: { settings: Settings; store: ObjectStore; signal: AbortSignal },
): Promise<Buffer> {
  const maxBytes = bytesOf(documents?.max_size ?? DOCUMENT_DEFAULTS.max_size);
  const toolbox = new Toolbox(settings, { clock: systemClock, signal, waitMs: 0, onWait: () => undefined });
  try {
    let bytes: Buffer = await buffer(checkedBytes(store, file));
    for (const { containerType, sha256 } of steps) {
      const members = await toolbox.extractor().members(bytes, containerType, maxBytes);
      const member = members?.find((one) => hash("sha256", one.bytes) === sha256);
      if (!member) throw notUnpacked();
      bytes = member.bytes;
    }
    // The member may be a view of a larger buffer, all of which would be copied to another process.
    return Buffer.from(bytes);
  } finally {
    await toolbox.close();
  }
}

function notUnpacked(): HarvesterError {
  return new HarvesterError(
    "FILE_DIFFERS",
    "Unpacking its file no longer gives this member's bytes",
    "Download the file that holds it. If Tika or documents.max_size has changed, retry that file.",
  );
}
