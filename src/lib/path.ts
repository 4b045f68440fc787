/** The step `[]`: every element of an array. */
export const EACH = Symbol("each");
export type PathStep = string | typeof EACH;

/** An element of a list by its number from 0, or every element. */
export type Index = number | typeof EACH;

const SEGMENT = /(?:"((?:[^"\\]|\\["\\])*)"((?:\[\d*\])*\[\d+\])?|([^."][^.]*?)??)((?:\[\])*)(\.|$)/y;
/** The bound keeps the search linear in a long key, which may come from a reply. */
const INDEXES = /(?:\[\d*\]){0,31}\[\d+\]$/;

/**
 * Parses `data.items`, `tags[].name` or `"a.b".c`. Returns undefined for a malformed path. `results[0]` stays one key:
 * see `indexedKey`.
 */
export function tryParsePath(path: string): PathStep[] | undefined {
  const steps: PathStep[] = [];
  SEGMENT.lastIndex = 0;
  for (;;) {
    const match = SEGMENT.exec(path);
    if (!match) return undefined;
    const [, quoted, indexes, bare, brackets = "", dot] = match;
    const key = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (key !== undefined) steps.push(key);
    else if (steps.length > 0 || brackets === "") return undefined;
    if (indexes !== undefined) steps.push(indexes);
    for (let i = 0; i < brackets.length; i += 2) steps.push(EACH);
    if (dot === "") return steps;
  }
}

/** Text that is no path, such as the header `No.`, names one key. */
export function parsePath(path: string): PathStep[] {
  return tryParsePath(path) ?? [path];
}

export function pathKeys(path: string): string[] {
  return parsePath(path).filter((step) => step !== EACH);
}

/**
 * Splits a key such as `results[0]` or `[1]` into the list's name and its indexes. Data has keys such as `temp[1]` too,
 * so this reading applies only where an object has no key of exactly that name.
 */
export function indexedKey(key: string): { name?: string; indexes: Index[] } | undefined {
  const match = key.endsWith("]") ? INDEXES.exec(key) : null;
  if (!match) return undefined;
  const numbers = match[0].slice(1, -1).split("][");
  return {
    name: key.slice(0, match.index) || undefined,
    indexes: numbers.map((digits) => (digits === "" ? EACH : Number(digits))),
  };
}

export function hasIndex(path: string): boolean {
  return pathKeys(path).some((key) => indexedKey(key) !== undefined);
}

/** `results` for `results[0]`. Any other key is its own name. */
export function listName(key: string): string {
  return indexedKey(key)?.name ?? key;
}

/** The members of a record in which a path may start. */
export function firstKeysIn(path: string): string[] {
  const [key = ""] = pathKeys(path);
  return [...new Set([key, listName(key)])];
}

/** The steps of a path with every index read as one. */
export function withIndexes(steps: readonly PathStep[]): (PathStep | number)[] {
  return steps.flatMap((step): (PathStep | number)[] => {
    const indexed = step === EACH ? undefined : indexedKey(step);
    if (!indexed) return [step];
    return indexed.name === undefined ? indexed.indexes : [indexed.name, ...indexed.indexes];
  });
}

export function formatPath(steps: readonly PathStep[]): string {
  return steps
    .map((step, index) => {
      if (step === EACH) return "[]";
      const key = /^$|^"|\.|\[\]$/.test(step) ? `"${step.replace(/["\\]/g, "\\$&")}"` : step;
      return index === 0 ? key : `.${key}`;
    })
    .join("");
}
