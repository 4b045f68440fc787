import type { StoredSources } from "../handler.js";
import { numbered } from "../numbered-name.js";

// The names in use for a server's files. A stored file is replaced only by a later version of the same file kept on the
// server.

export interface Known {
  stored: StoredSources;
  /** Names assigned in this poll, and perhaps not yet committed. */
  taken: ReadonlyMap<string, unknown>;
  pathOf(name: string): string;
}

/** The name under which an earlier version of this file is stored, for a file that stays on the server. */
export function keptName(name: string, known: Known): string | undefined {
  for (let number = 1, earlier; (earlier = known.stored.get(numbered(name, number))); number++)
    if (earlier.kept_at === known.pathOf(name)) return earlier.name;
  return undefined;
}

/** The name of the file's last delivery, or its own if it has had none. */
export function lastDeliveryName(name: string, { stored }: Known): string {
  return numbered(name, lastNumber(name, stored));
}

function lastNumber(name: string, stored: StoredSources): number {
  let number = 1;
  while (stored.has(name) && stored.has(numbered(name, number + 1))) number++;
  return number;
}

/**
 * The name to store a newly delivered file under. It must not replace the only copy of an earlier delivery, so it
 * becomes `name~2`, unless the bytes are the same.
 */
export function deliveryName(name: string, content: string, known: Known): string {
  const { stored, taken } = known;
  const isFree = (candidate: string): boolean => {
    const earlier = stored.get(candidate);
    const isAnotherFile = candidate !== name && earlier?.kept_at === known.pathOf(candidate);
    return !taken.has(candidate) && (!earlier || (earlier.content === content && !isAnotherFile));
  };
  let number = lastNumber(name, stored);
  while (!isFree(numbered(name, number))) number++;
  return numbered(name, number);
}
