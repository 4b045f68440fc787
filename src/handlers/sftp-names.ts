import type { SourceRecord } from "../schema/log.js";

// The names that a server's files are stored under. Only a later version of a file that stays there replaces one.

export interface Known {
  stored: ReadonlyMap<string, SourceRecord>;
  /** Those that are given out, and perhaps not yet committed. */
  taken: ReadonlyMap<string, unknown>;
  pathOf(name: string): string;
}

/** What an earlier version of a file that stays on the server is stored under. */
export function keptName(name: string, known: Known): string | undefined {
  for (let number = 1, earlier; (earlier = known.stored.get(numbered(name, number))); number++)
    if (earlier.kept_at === known.pathOf(name)) return earlier.name;
  return undefined;
}

/** Another delivery must not replace the only copy of the last, so it becomes `name~2`, unless its bytes are the same. */
export function deliveryName(name: string, content: string, known: Known): string {
  const { stored, taken } = known;
  const isFree = (candidate: string): boolean => {
    const earlier = stored.get(candidate);
    const isAnotherFile = candidate !== name && earlier?.kept_at === known.pathOf(candidate);
    return !taken.has(candidate) && (!earlier || (earlier.content === content && !isAnotherFile));
  };
  let number = 1;
  while (stored.has(name) && stored.has(numbered(name, number + 1))) number++;
  while (!isFree(numbered(name, number))) number++;
  return numbered(name, number);
}

export function numbered(name: string, number: number): string {
  return number === 1 ? name : name.replace(/(?<=[^/])(\.[^/.]+(\.gz)?)?$/, (ending) => `~${number}${ending}`);
}
